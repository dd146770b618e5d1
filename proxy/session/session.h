/* session.h: one sandbox's identity, and all that changes while it calls. Any thread may use it. */
#ifndef POSTERN_SESSION_SESSION_H
#define POSTERN_SESSION_SESSION_H

#include "lib/loop.h"
#include "lib/sha256.h"
#include "lib/stock.h"
#include "proxy/audit/exchange_log.h"
#include "proxy/session/approvals.h"

#define LATEST_REFUSALS 10
#define LATEST_IDS 1024
#define ID_DIGEST_SIZE (SHA256_DIGITS / 2)
#define KEPT_TO_RESEND_MAX (256 * MIB) /* by all sessions together */

/* Why a session's traffic may not pass. It has ended, unless it is suspended or damaged. */
enum stop {
    STOP_SUSPENDED = 1,
    STOP_EXPIRED = 2,
    STOP_REVOKED = 4,
    STOP_REMOVED = 8,  /* from the configuration */
    STOP_DAMAGED = 16, /* the store holds something about it that cannot be read */
};

/* A kind that each session has is also a row in budget_lease.c, which names its limit. */
enum budget_kind {
    BUDGET_UPLOAD,
    BUDGET_DOWNLOAD,
    BUDGET_AUDIT,
    BUDGET_TOKENS,
    BUDGET_COST,
    BUDGET_GRANT_USES, /* each grant has its own */
    BUDGET_KINDS,
};
#define SESSION_BUDGETS BUDGET_GRANT_USES /* how many of those a session has */

/* What workers tell the control thread. */
enum session_event {
    SESSION_EVENT_SPENDING = 1, /* of a budget that has a limit, or of a grant's uses */
    SESSION_EVENT_STOPPED = 2,  /* by a tripwire */
    SESSION_EVENT_SHARES = 4,   /* in a fleet: a share is short, or a rate is due to be reported */
    SESSION_EVENT_APPROVAL = 8,
    SESSION_EVENT_SPENT = 16, /* a budget has run out, which is saved at once */
};

struct session;

/* What all sessions have in common. */
struct shared_state {
    /* Rises with every change that could refuse what was allowed. */
    _Atomic uint64_t generation;
    atomic_bool all_are_suspended;
    /* Both 0 on a lone node: the fleet's size, and when this node's copy of it goes stale. */
    _Atomic int64_t nodes;
    _Atomic usec stale_at;
    _Atomic usec lease_timeout;  /* how long a spender waits for a larger lease */
    struct stock inspected;      /* bytes of memory that bodies take while they are judged */
    struct stock kept_to_resend; /* and while they may be sent again */
    struct loop *control;
    void (*notify)(struct shared_state *shared_state, struct session *session, unsigned events);
};

static inline bool shared_state_is_stale(const struct shared_state *shared_state)
{
    usec stale_at = shared_state->stale_at;
    return stale_at != 0 && clock_now() >= stale_at;
}

struct refusal_note {
    usec time;
    enum reason reason;
    char id[48], subject[200];
};

struct id_digest {
    uint8_t bytes[ID_DIGEST_SIZE];
};

struct session {
    _Atomic size_t holders;
    struct shared_state *shared_state;
    char id[SESSION_ID_SIZE]; /* never reused */
    struct session_quota *audit_quota;
    _Atomic unsigned stops;

    struct bucket rate;
    struct budget budgets[SESSION_BUDGETS]; /* but the audit budget is in `audit_quota` */
    struct wait_list lease_waiters;
    _Atomic int64_t requests, denials;
    _Atomic int64_t connections_max; /* this and the next, from its permissions */
    atomic_bool asks_for_proof;
    _Atomic int64_t connections;     /* from its sandbox */
    _Atomic int64_t sockets;         /* those and its connections to origins */
    _Atomic int64_t unidentified;    /* connections from its sources that have no session yet */
    _Atomic int64_t inspected;       /* its part of the shared state's */
    _Atomic int64_t kept_to_resend;  /* likewise */
    _Atomic int64_t extra_window;    /* its part of the stock of HTTP/2 window */
    _Atomic int64_t longest_history; /* the most tokens that one of its calls to a model has used */
    atomic_bool has_disguised_calls; /* only the reply showed that a request was such a call */
    struct refusals refusals;
    struct meter lookups, alerts;
    struct meter unpaid_connects; /* that carried no request, with no rate left to count against */
    struct approvals approvals;

    pthread_mutex_t lock; /* over the next six */
    struct lease leases[SESSION_BUDGETS];
    struct permissions *permissions;
    struct refusal_note *latest_refusals; /* a ring; NULL until the first */
    size_t refusals_noted;
    struct id_digest *latest_ids; /* likewise */
    size_t ids_noted;

    struct task tell;
    _Atomic unsigned events;
    atomic_bool spending_is_told; /* and is yet to be saved */
    void *keeper;                 /* the control thread's own */
    char name[];
};

/* Takes `permissions`, and has one holder. With no `id` it gets a new one. */
struct session *session_new(struct shared_state *shared_state, struct permissions *permissions,
                            const char *id);
/* Both do nothing with NULL. */
struct session *session_hold(struct session *session);
void session_release(struct session *session);

/* Returns them held. */
struct permissions *session_permissions(struct session *session);
/* Takes `permissions`. For a session that is in a directory, use session_index_set_permissions().
 */
void session_set_permissions(struct session *session, struct permissions *permissions);

/* Why nothing of it may pass, or REASON_NONE. */
enum reason session_stop_reason(const struct session *session);
bool session_has_ended(const struct session *session);
/* `active`, `suspended`, `expired` or `revoked`. */
const char *session_state_name(const struct session *session);
/* False if it was stopped so already. */
bool session_stop(struct session *session, enum stop stop);
/* Tells the control thread, which hears it soon. */
void session_tell(struct session *session, enum session_event events);

/* Counts a request against the policy's rate and, if it is not NULL, against a rule's. The request
 * must then be held for `wait`. If that is longer than the policy allows, nothing is counted. */
MUST_USE bool session_take_rate_token(struct session *session, const struct policy *policy,
                                      struct bucket *rule_bucket, const struct rate *rule_rate,
                                      usec *wait);
/* Counts something that is not held. False if no rate was left. */
bool session_count_against_rate(struct session *session, const struct policy *policy);

void session_note_refusal(struct session *session, const struct refusal_note *note);
/* Newest first. Returns how many there are. */
size_t session_latest_refusals(struct session *session, struct refusal_note notes[LATEST_REFUSALS]);

/* The ids that GitHub has lately given it for things in a rule's repositories. */
void session_note_id(struct session *session, struct id_digest id);
bool session_knows_id(struct session *session, struct id_digest id);

/* Writes a `session` record. */
void session_record(struct session *session, struct audit_producer *audit, const char *action);
/* Each adds fields to a JSON object: those that name a session, and its labels and sources. */
void session_describe(const struct session *session, struct buf *out);
void session_describe_origin(const struct session_config *config, struct buf *out);

#endif
