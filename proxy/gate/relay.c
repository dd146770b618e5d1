/* Moves an allowed exchange's bytes, both ways at once. Toward the origin they pass the log first,
 * and each way they pass the budget. A side is paused while the other, or the log, is behind. */
#include "proxy/gate/exchange.h"
#include "proxy/gate/inspection.h"
#include "proxy/gate/toll.h"
#include "proxy/http/raw.h"
#include "proxy/http/websocket.h"
#include "proxy/tls/hello.h"

#define MOST_WAITING (192 * KIB)
#define MOST_SENT_AGAIN (256 * KIB)
#define MOST_INTERIM_RESPONSES 32
/* How long a silence is borne when the client has most likely gone, or has had its answer. */
#define SHORT_SILENCE (2 * SECOND)

/* What passes between a sandbox and postern itself spends nothing. */
int64_t budget_remaining(const struct exchange *x, enum direction direction)
{
    return x->is_for_desk ? UNLIMITED
                          : session_budget_left(x->session, x->latest_terms->policy, direction) +
                                toll_credit(x, direction);
}

static int64_t spend(struct exchange *x, enum direction direction, int64_t least, int64_t most)
{
    if (x->is_for_desk)
        return most;
    return session_is_shared(x->session)
               ? toll_spend(x, direction, least, most)
               : session_spend(x->session, x->latest_terms->policy, direction, least, most);
}

static bool is_relaying(const struct exchange *x)
{
    return x->stage == STAGE_RELAY && !x->ending.is_set;
}

static bool client_is_awaited_in_vain(const struct exchange *x)
{
    if (channel_backlog(x->client) > 0)
        return false;
    if (x->is_connect)
        return x->gate->is_draining && x->upload.has_ended;
    if (x->response_has_ended)
        return buf_len(&x->upload.waiting) == 0 &&
               (x->upload.forwarded == 0 || x->gate->is_draining);
    return x->client_has_hung_up && (x->gate->is_draining || x->client_left_in_mid_response);
}

static void note_activity(struct exchange *x)
{
    if (x->stage != STAGE_RELAY || x->awaits_hello)
        return;
    usec idle = x->gate->config->timeouts.idle;
    timer_start(&x->timer, client_is_awaited_in_vain(x) ? MIN(idle, SHORT_SILENCE) : idle);
}

void relay_time_out(struct exchange *x)
{
    if (client_is_awaited_in_vain(x)) {
        if (!x->response_has_ended)
            exchange_end(x, OUTCOME_ABORTED, REASON_NONE, "the client closed its connection");
        else if (x->upload.forwarded > 0)
            exchange_end(x, OUTCOME_CUT, REASON_PROXY_SUSPENDED, "postern is shutting down");
        return;
    }
    const char *detail =
        x->awaits_hello ? "no ClientHello within timeouts.head" : "silent for timeouts.idle";
    bool client_owes_body =
        !x->upload.has_ended && buf_len(&x->upload.waiting) == 0 &&
        channel_backlog(x->origin) == 0 &&
        (x->response_has_ended ||
         (x->status == 0 && http_fields_find(&x->request->fields, SPAN("Expect")) == NULL));
    x->client_is_lost = channel_backlog(x->client) > 0;
    if (x->awaits_hello || client_owes_body || x->client_is_lost)
        exchange_refuse(x, REASON_CLIENT_TIMEOUT, detail);
    else
        exchange_end(x, x->is_connect ? OUTCOME_CUT : OUTCOME_FAILED, REASON_UPSTREAM_TIMEOUT,
                     detail);
}

static bool log_is_available(struct exchange *x)
{
    return audit_is_available(x->gate->audit) || exchange_refuse(x, REASON_AUDIT_UNAVAILABLE, NULL);
}

/* From the client */

/* A body that is held has a limit of its own, so only what is yet to be judged counts. */
static int64_t size_waiting(const struct exchange *x)
{
    bool is_held = x->inspection != NULL && inspection_holds_request(x->inspection);
    return (int64_t)buf_len(&x->upload.waiting) - (is_held ? inspection_passed(x->inspection) : 0);
}

void relay_throttle_client(struct exchange *x)
{
    if (x->upload.has_ended)
        return;
    bool is_unwanted = x->stage == STAGE_REFUSE || x->stage == STAGE_FLUSH;
    bool is_stored = x->is_open && !x->is_connect;
    channel_pause(x->client, is_unwanted || size_waiting(x) >= MOST_WAITING ||
                                 (is_stored && trail_is_congested(x->trail)));
}

