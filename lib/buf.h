/* buf.h: a byte queue that grows as needed; its owner sets the bound. A zeroed one is empty and
 * holds no memory. Not thread-safe. */
#ifndef POSTERN_LIB_BUF_H
#define POSTERN_LIB_BUF_H

#include "lib/span.h"

struct buf {
    char *data;
    size_t head, tail, cap; /* head <= tail <= cap */
};

static inline size_t buf_len(const struct buf *b)
{
    return b->tail - b->head;
}

/* The unread bytes; valid until `b` next changes. */
static inline struct span buf_peek(const struct buf *b)
{
    return (struct span){b->data != NULL ? b->data + b->head : "", buf_len(b)};
}

void buf_grow(struct buf *b, size_t room);

/* Makes room for `size` more bytes and returns where they go; buf_commit() adds those written. */
static inline char *buf_reserve(struct buf *b, size_t size)
{
    if (b->data == NULL || b->cap - b->tail < size)
        buf_grow(b, size);
    return b->data + b->tail;
}

static inline void buf_commit(struct buf *b, size_t size)
{
    b->tail += size;
}

static inline void buf_append(struct buf *b, struct span bytes)
{
    if (bytes.len == 0)
        return;
    memcpy(buf_reserve(b, bytes.len), bytes.ptr, bytes.len);
    buf_commit(b, bytes.len);
}

static inline void buf_append_byte(struct buf *b, char byte)
{
    *buf_reserve(b, 1) = byte;
    buf_commit(b, 1);
}

void buf_append_number(struct buf *b, int64_t number);
void buf_printf(struct buf *b, const char *format, ...) PRINTF_LIKE(2);
/* The unread bytes with a NUL after them; valid until `b` next changes. */
const char *buf_text(struct buf *b);

/* Drops the first `size` bytes. Dropping the last frees the memory, so idle queues hold none. */
void buf_consume(struct buf *b, size_t size);
/* Empties `b` and keeps its memory. */
void buf_clear(struct buf *b);
void buf_free(struct buf *b);

#endif
