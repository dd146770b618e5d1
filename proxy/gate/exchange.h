/* exchange.h: one request and its response, as the files of this room share it.
 *
 * exchange.c has the stages in order. The others each do one step of it: target.c and admission.c
 * decide, records.c tells the log, relay.c moves bytes, conversation.c WebSocket messages, and
 * refusal.c answers in postern's name. Events only take notes and wake the exchange; nothing is
 * released or freed under them. */
#ifndef POSTERN_GATE_EXCHANGE_H
#define POSTERN_GATE_EXCHANGE_H

#include "proxy/gate/tripwire.h"
#include "proxy/payload/mask.h"
#include "proxy/payload/range.h"
#include "proxy/policy/headers.h"

/* A source is paused while this much waits to be taken by the other side. */
#define MOST_BACKLOG (32 * KIB)

enum stage {
    STAGE_IDENTIFY,
    STAGE_JUDGE,        /* `trail` is live from here on; waits for room in the log's queue */
    STAGE_HEAR_OUT,     /* denied: waits a moment for a small body, to record it */
    STAGE_REFUSE,       /* denied and recorded: waits if its client is flooding */
    STAGE_AWAIT_ANSWER, /* recorded as asking: waits for an operator */
    STAGE_AWAIT_RECORD, /* allowed: waits for the log, and for its turn under the rate */
    STAGE_HOLD,         /* recorded: waits until a body that is judged whole has passed */
    STAGE_AWAIT_SECRET, /* waits for a credential that is being fetched */
    STAGE_CALL,         /* `call` is live; the way here is through STAGE_AWAIT_RECORD */
    STAGE_RELAY,        /* `origin` is live */
    STAGE_CONVERSE,     /* both channels are raw, and `conversation` is live */
    STAGE_FLUSH,        /* nothing more will be sent; waits for the client to take it */
};

/* Why an exchange ends otherwise than well. The first cause stands. */
struct ending {
    bool is_set;
    enum outcome outcome;
    enum reason reason;
    const char *detail; /* constant, or in the request's arena; may be NULL */
    int status;         /* if not the reason's own */
    usec retry_after;
};

/* The request's body, on its way from the client through the log to the origin. */
struct upload {
    struct buf waiting;
    int64_t forwarded; /* bytes that went before `waiting` */
    struct buf copy;   /* of those, while the origin may yet say that it never began */
    struct http_fields trailers;
    int64_t trailers_note;
    struct masker masker; /* for the log's copy */
    bool was_cut;         /* bytes arrived that were not taken */
    bool has_ended, end_is_sent;
};

struct exchange {
    struct gate *gate;
    struct caller *caller;
    struct list link;
    enum stage stage;
    struct task wake;
    struct timer timer; /* bounds the wait of the current stage */
    bool timer_has_fired;

    struct channel *client;
    struct http_head *request;
    struct upload upload;
    bool client_has_hung_up, client_left_in_mid_response;
    bool client_is_lost; /* it cannot be answered, or will not be waited for */

    struct session *session; /* held; NULL for a stranger */
    struct proof proof;
    uint64_t proven_at, judged_at; /* generations of the directory */
    /* Both held, unless they are one. The verdict and the edit borrow from the first. */
    struct terms *terms, *latest_terms;
    const struct rule *latest_rule;
    struct grant *grant;       /* of `terms`, if one allowed it */
    struct grant *used_grant;  /* held */
    struct question *question; /* held while it has no answer */
    char approval[SHORT_ID_SIZE];
    struct url url;
    bool has_url, is_connect, is_websocket, is_for_desk, has_body, has_seat, has_had_turn;
    struct verdict verdict;
    struct header_edit edit;
    struct http_head outbound;     /* the request as the origin gets it */
    usec delay;                    /* that the rate asks for */
    struct inspection *inspection; /* NULL if nothing is asked of its contents */
    int64_t held;                  /* of its body, when STAGE_HOLD last looked */
    struct mask mask;              /* every secret that the session could be given */
    const struct secret *secret;   /* that it is given; of `terms` */
    usec secret_deadline;
    const struct byte_range *range; /* the client's, if the origin is asked for more */
    bool needs_credential, has_asked_vault, masks_response;
    struct toll *toll; /* NULL until it draws on a share of a fleet's budget */
    bool owes_use;     /* of `used_grant` */
    struct trail *trail;
    bool is_open; /* in the log: a response record is owed */

    struct call call;
    struct channel *origin;
    bool awaits_hello, wants_retry;
    int interim_count;
    struct http_head *response;
    struct http_fields response_trailers;
    bool answer_followed_request, response_has_ended;
    struct conversation *conversation;
    int status; /* that the client was given; 0 until then */

    usec began;
    struct timings timings;
    int64_t sent, received;
    struct ending ending;
};

static inline enum rule_mode exchange_mode(const struct exchange *x)
{
    return x->is_connect && x->verdict.allowed && x->verdict.rule != NULL ? x->verdict.rule->mode
                                                                          : MODE_INSPECT;
}

