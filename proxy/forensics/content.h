/* content.h: the bytes of an item's bodies, checked against their hashes and decoded. */
#ifndef POSTERN_FORENSICS_CONTENT_H
#define POSTERN_FORENSICS_CONTENT_H

#include "proxy/forensics/item.h"

/* One body, as the log describes it. */
struct body_ref {
    const struct item *item;
    struct place place;
    struct span described; /* empty if there is no such body */
    struct span headers;   /* the pairs that may name its encodings; empty to leave them on */
};

struct body_ref body_of(const struct item *item, enum side side);
struct body_ref body_of_note(const struct item *item, const struct record *note);
int64_t body_size(const struct body_ref *body);

/* Returns false when it has had enough. */
typedef bool content_sink(void *context, struct span bytes);

enum content_end {
    CONTENT_WHOLE,
    CONTENT_ENOUGH,      /* for the sink */
    CONTENT_PARTIAL,     /* the body was cut short, or only its start was kept */
    CONTENT_NOT_KEPT,    /* the log was set to keep only its size or hash */
    CONTENT_UNDECODABLE, /* or it expands beyond the limit */
    CONTENT_DAMAGED,     /* it is missing or was changed; the sink got none of it */
};

/* After any end but the first two, `why` has a sentence. */
enum content_end content_stream(const struct body_ref *body, int64_t limit, content_sink *sink,
                                void *context, struct error *why);

struct content {
    struct buf bytes;
    struct error note; /* how `bytes` falls short of the decoded body; empty if it does not */
};

/* The first `limit` bytes: decoded, or else as they were sent. Damage is reported as a flaw. The
 * caller frees `bytes`. */
void content_load(struct content *content, const struct body_ref *body, int64_t limit);
/* Whether the bytes are text, apart from a last character that may be cut; if so, drops that. */
bool content_make_text(struct content *content);

/* How much a person is shown of what is not text. */
#define HEX_SHOWN_MAX 512

#define CONTENT_SEARCHED_MAX GIB

/* Whether the body holds `text`. What keeps it from being searched whole is reported. `window` has
 * the end of what came before it, if anything did, and is left with this body's. */
bool content_contains(const struct body_ref *body, struct span text, struct buf *window);
/* Adds the decoded bytes, and says whether that was all of them. It reports likewise. */
bool content_add_to(struct digest *digest, const struct body_ref *body);
/* Whether that is its SHA-256, as it was sent or once it is decoded. */
bool content_has_hash(const struct body_ref *body, struct span hex);

#endif
