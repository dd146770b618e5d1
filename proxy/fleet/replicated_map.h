/* replicated_map.h: this node's copy of all that the fleet has in common. No I/O.
 *
 * A fact is a JSON value under the key SUBJECT/NAME, such as `id.4f…/revoked`. Of two for one key
 * the later stamp wins, and of equal stamps the one that the store got first, so copies agree
 * whatever they have missed or heard twice. What can change apart is a fact apart. */
#ifndef POSTERN_FLEET_REPLICATED_MAP_H
#define POSTERN_FLEET_REPLICATED_MAP_H

#include <jansson.h>

#include "lib/buf.h"
#include "lib/clock.h"
#include "lib/list.h"
#include "lib/table.h"

#define FACT_KEY_MAX 256

/* What a fact's name begins with. */
enum fact_kind {
    FACT_SPEC,
    FACT_EXPIRES,
    FACT_SUSPENDED,
    FACT_REVOKED,
    FACT_RESET,
    FACT_VOUCHED,
    FACT_GRANT,    /* .ID */
    FACT_SHARE,    /* .NODE */
    FACT_APPROVAL, /* .ID */
    FACT_TAKEN,    /* .ID of a question */
    FACT_KINDS,
};

/* A share's quotas are each a list of these. */
enum {
    SHARE_SPENT,
    SHARE_CLAIMED,
    SHARE_IS_WANTING,
    SHARE_DEPOSITS, /* the part of what is spent that may come back; a stored list may lack it */
    SHARE_ITEMS
};

struct fact {
    struct list link;
    struct subject *subject;
    enum fact_kind kind;
    const char *id; /* what follows the dot; may be "" */
    usec stamp;
    usec until; /* on the wall clock; then every node drops it */
    char *json;
    enum {
        FACT_UNSENT,
        FACT_SENT,
        FACT_STORED
    } sync_state;
    struct list heard; /* the caller's */
    char key[];
};

/* `id.ID` for a session of the API's, `name.NAME` for a configured one, or FLEET_SUBJECT. */
struct subject {
    struct list link, facts;
    struct list unsent; /* linked while some may be */
    /* The store holds something about it that is damaged, or of a newer version. */
    bool is_flawed, was_flawed_in_this_reading;
    /* The rest are the caller's. */
    struct session_link *session_link;
    struct list changed, arriving;
    usec created;
    char name[];
};

#define FLEET_SUBJECT "fleet"

struct facts {
    struct table by_key, by_subject;
    struct list subjects, unsent;
    /* Of each that has changed, whoever changed it. */
    void (*keep)(struct facts *facts, const struct fact *fact);
};

void facts_init(struct facts *facts);
void facts_free(struct facts *facts);
/* Makes it if there is none. */
struct subject *facts_subject(struct facts *facts, struct span name);
/* `id` may be "". NULL if there is none. */
struct fact *facts_find(const struct facts *facts, const struct subject *subject,
                        enum fact_kind kind, const char *id);

static inline struct fact *fact_of(struct list *link)
{
    return CONTAINER_OF(link, struct fact, link);
}

/* The caller frees it. NULL if `fact` is. */
json_t *fact_value(const struct fact *fact);
/* A number or a truth in it; `otherwise` if `fact` is NULL. */
int64_t fact_number(const struct fact *fact, const char *field, int64_t otherwise);
/* Appends it as the store has it. */
void fact_write(const struct fact *fact, struct buf *out);

struct claim {
    enum fact_kind kind;
    const char *id; /* may be NULL */
    json_t *value;  /* taken */
    usec until;     /* 0 for as long as its subject; a claim never shortens it */
    enum {
        CLAIM_IF_CHANGED,
        CLAIM_ANEW,      /* even if it says the same */
        CLAIM_IF_ABSENT, /* and it yields to any that the store has */
    } when;
};

/* Makes a fact, to be sent. */
void facts_assert(struct facts *facts, struct subject *subject, struct claim claim);

struct merge_result {
    enum {
        MERGE_OLD,
        MERGE_CONFIRMATION,
        MERGE_NEW,
        MERGE_FLAW
    } result;
    struct subject *subject; /* NULL if the key names none */
    struct fact *fact;
    const char *flaw;
};

/* Takes in what the store has. */
struct merge_result facts_merge(struct facts *facts, struct span key, struct span text);
/* Before the whole store is read: whatever is not heard of again is to be sent. */
void facts_doubt_all(struct facts *facts);
/* Appends a newline, a key, a newline and a text for each unsent fact of some subjects. */
void facts_take_unsent(struct facts *facts, struct buf *out);

void facts_drop(struct facts *facts, struct fact *fact);
/* With its facts. */
void facts_drop_subject(struct facts *facts, struct subject *subject);

#endif
