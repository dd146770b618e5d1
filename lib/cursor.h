/* cursor.h: reads a binary message from its start. Reading past the end yields what there is and is
 * remembered, so a parser checks once, at its end. */
#ifndef POSTERN_LIB_CURSOR_H
#define POSTERN_LIB_CURSOR_H

#include "lib/span.h"

struct cursor {
    struct span rest;
    bool overran;
};

static inline struct span cursor_bytes(struct cursor *cursor, size_t count)
{
    struct span bytes = span_take(cursor->rest, count);
    cursor->rest = span_skip(cursor->rest, count);
    cursor->overran |= bytes.len < count;
    return bytes;
}

/* A big-endian number of `width` bytes. */
static inline size_t cursor_number(struct cursor *cursor, size_t width)
{
    struct span bytes = cursor_bytes(cursor, width);
    size_t number = 0;
    for (size_t i = 0; i < bytes.len; i++)
        number = number << 8 | (uint8_t)bytes.ptr[i];
    return number;
}

/* Bytes that follow their own count, which takes `width` bytes. */
static inline struct span cursor_counted(struct cursor *cursor, size_t width)
{
    return cursor_bytes(cursor, cursor_number(cursor, width));
}

static inline bool cursor_ended_exactly(const struct cursor *cursor)
{
    return !cursor->overran && cursor->rest.len == 0;
}

#endif
