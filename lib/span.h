/* span.h: borrowed bytes. There is no trailing NUL, and a zeroed span is empty. */
#ifndef POSTERN_LIB_SPAN_H
#define POSTERN_LIB_SPAN_H

#include <string.h>

#include "lib/base.h"

struct span {
    const char *ptr;
    size_t len;
};

/* clang-format off */
#define SPAN_INIT(literal) {"" literal, sizeof(literal) - 1} /* for static tables */
/* clang-format on */
#define SPAN(literal) ((struct span)SPAN_INIT(literal))
#define SPAN_ARG(s) (int)(s).len, ((s).len > 0 ? (s).ptr : "") /* for "%.*s" */

static inline struct span span_of(const char *text)
{
    return (struct span){text, strlen(text)};
}

/* The first `count` bytes, or all if there are fewer. */
static inline struct span span_take(struct span s, size_t count)
{
    return (struct span){s.ptr, MIN(count, s.len)};
}

/* What follows the first `count` bytes. */
static inline struct span span_skip(struct span s, size_t count)
{
    return s.len == 0 ? s : (struct span){s.ptr + MIN(count, s.len), s.len - MIN(count, s.len)};
}

/* The big-endian number in the two bytes from `at` on, which `s` must have. */
static inline uint16_t span_u16_at(struct span s, size_t at)
{
    return (uint16_t)((uint8_t)s.ptr[at] << 8 | (uint8_t)s.ptr[at + 1]);
}

static inline char ascii_lower(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c);
}

static inline bool span_equal(struct span a, struct span b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.ptr, b.ptr, a.len) == 0);
}

/* Case means ASCII case, whatever the locale. */
static inline bool span_equal_nocase(struct span a, struct span b)
{
    if (a.len != b.len)
        return false;
    for (size_t i = 0; i < a.len; i++)
        if (ascii_lower(a.ptr[i]) != ascii_lower(b.ptr[i]))
            return false;
    return true;
}

static inline bool span_starts(struct span s, struct span prefix)
{
    return span_equal(span_take(s, prefix.len), prefix);
}

static inline bool span_starts_nocase(struct span s, struct span prefix)
{
    return span_equal_nocase(span_take(s, prefix.len), prefix);
}

static inline bool span_ends(struct span s, struct span suffix)
{
    return s.len >= suffix.len && span_equal(span_skip(s, s.len - suffix.len), suffix);
}

bool span_has(struct span s, char byte);
bool span_contains(struct span s, struct span part);
/* Whether it is one of `words`, which have a space between them: exactly, or as `is` compares. */
bool span_is_among(struct span word, const char *words);
bool span_is_among_by(struct span word, const char *words, bool (*is)(struct span, struct span));
/* Without `suffix`, if it ends in that. */
struct span span_without_end(struct span s, struct span suffix);
/* Without the spaces, tabs, CRs and LFs at either end. */
struct span span_trim(struct span s);
/* Returns what precedes the first `separator` and leaves what follows it in `rest`. With no
 * separator it returns everything and leaves `rest` empty. */
struct span span_cut(struct span *rest, char separator);
/* The same for a line, which comes without its LF or CRLF. */
struct span span_cut_line(struct span *rest);
/* Reads decimal digits and nothing else, up to `most`. */
MUST_USE bool span_to_number(struct span digits, int64_t most, int64_t *number);

#endif
