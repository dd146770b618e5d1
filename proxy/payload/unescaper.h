/* unescaper.h: undoes percent and backslash escapes in a stream of unknown syntax. What only looks
 * like the start of an escape stays as it is. */
#ifndef POSTERN_PAYLOAD_UNESCAPER_H
#define POSTERN_PAYLOAD_UNESCAPER_H

#include "lib/span.h"

#define ESCAPE_MAX 6 /* a backslash, a u and four digits */

/* A zeroed one is ready. */
struct unescaper {
    char begun[ESCAPE_MAX];
    size_t begun_len;
};

/* The result is in `room`, which holds ESCAPE_MAX bytes more than `input`. */
struct span unescaper_pass(struct unescaper *unescaper, struct span input, char *room);

#endif