static inline enum audit_bodies exchange_bodies(const struct exchange *x)
{
    if (x->verdict.rule != NULL && (x->grant == NULL || x->grant->sets_bodies))
        return x->verdict.rule->bodies;
    return x->terms != NULL ? x->terms->policy->bodies : x->gate->config->audit.bodies;
}

static inline const struct credential *exchange_credential(const struct exchange *x)
{
    return x->verdict.rule != NULL ? x->verdict.rule->credential : NULL;
}

#define EXCHANGE_SUSPECT(x) \
    ((struct suspect){(x)->gate, (x)->session, (x)->terms, trail_id((x)->trail)})

static inline void exchange_wake(struct exchange *x)
{
    loop_defer(x->gate->loop, &x->wake);
}

/* Notes why the exchange must end, and wakes it. Always false, for `return exchange_end(...)`. */
static inline bool exchange_end(struct exchange *x, enum outcome outcome, enum reason reason,
                                const char *detail)
{
    if (!x->ending.is_set)
        x->ending = (struct ending){true, outcome, reason, detail, 0, 0};
    exchange_wake(x);
    return false;
}

/* Ends it by postern's own will: a refusal until a response has begun, and a cut after. */
static inline bool exchange_refuse(struct exchange *x, enum reason reason, const char *detail)
{
    return exchange_end(x, x->status == 0 ? OUTCOME_REFUSED : OUTCOME_CUT, reason, detail);
}

/* target.c: sets `url` from the request line, the Host field and the caller's tunnel, or refuses.
 */
bool locate_target(struct exchange *x);

/* admission.c: the one place where a request is judged. False if it is denied. */
bool admit(struct exchange *x);
/* Judges an allowed one again if anything has changed since, and ends it if it is now refused. */
void readmit(struct exchange *x);
/* Gives up the question. False, and the exchange is refused, unless the answer was yes. */
bool hear_answer(struct exchange *x);
/* Whether a denied CONNECT is accepted all the same, to refuse the request inside it. */
bool is_refused_inside(const struct exchange *x);

/* rewrite.c: sets `edit` and `outbound`. */
void rewrite_request(struct exchange *x);

/* credential.c */
/* Sets `mask`. */
void gather_secrets(struct exchange *x);
struct url mask_url(const struct exchange *x, struct url url);
/* Sets `secret`, and drops foreign credentials from `edit`. Returns the query without them. */
struct span prepare_credential(struct exchange *x);
/* False, and the exchange is refused, if it needs one that is neither here nor on its way. */
bool credential_may_be_had(struct exchange *x);
/* Puts it into `outbound`. False if it is still on its way, or if the exchange is now refused. */
bool add_credential(struct exchange *x);
struct http_fields drop_foreign_trailers(const struct exchange *x, struct http_fields trailers);
/* Sets `range`, and changes `edit` to match. */
void prepare_masking(struct exchange *x);
/* Takes `origin`, and returns a channel that shows no secret. Sets `masks_response`. */
struct channel *filter_secrets(struct exchange *x, struct channel *origin);

/* desk.c */
#define DESK_HOST "postern.internal"
bool is_desk(const struct host *host);
struct channel *desk_channel_new(struct exchange *x);

/* records.c */
void record_allowed(struct exchange *x);
/* Returns the excess of refusals, as count_refusal() does. */
int64_t record_denied(struct exchange *x);
/* Counts it for the session and its tripwires, and keeps it for postern.internal to show. */
void note_refusal(struct exchange *x);
/* False, with nothing taken, if the audit budget has no room for the bytes. */
MUST_USE bool record_upload(struct exchange *x, struct span bytes);
int64_t record_trailers(struct exchange *x);
void record_end(struct exchange *x);

/* relay.c */
extern const struct channel_events client_events, origin_events;
/* Sends the request's head, or opens the tunnel, on a new `origin`. */
void relay_begin(struct exchange *x);
/* Forwards what may leave, and pauses or resumes each side. True once both directions are done. */
bool relay_advance(struct exchange *x);
/* Puts back what was sent of the request, for another try. */
void relay_rewind(struct exchange *x);
/* Pauses the client while too much of its body waits. */
void relay_throttle_client(struct exchange *x);
/* Ends an exchange in which nothing has moved for too long. */
void relay_time_out(struct exchange *x);

int64_t budget_remaining(const struct exchange *x, enum direction direction);
/* Each counts that many bytes as passing, or refuses the exchange. */
MUST_USE bool spend_upload(struct exchange *x, int64_t size);
MUST_USE bool spend_download(struct exchange *x, int64_t size, int64_t size_to_follow);

/* conversation.c */
/* Makes `edit` that of a WebSocket's opening request. */
void conversation_prepare(struct exchange *x);
void conversation_begin(struct exchange *x);
/* True once it is over. */
bool conversation_advance(struct exchange *x);
void conversation_free(struct conversation *conversation);

/* refusal.c */
/* The method and URL, without the query, as a person is shown them. */
void append_subject(struct buf *out, const struct exchange *x);
void send_refusal(struct exchange *x);
/* Answers a CONNECT with 200, and returns its stream in place of `client`. */
struct stream *accept_connect(struct exchange *x);

#endif
