/* rig.h: what every fuzz target shares. All that it gives out lives until the input is done with.
 */
#ifndef POSTERN_TEST_FUZZ_RIG_H
#define POSTERN_TEST_FUZZ_RIG_H

#include <jansson.h>

#include "lib/arena.h"
#include "lib/buf.h"

/* Each target defines this. */
void fuzz(struct span input);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

#define require(condition) \
    ((condition) ? (void)0 : fatal("%s:%d: not so: %s", __FILE__, __LINE__, #condition))
#define require_same(a, b) require_same_at(__FILE__, __LINE__, a, b)
void require_same_at(const char *file, int line, struct span a, struct span b);

struct arena *rig_arena(void);
struct buf *rig_buf(void);
/* Depends on the input alone, so that a finding can be repeated. */
size_t rig_random_below(size_t bound);
/* As jansson reads it, or NULL. `error` may be NULL. */
json_t *rig_json(struct span text, size_t flags, json_error_t *error);
/* Whether jansson refused what the grammar allows, such as a huge number or half a surrogate. */
bool rig_json_is_beyond_jansson(const json_error_t *error);
bool rig_json_may_be_deeper(struct span text, size_t depth);

/* Gives out bytes all at once, or in random pieces. Each piece is an allocation of its own until
 * the next, so that ASan sees a parser that reads beyond it or keeps it. */
struct feed {
    struct span rest;
    size_t most;
    char *copy;
};

struct feed *feed_new(struct span bytes, bool is_split);
bool feed_next(struct feed *feed, struct span *piece);

#endif
