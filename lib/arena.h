/* arena.h: many allocations with one lifetime. Not thread-safe. */
#ifndef POSTERN_LIB_ARENA_H
#define POSTERN_LIB_ARENA_H

#include "lib/span.h"

struct arena;

struct arena *arena_new(void);
void arena_free(struct arena *arena);
/* Gives the arena an object that was allocated elsewhere: freeing it first calls `release`. */
void arena_on_free(struct arena *arena, void (*release)(void *object), void *object);

/* Zeroed, and aligned for any type. */
__attribute__((returns_nonnull)) void *arena_alloc(struct arena *arena, size_t count, size_t size);
struct span arena_copy(struct arena *arena, struct span bytes);
/* A copy with a NUL after it. */
char *arena_text(struct arena *arena, struct span bytes);
char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2);
/* `start` followed by `more`. When `start` is the arena's latest allocation it grows in place, so
 * text that arrives in pieces costs linear time and space. */
struct span arena_extend(struct arena *arena, struct span start, struct span more);
/* Returns an array with the `count` items of `items` and room for one more. `items` is NULL or
 * what the previous call returned. */
void *arena_grow(struct arena *arena, void *items, size_t count, size_t size);

#endif