static void on_request_body(void *owner, struct span bytes)
{
    struct exchange *x = owner;
    if (x->is_open && (x->ending.is_set || x->stage == STAGE_FLUSH)) {
        x->upload.was_cut = true;
        return;
    }
    if (x->is_open && !x->is_connect && !record_upload(x, bytes)) {
        x->upload.was_cut = true;
        exchange_refuse(x, REASON_BUDGET_SPENT, "limits.audit");
        return;
    }
    buf_append(&x->upload.waiting, bytes);
    note_activity(x);
    exchange_wake(x);
}

static void on_request_end(void *owner, struct http_fields trailers)
{
    struct exchange *x = owner;
    x->upload.has_ended = !x->upload.was_cut;
    x->upload.trailers = trailers;
    note_activity(x);
    exchange_wake(x);
}

/* A client that half-closes does so with the end of its request, so one that closes later, once the
 * answer has begun, has left. */
static void on_client_hung_up(void *owner)
{
    struct exchange *x = owner;
    if (x->client_has_hung_up)
        return;
    x->client_has_hung_up = true;
    x->client_left_in_mid_response = x->status != 0 && x->answer_followed_request;
    note_activity(x);
    exchange_wake(x);
}

static void on_drained(void *owner)
{
    note_activity(owner);
    exchange_wake(owner);
}

static void on_client_failed(void *owner, enum fault fault, const char *detail)
{
    struct exchange *x = owner;
    bool had_answer = x->response_has_ended && channel_backlog(x->client) == 0;
    bool was_first = !x->ending.is_set;
    switch (fault) {
    case FAULT_GONE:
    case FAULT_UNANSWERED:
    case FAULT_NOT_BEGUN:
        x->client_is_lost = true;
        exchange_end(x, had_answer && !x->upload.has_ended ? OUTCOME_COMPLETE : OUTCOME_ABORTED,
                     REASON_NONE, detail);
        break;
    case FAULT_MALFORMED:
        exchange_refuse(x, REASON_MALFORMED_REQUEST, detail);
        break;
    case FAULT_TARGET_TOO_LONG:
    case FAULT_TOO_LARGE:
        exchange_refuse(x, REASON_TOO_LARGE, detail);
        if (was_first && fault == FAULT_TARGET_TOO_LONG)
            x->ending.status = 414;
        break;
    case FAULT_NO_ROOM:
        x->client_is_lost = true;
        exchange_refuse(x, REASON_TOO_MANY_CONNECTIONS, detail);
        break;
    case FAULT_UNKNOWN_CLIENT:
        exchange_refuse(x, REASON_NO_SESSION, detail);
        break;
    case FAULT_TOO_SLOW:
        exchange_refuse(x, REASON_CLIENT_TIMEOUT, detail);
        break;
    }
}

const struct channel_events client_events = {
    .body = on_request_body,
    .end = on_request_end,
    .hung_up = on_client_hung_up,
    .drained = on_drained,
    .failed = on_client_failed,
};

/* To the origin */

bool spend_upload(struct exchange *x, int64_t size)
{
    if (spend(x, UPLOAD, size, size) < size)
        return exchange_refuse(x, REASON_BUDGET_SPENT, "limits.upload");
    x->sent += size;
    return true;
}

static bool hello_names_target(struct exchange *x)
{
    struct host name;
    enum hello_result result = hello_read_name(buf_peek(&x->upload.waiting), &name);
    if (result == HELLO_INCOMPLETE)
        return x->upload.has_ended &&
               exchange_end(x, OUTCOME_ABORTED, REASON_NONE, "the client sent no ClientHello");
    if (result == HELLO_INVALID)
        return exchange_end(x, OUTCOME_REFUSED, REASON_PROTOCOL_NOT_ALLOWED,
                            "the tunnel did not begin with a ClientHello");
    /* TLS has no way to name an address. */
    bool is_same =
        result == HELLO_NAMED ? strcmp(name.name, x->url.host.name) == 0 : x->url.host.is_ip;
    return is_same || exchange_end(x, OUTCOME_REFUSED, REASON_HOST_MISMATCH,
                                   "the ClientHello did not name the target");
}

