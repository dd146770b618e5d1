/* Open addressing with linear probing, at most half full. The hash is SipHash-1-3. */
#include "lib/table.h"

#include <stdlib.h>

#define FIRST_CAPACITY 8

struct table_slot {
    struct span key;
    uint64_t hash;
    void *value; /* NULL if the slot is free */
};

static uint64_t rotate(uint64_t word, int bits)
{
    return word << bits | word >> (64 - bits);
}

static inline void sip_round(uint64_t v[4])
{
    v[0] += v[1];
    v[2] += v[3];
    v[1] = rotate(v[1], 13) ^ v[0];
    v[3] = rotate(v[3], 16) ^ v[2];
    v[0] = rotate(v[0], 32) + v[3];
    v[2] += v[1];
    v[1] = rotate(v[1], 17) ^ v[2];
    v[3] = rotate(v[3], 21) ^ v[0];
    v[2] = rotate(v[2], 32);
}

static inline void sip_absorb(uint64_t v[4], uint64_t word)
{
    v[3] ^= word;
    sip_round(v);
    v[0] ^= word;
}

static uint64_t hash_of(const struct table *table, struct span key)
{
    uint64_t v[4] = {table->seed[0] ^ 0x736f6d6570736575, table->seed[1] ^ 0x646f72616e646f6d,
                     table->seed[0] ^ 0x6c7967656e657261, table->seed[1] ^ 0x7465646279746573};
    uint64_t last = (uint64_t)key.len << 56;
    for (uint64_t word = 0; key.len >= sizeof word; key = span_skip(key, sizeof word)) {
        memcpy(&word, key.ptr, sizeof word);
        sip_absorb(v, word);
    }
    for (size_t i = 0; i < key.len; i++)
        last |= (uint64_t)(uint8_t)key.ptr[i] << (8 * i);
    sip_absorb(v, last);
    v[2] ^= 0xff;
    for (int i = 0; i < 3; i++)
        sip_round(v);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

/* The slot that holds `key`, or the free one where it would go. */
static struct table_slot *slot_for(const struct table *table, struct span key, uint64_t hash)
{
    for (size_t i = hash;; i++) {
        struct table_slot *slot = &table->slots[i & (table->capacity - 1)];
        if (slot->value == NULL || (slot->hash == hash && span_equal(slot->key, key)))
            return slot;
    }
}

static void grow(struct table *table)
{
    struct table old = *table;
    if (old.capacity == 0)
        random_fill(table->seed, sizeof table->seed);
    table->capacity = MAX(FIRST_CAPACITY, 2 * old.capacity);
    table->slots = mem_zalloc(table->capacity, sizeof *table->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].value != NULL)
            *slot_for(table, old.slots[i].key, old.slots[i].hash) = old.slots[i];
    free(old.slots);
}

void *table_get(const struct table *table, struct span key)
{
    return table->count == 0 ? NULL : slot_for(table, key, hash_of(table, key))->value;
}

void table_put(struct table *table, struct span key, void *value)
{
    if (2 * table->count >= table->capacity)
        grow(table);
    uint64_t hash = hash_of(table, key);
    struct table_slot *slot = slot_for(table, key, hash);
    table->count += slot->value == NULL;
    *slot = (struct table_slot){.key = key, .hash = hash, .value = value};
}

/* Moves later entries of the run back, so that no lookup stops early at the freed slot. */
static void close_gap(struct table *table, size_t gap)
{
    size_t mask = table->capacity - 1;
    for (size_t i = (gap + 1) & mask; table->slots[i].value != NULL; i = (i + 1) & mask) {
        size_t from_home = (i - table->slots[i].hash) & mask;
        if (from_home >= ((i - gap) & mask)) {
            table->slots[gap] = table->slots[i];
            gap = i;
        }
    }
    table->slots[gap] = (struct table_slot){0};
}

void *table_remove(struct table *table, struct span key)
{
    if (table->count == 0)
        return NULL;
    struct table_slot *slot = slot_for(table, key, hash_of(table, key));
    void *value = slot->value;
    if (value != NULL) {
        close_gap(table, (size_t)(slot - table->slots));
        table->count--;
    }
    return value;
}

void *table_next(const struct table *table, size_t *cursor)
{
    while (*cursor < table->capacity) {
        void *value = table->slots[(*cursor)++].value;
        if (value != NULL)
            return value;
    }
    return NULL;
}

void table_free(struct table *table)
{
    free(table->slots);
    *table = (struct table){0};
}
