#include "lib/buf.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define SMALLEST 512

void buf_grow(struct buf *b, size_t room)
{
    size_t len = buf_len(b);
    /* Sliding down only when it frees as much as it moves keeps appending linear. */
    bool sliding_pays = b->head >= len && b->cap - len >= room;
    if (b->data != NULL && sliding_pays) {
        memmove(b->data, b->data + b->head, len);
    } else {
        b->cap = MAX(SMALLEST, len + MAX(len, room));
        char *larger = mem_alloc(b->cap);
        if (b->data != NULL)
            memcpy(larger, b->data + b->head, len);
        free(b->data);
        b->data = larger;
    }
    b->head = 0;
    b->tail = len;
}

void buf_append_number(struct buf *b, int64_t number)
{
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    size_t size = number < 0 ? 2 : 1;
    for (uint64_t power = 10; power <= rest; power *= 10)
        size++;
    char *start = buf_reserve(b, size);
    *start = '-'; /* unless a digit takes its place */
    char *at = start + size;
    do {
        *--at = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest > 0);
    buf_commit(b, size);
}

void buf_printf(struct buf *b, const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int len = vasprintf(&text, format, arguments);
    va_end(arguments);
    buf_append(b, (struct span){mem_must(len < 0 ? NULL : text), (size_t)len});
    free(text);
}

const char *buf_text(struct buf *b)
{
    *buf_reserve(b, 1) = '\0';
    return b->data + b->head;
}

void buf_consume(struct buf *b, size_t size)
{
    assert(size <= buf_len(b));
    b->head += size;
    if (b->head == b->tail)
        buf_free(b);
}

void buf_clear(struct buf *b)
{
    b->head = b->tail = 0;
}

void buf_free(struct buf *b)
{
    free(b->data);
    *b = (struct buf){0};
}