static void forward_body(struct exchange *x)
{
    struct upload *upload = &x->upload;
    struct span ready = buf_peek(&upload->waiting);
    if (!x->is_connect)
        ready = span_take(ready, (size_t)(trail_body_may_leave(x->trail) - upload->forwarded));
    if (x->inspection != NULL)
        ready = span_take(ready, (size_t)(inspection_passed(x->inspection) - upload->forwarded));
    if (ready.len == 0 || channel_backlog(x->origin) >= MOST_BACKLOG || !log_is_available(x))
        return;
    if (ready.len > 2 * MOST_WAITING) { /* a body that was held goes in parts */
        ready.len = MOST_WAITING;
        exchange_wake(x);
    }
    if (!toll_is_paid(x, UPLOAD, (int64_t)ready.len))
        return;
    int64_t left = budget_remaining(x, UPLOAD);
    ready = span_take(ready, (size_t)MAX(left, 1));
    if (!spend_upload(x, (int64_t)ready.len))
        return;
    channel_send_body(x->origin, ready);
    upload->forwarded += (int64_t)ready.len;
    if (x->origin->may_not_begin && x->response == NULL && upload->forwarded <= MOST_SENT_AGAIN)
        buf_append(&upload->copy, ready);
    else
        buf_free(&upload->copy);
    buf_consume(&upload->waiting, ready.len);
}

static void forward_end(struct exchange *x)
{
    struct upload *upload = &x->upload;
    if (!upload->has_ended || upload->end_is_sent || buf_len(&upload->waiting) > 0)
        return;
    struct http_fields trailers = {0};
    if (upload->trailers.count > 0) {
        if (upload->trailers_note == 0)
            upload->trailers_note = record_trailers(x);
        if (trail_notes_written(x->trail) < upload->trailers_note ||
            !toll_is_paid(x, UPLOAD, http_fields_size(&upload->trailers)))
            return;
        trailers = trailers_for_origin(x->terms->policy, x->verdict.rule, &x->request->fields,
                                       &upload->trailers, x->request->arena);
        trailers = drop_foreign_trailers(x, trailers);
        if (!spend_upload(x, http_fields_size(&trailers)))
            return;
    }
    channel_send_end(x->origin, &trailers);
    upload->end_is_sent = true;
}

static void begin_tunnel(struct exchange *x)
{
    struct stream *stream = accept_connect(x);
    x->client = raw_channel_new(stream);
    channel_attach(x->client, &client_events, x);
    x->upload = (struct upload){0};
    x->awaits_hello = exchange_mode(x) == MODE_TUNNEL;
    if (x->awaits_hello)
        timer_start(&x->timer, x->gate->config->timeouts.head);
}

void relay_begin(struct exchange *x)
{
    if (x->is_connect)
        begin_tunnel(x);
    else if (spend_upload(x, http_head_size(&x->outbound)))
        channel_send_head(x->origin, &x->outbound);
    note_activity(x);
}

/* From the origin, to the client */

static void throttle_origin(struct exchange *x)
{
    channel_pause(x->origin, x->awaits_hello || toll_withholds(x) ||
                                 channel_backlog(x->client) >= MOST_BACKLOG ||
                                 trail_response_is_congested(x->trail));
}

bool spend_download(struct exchange *x, int64_t size, int64_t size_to_follow)
{
    if (budget_remaining(x, DOWNLOAD) - size < size_to_follow ||
        spend(x, DOWNLOAD, size, size) < size)
        return exchange_refuse(x, REASON_BUDGET_SPENT, "limits.download");
    x->received += size;
    return true;
}

static bool forward_response_head(struct exchange *x, const struct http_head *head)
{
    if (head->status == 101 && !(x->is_websocket && ws_is_accepted(head)))
        return exchange_end(x, OUTCOME_FAILED, REASON_UPSTREAM_INVALID,
                            "it switched to a protocol or extension that was not asked for");
    if (head->status == 407 && x->call.upstream.is_parent)
        return exchange_end(x, OUTCOME_FAILED, REASON_CONNECT_FAILED, PARENT_WANTS_CREDENTIALS);
    if (head->status < 200 && ++x->interim_count > MOST_INTERIM_RESPONSES)
        return exchange_end(x, OUTCOME_FAILED, REASON_UPSTREAM_INVALID,
                            "too many interim responses");
    struct http_head edited = *head;
    edited.fields = x->is_for_desk ? head->fields : headers_for_client(&head->fields, head->arena);
    if (head->status == 101)
        ws_add_upgrade(&edited.fields, head->arena);
    edited.ends_connection = false; /* that was about the origin's connection */
    if (!spend_download(x, http_head_size(&edited), MAX(head->body_length, 0)))
        return false;
    channel_send_head(x->client, &edited);
    return true;
}

