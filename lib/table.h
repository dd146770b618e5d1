/* table.h: a hash table from bytes to pointers. The hash is keyed, so a peer cannot choose keys
 * that collide. A zeroed table is empty. Many threads may read one that none changes. */
#ifndef POSTERN_LIB_TABLE_H
#define POSTERN_LIB_TABLE_H

#include "lib/span.h"

struct table {
    struct table_slot *slots;
    size_t count, capacity;
    uint64_t seed[2];
};

/* NULL if there is no such key. */
void *table_get(const struct table *table, struct span key);
/* Adds or replaces. `key` is borrowed until it is removed, and `value` is not NULL. */
void table_put(struct table *table, struct span key, void *value);
/* Returns the value that was there, or NULL. */
void *table_remove(struct table *table, struct span key);
/* The next value, in no order, or NULL. Start `cursor` at 0, and change nothing meanwhile. */
void *table_next(const struct table *table, size_t *cursor);
/* Frees neither keys nor values. */
void table_free(struct table *table);

#endif
