/* mask.h: writes stars over secrets, in each of their spellings. Lengths stay as they were. */
#ifndef POSTERN_PAYLOAD_MASK_H
#define POSTERN_PAYLOAD_MASK_H

#include "lib/buf.h"
#include "proxy/http/filter.h"
#include "proxy/payload/secret.h"

/* The secrets to mask, each held. A zeroed one has none. */
struct mask {
    struct secret_value **values;
    size_t count;
};

/* Does nothing with NULL. */
void mask_add(struct mask *mask, struct secret_value *value);
/* Adds the cell's value, expired or not, and the one before. */
void mask_add_cell(struct mask *mask, struct secret_cell *cell);
void mask_free(struct mask *mask);

/* Each returns what it was given if that has no secret in it, and else a copy in `arena`. */
struct span mask_text(const struct mask *mask, struct span text, struct arena *arena);
struct http_fields mask_fields(const struct mask *mask, struct http_fields fields,
                               struct arena *arena);

/* Masks a stream, however it is split. Set the first two, and zero the rest. */
struct masker {
    const struct mask *mask;
    /* A tail that could begin a secret is held back, unless it is no longer than this. Then a
     * secret that is split just so shows that much, and a peer that waits for an answer is not kept
     * waiting. */
    size_t leniency;
    struct buf tail, masked_tail;
    size_t passed; /* of the tail */
};

/* Appends to `out` all that may pass. With `is_last`, nothing is held back, and the stream starts
 * anew. */
void masker_feed(struct masker *masker, struct span bytes, bool is_last, struct buf *out);
void masker_free(struct masker *masker);

/* Masks all of a response. It borrows `mask`. */
struct response_filter *mask_filter_new(const struct mask *mask);

#endif
