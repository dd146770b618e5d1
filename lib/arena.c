#include "lib/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* Most heads fit in the first block, which is small enough for malloc's per-thread cache. */
#define FIRST_BLOCK 992
#define USUAL_BLOCK 4000
#define FIRST_ITEMS 8

struct block {
    struct block *older;
    alignas(max_align_t) char bytes[];
};

struct adopted {
    struct adopted *older;
    void (*release)(void *object);
    void *object;
};

struct arena {
    struct adopted *adopted;
    struct block *newest; /* NULL while `first` is in use */
    char *next, *end;
    alignas(max_align_t) char first[FIRST_BLOCK];
};

struct arena *arena_new(void)
{
    struct arena *arena = mem_alloc(sizeof *arena);
    arena->adopted = NULL;
    arena->newest = NULL;
    arena->next = arena->first;
    arena->end = arena->first + sizeof arena->first;
    return arena;
}

void arena_free(struct arena *arena)
{
    if (arena == NULL)
        return;
    for (struct adopted *a = arena->adopted; a != NULL; a = a->older)
        a->release(a->object);
    while (arena->newest != NULL) {
        struct block *block = arena->newest;
        arena->newest = block->older;
        free(block);
    }
    free(arena);
}

void arena_on_free(struct arena *arena, void (*release)(void *object), void *object)
{
    struct adopted *adopted = arena_alloc(arena, 1, sizeof *adopted);
    *adopted = (struct adopted){arena->adopted, release, object};
    arena->adopted = adopted;
}

static size_t room(const struct arena *arena)
{
    return (size_t)(arena->end - arena->next);
}

static void add_block(struct arena *arena, size_t least)
{
    size_t size = MAX(least, USUAL_BLOCK);
    struct block *block = mem_alloc(sizeof *block + size);
    block->older = arena->newest;
    arena->newest = block;
    arena->next = block->bytes;
    arena->end = block->bytes + size;
}

static char *take(struct arena *arena, size_t size)
{
    if (room(arena) < size)
        add_block(arena, size);
    char *taken = arena->next;
    arena->next += size;
    return taken;
}

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
    size_t total = 0;
    if (__builtin_mul_overflow(count, size, &total) || total > SIZE_MAX / 2)
        fatal("out of memory");
    size_t padding = -(uintptr_t)arena->next % alignof(max_align_t);
    if (room(arena) < padding + total)
        add_block(arena, total);
    else
        arena->next += padding;
    return memset(take(arena, total), 0, total);
}

struct span arena_copy(struct arena *arena, struct span bytes)
{
    if (bytes.len == 0)
        return SPAN("");
    return (struct span){memcpy(take(arena, bytes.len), bytes.ptr, bytes.len), bytes.len};
}

char *arena_text(struct arena *arena, struct span bytes)
{
    char *text = take(arena, bytes.len + 1);
    if (bytes.len > 0)
        memcpy(text, bytes.ptr, bytes.len);
    text[bytes.len] = '\0';
    return text;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    char *made = NULL;
    va_list arguments;
    va_start(arguments, format);
    int len = vasprintf(&made, format, arguments);
    va_end(arguments);
    char *text = arena_text(arena, (struct span){mem_must(len < 0 ? NULL : made), (size_t)len});
    free(made);
    return text;
}

struct span arena_extend(struct arena *arena, struct span start, struct span more)
{
    if (start.len == 0)
        return arena_copy(arena, more);
    size_t len = start.len + more.len;
    if (start.ptr + start.len != arena->next || room(arena) < more.len) {
        if (room(arena) < len)
            add_block(arena, 2 * len);
        start = arena_copy(arena, start);
    }
    arena_copy(arena, more);
    return (struct span){start.ptr, len};
}

void *arena_grow(struct arena *arena, void *items, size_t count, size_t size)
{
    /* Capacities are powers of two, so the count alone says when one is reached. */
    bool is_full = count >= FIRST_ITEMS && (count & (count - 1)) == 0;
    if (items != NULL && !is_full)
        return items;
    void *larger = arena_alloc(arena, MAX(2 * count, FIRST_ITEMS), size);
    return items != NULL ? memcpy(larger, items, count * size) : larger;
}
