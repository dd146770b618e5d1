/* exchange.h: one request and its response, as the modules of this folder share it.
 *
 * stages.c drives an exchange, and each other module does one step. Events only take notes and
 * wake the exchange; nothing is released or freed under them. */
#ifndef POSTERN_GATE_EXCHANGE_H
#define POSTERN_GATE_EXCHANGE_H

#include "proxy/gate/client_connection.h"
#include "proxy/gate/tripwire.h"
#include "proxy/policy/headers.h"
#include "proxy/secret/mask.h"
#include "proxy/secret/range_filter.h"
#include "proxy/session/budget_lease.h"

/* A source is paused while this much waits to be taken by the other side. */
#define BACKLOG_MAX (32 * KIB)

/* In order: code compares them. */
enum stage {
    STAGE_IDENTIFY,
    STAGE_JUDGE, /* `exchange_log` is live from here on; waits for room in the log's queue */
    STAGE_AWAIT_DENIED_BODY, /* denied: waits a moment for a small body, to record it */
    STAGE_REFUSE,            /* denied and recorded: waits if its client is flooding */
    STAGE_AWAIT_ANSWER,      /* recorded as asking: waits for an operator */
    STAGE_AWAIT_RECORD,      /* allowed: waits for the log, and for its turn under the rate */
    STAGE_HOLD,              /* recorded: waits until a body has been judged or hashed whole */
    STAGE_AWAIT_SECRET,      /* waits for a credential that is being fetched */
    STAGE_CALL,              /* `outbound.call` is live */
    STAGE_RELAY,             /* `outbound.channel` is live */
    STAGE_WEBSOCKET,         /* both channels are raw, and `websocket_relay` is live */
    STAGE_READ_CALL,         /* refused: reads the rest of an MCP call or a git push */
    STAGE_FLUSH,             /* nothing more will be sent; waits for the client to take it */
};

/* Why an exchange ends otherwise than well. The first cause stands. */
struct ending {
    bool is_set;
    enum outcome outcome;
    enum reason reason;
    const char *detail;      /* constant, or in the request's arena; may be NULL */
    int status;              /* if not the reason's own */
    const char *proxy_error; /* likewise */
    usec retry_after;
};

/* upload.c: the request's body, on its way from the client through the log to the origin. */
struct upload {
    struct buf waiting;
    struct buf unrecorded; /* comes after `waiting`, once the audit budget is reserved for it */
    int64_t forwarded;     /* bytes that went before `waiting` */
    struct buf copy;       /* of those, while the request may yet be sent again */
    int64_t copy_charge;   /* what the session is charged for that */
    struct buf push_start; /* of those, if it is a git push: enough to answer for each ref */
    struct http_fields trailers;
    int64_t trailers_note;
    struct masker masker; /* for the log's copy */
    bool was_cut;         /* bytes arrived that were not taken */
    bool was_invited;     /* the client has been sent a 100 */
    bool is_paused;       /* the client is not being read */
    bool end_follows;     /* after `unrecorded` */
    bool has_ended, end_is_sent;
};

/* stages.c */
struct driver {
    struct list link; /* in the gate's `exchanges` */
    struct task wake;
    struct waiter waiter; /* for an approval, or for a secret */
    struct timer timer;   /* bounds the wait of the current stage */
    bool timer_has_fired;
    int64_t passed_before; /* request_examined(), when STAGE_HOLD last looked */
};

/* admission.c. A generation is that of the session index, which every change advances. */
struct admission {
    struct proof proof;
    uint64_t proven_at;   /* the generation in which `proof` led to the session */
    uint64_t judged_at;   /* the generation in which the request was last judged */
    bool has_slot;        /* it counts among its session's connections */
    bool has_rate_token;  /* it has been counted against the rate */
    bool head_is_checked; /* for secrets that postern holds */
    usec delay;           /* that the rate, or a flood of refusals, asks for */
    const struct rule
        *latest_rule;         /* that allows it under `latest_permissions`, if those are newer */
    struct grant *grant;      /* of `permissions`, if one allowed it */
    struct grant *used_grant; /* held; the last of which it took a use */
    bool owes_use;            /* that use is yet to be reserved */
};

/* approval.c */
struct approval_wait {
    struct approval *pending; /* held while it has no answer */
    char id[SHORT_ID_SIZE];
};

/* rewrite.c: the request as the origin gets it. */
struct rewrite {
    struct header_edit edit; /* it borrows from `permissions` */
    struct http_head head;
    const struct byte_range *range; /* the client's, if the origin is asked for more */
};

/* credential.c */
struct credential_use {
    const struct secret *secret;     /* that the request is given; of `permissions` */
    const struct rule *latest_giver; /* under `latest_permissions`, if those are newer */
    struct http_head bare;     /* `rewrite.head` before a credential was first added; or zeroed */
    struct secret_value *sent; /* the latest that was added, which `mask` holds; or NULL */
    bool is_needed, has_asked_cache, masks_response;
};

