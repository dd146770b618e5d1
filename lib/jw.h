/* jw.h: an append-only JSON writer. Its output is one line of valid UTF-8 whatever the input,
 * with every character that a terminal would obey escaped.
 *
 * `key` is a literal that needs no escaping, or NULL for an item of an array, a top-level value
 * or the value after jw_key(). The writer keeps no state: a comma is written unless `out` is empty
 * or ends in one of `{`, `[`, `:` and a newline. */
#ifndef POSTERN_LIB_JW_H
#define POSTERN_LIB_JW_H

#include "lib/buf.h"

void jw_object(struct buf *out, const char *key);
void jw_object_end(struct buf *out);
void jw_array(struct buf *out, const char *key);
void jw_array_end(struct buf *out);

/* A key that is not a literal, escaped as by jw_text(). */
void jw_key(struct buf *out, struct span key);
/* UTF-8 text; each byte that is not part of a valid sequence becomes U+FFFD. */
void jw_text(struct buf *out, const char *key, struct span text);
void jw_string(struct buf *out, const char *key, const char *text);
/* Any bytes, without loss: each becomes the code point of the same number. */
void jw_bytes(struct buf *out, const char *key, struct span bytes);
void jw_base64(struct buf *out, const char *key, struct span bytes);
void jw_hex(struct buf *out, const char *key, struct span bytes);
void jw_number(struct buf *out, const char *key, int64_t number);
/* Microseconds since 1970, as RFC 3339 in UTC. */
void jw_time(struct buf *out, const char *key, int64_t time);
void jw_bool(struct buf *out, const char *key, bool value);
void jw_null(struct buf *out, const char *key);
/* A value that is JSON already. */
void jw_raw(struct buf *out, const char *key, struct span json);

#endif