static void on_response_head(void *owner, struct http_head *head)
{
    struct exchange *x = owner;
    if (x->timings.first_byte == 0)
        x->timings.first_byte = clock_now() - x->began;
    bool is_forwarded = is_relaying(x) && forward_response_head(x, head);
    if (head->status < 200 && head->status != 101) {
        if (is_forwarded && head->fields.count > 0)
            trail_note_interim(x->trail, head);
        http_head_free(head);
    } else {
        x->response = head;
        x->answer_followed_request = x->upload.has_ended;
        x->status = is_forwarded ? head->status : 0;
        buf_free(&x->upload.copy);
    }
    if (x->status == 101) {
        x->response_has_ended = true;
        exchange_wake(x);
    }
    note_activity(x);
}

static void on_response_body(void *owner, struct span bytes)
{
    struct exchange *x = owner;
    if (!is_relaying(x) || !log_is_available(x))
        return;
    int64_t size = (int64_t)bytes.len;
    int64_t granted = spend(x, DOWNLOAD, 0, size);
    bytes = span_take(bytes, (size_t)granted);
    x->received += granted;
    if (!x->is_connect)
        trail_add_response_body(x->trail, bytes);
    channel_send_body(x->client, bytes);
    if (granted < size)
        exchange_refuse(x, REASON_BUDGET_SPENT, "limits.download");
    throttle_origin(x);
    note_activity(x);
}

static void on_response_end(void *owner, struct http_fields trailers)
{
    struct exchange *x = owner;
    if (!is_relaying(x))
        return;
    x->response_trailers = trailers;
    if (trailers.count > 0) {
        trailers =
            trailers_for_client(&x->response->fields, &x->response_trailers, x->response->arena);
        if (!spend_download(x, http_fields_size(&trailers), 0))
            return;
    }
    channel_send_end(x->client, &trailers);
    x->response_has_ended = true;
    exchange_wake(x);
}

/* An idle connection can die just as it is taken. What is safe to send twice is sent once more. */
static bool may_retry(const struct exchange *x, enum fault fault)
{
    if (x->call.needs_new_connection)
        return false;
    if (fault == FAULT_NOT_BEGUN)
        return (int64_t)buf_len(&x->upload.copy) == x->upload.forwarded;
    return fault == FAULT_UNANSWERED && x->call.upstream.reused && x->request->body_length == 0 &&
           http_method_is_idempotent(x->request->method);
}

void relay_rewind(struct exchange *x)
{
    struct upload *upload = &x->upload;
    buf_append(&upload->copy, buf_peek(&upload->waiting));
    buf_free(&upload->waiting);
    upload->waiting = upload->copy;
    upload->copy = (struct buf){0};
    upload->forwarded = 0;
    upload->end_is_sent = x->wants_retry = false;
}

static void on_origin_failed(void *owner, enum fault fault, const char *detail)
{
    struct exchange *x = owner;
    if (may_retry(x, fault)) {
        x->wants_retry = true;
        exchange_wake(x);
    } else if (x->gate->understudy != NULL) {
        exchange_end(x, OUTCOME_FAILED, REASON_NOT_RECORDED, detail);
    } else {
        exchange_end(x, OUTCOME_FAILED, x->is_connect ? REASON_NONE : REASON_UPSTREAM_INVALID,
                     detail);
    }
}

const struct channel_events origin_events = {
    .head = on_response_head,
    .body = on_response_body,
    .end = on_response_end,
    .drained = on_drained,
    .failed = on_origin_failed,
};

/* An origin that accepts a request before it has all of it may still want the rest. */
static bool origin_wants_more(const struct exchange *x)
{
    bool is_all_out = x->upload.end_is_sent && channel_backlog(x->origin) == 0;
    if (x->is_connect)
        return !is_all_out;
    return !is_all_out && x->status < 300 && !x->response->ends_connection &&
           !x->origin->takes_no_more;
}

bool relay_advance(struct exchange *x)
{
    if (toll_withholds(x))
        toll_pass_withheld(x);
    if (x->status == 101 || x->wants_retry)
        return false; /* it was withheld, and has woken the exchange */
    if (x->awaits_hello && hello_names_target(x)) {
        x->awaits_hello = false;
        note_activity(x);
    }
    if (!x->awaits_hello) {
        forward_body(x);
        forward_end(x);
    }
    throttle_origin(x);
    if (client_is_awaited_in_vain(x))
        note_activity(x);
    return x->ending.is_set || (x->response_has_ended && !origin_wants_more(x));
}