/* outbound.c */
struct outbound {
    struct origin_request call;
    struct channel *channel; /* only outbound.c sends on it */
    bool awaits_hello;       /* a tunnel whose ClientHello has yet to be checked */
    bool wants_retry;
    int64_t sent;
};

/* download.c: the response. */
struct download {
    int interim_count;
    struct http_head *head;
    struct http_fields trailers;
    struct masker masker; /* for the log's copy; it has no mask unless that needs one */
    bool has_ended;
    int64_t received;
};

/* It starts zeroed. */
struct exchange {
    struct gate *gate;
    struct client_connection *client_connection;
    enum stage stage;
    struct ending ending;

    /* The client and its request. */
    struct channel *client;
    struct http_head *request;
    struct url url;
    bool has_url, has_body, is_connect, is_websocket, is_for_internal_api;
    bool client_has_hung_up;
    bool client_is_lost; /* it cannot be answered, or will not be waited for */
    bool client_is_cut;  /* what is queued for it is dropped, even after an end */
    int status;          /* that the client was given; 0 until then */

    /* The judgement, which every step reads. */
    struct session *session; /* held; NULL for an unknown client */
    /* Those of the first judgement and of the latest; both held, unless they are one. */
    struct permissions *permissions, *latest_permissions;
    struct verdict verdict; /* the first; it borrows from `permissions` */
    struct mask mask;       /* every secret that postern holds */

    /* The log. */
    struct exchange_log *exchange_log;
    bool is_open; /* it was recorded as allowed, so a response record is owed */
    usec began;
    struct timings timings;

    /* Each step's own state. */
    struct driver driver;
    struct admission admission;
    struct approval_wait approval;
    struct rewrite rewrite;
    struct credential_use credential;
    struct upload upload;
    struct outbound outbound;
    struct download download;
    struct spender spender;

    /* Steps that few exchanges take. Each is NULL until it is needed. */
    struct inspection *inspection;
    struct github_scope *github_scope;
    struct leak_body *leak_body;
    struct model_meter *model_meter;
    struct signing *signing;
    struct websocket_relay *websocket_relay;
    struct refused_call *refused_call;
};

/* Stops the stage's timer. Aborts unless `stage` may follow the current one. */
void exchange_set_stage(struct exchange *x, enum stage stage);
/* Whether the client may be keeping its body back until it gets a 100. */
bool exchange_awaits_continue(const struct exchange *x);
/* For a body that is held: postern asks for it itself, so the origin must not ask again. */
void exchange_strip_expectation(struct exchange *x);
/* Whether a denied CONNECT is accepted all the same, to refuse the request inside it. */
bool is_refused_inside(const struct exchange *x);

static inline enum rule_mode exchange_mode(const struct exchange *x)
{
    return x->is_connect && x->verdict.allowed && x->verdict.rule != NULL ? x->verdict.rule->mode
                                                                          : MODE_INSPECT;
}

/* Of an allowed CONNECT: whether postern answers it itself, and judges each request inside. */
static inline bool exchange_is_inspected_connect(const struct exchange *x)
{
    return x->is_connect && exchange_mode(x) == MODE_INSPECT;
}

/* `rule` and `grant` may be NULL. */
static inline enum audit_bodies bodies_under(const struct policy *policy, const struct rule *rule,
                                             const struct grant *grant)
{
    return rule != NULL && (grant == NULL || grant->sets_bodies) ? rule->bodies : policy->bodies;
}

static inline enum audit_bodies exchange_bodies(const struct exchange *x)
{
    return x->permissions != NULL
               ? bodies_under(x->permissions->policy, x->verdict.rule, x->admission.grant)
               : x->gate->config->audit.bodies;
}

static inline const struct credential *exchange_credential(const struct exchange *x)
{
    return x->verdict.rule != NULL ? x->verdict.rule->credential : NULL;
}

#define EXCHANGE_ALERT_CONTEXT(x)                                      \
    ((struct alert_context){(x)->gate, (x)->session, (x)->permissions, \
                            exchange_log_id((x)->exchange_log)})

static inline void exchange_wake(struct exchange *x)
{
    loop_defer(x->gate->loop, &x->driver.wake);
}

/* Notes why the exchange must end, and wakes it. Always false, for `return exchange_end(...)`. */
static inline bool exchange_end(struct exchange *x, enum outcome outcome, enum reason reason,
                                const char *detail)
{
    if (!x->ending.is_set)
        x->ending =
            (struct ending){.is_set = true, .outcome = outcome, .reason = reason, .detail = detail};
    exchange_wake(x);
    return false;
}

/* Ends it by postern's own will: a refusal until a response has begun, and a cut after. */
static inline bool exchange_refuse(struct exchange *x, enum reason reason, const char *detail)
{
    return exchange_end(x, x->status == 0 ? OUTCOME_REFUSED : OUTCOME_CUT, reason, detail);
}

#endif
