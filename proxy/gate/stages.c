/* An exchange's stages, in order. STEPS has the function for each, and exchange.c has the table of
 * which stage may follow which.
 *
 *   IDENTIFY > JUDGE > (AWAIT_ANSWER) > AWAIT_RECORD > (HOLD) > AWAIT_SECRET > CALL > RELAY
 *                |                                                                      |
 *                +> AWAIT_DENIED_BODY > REFUSE > FLUSH                      FLUSH < (WEBSOCKET) <+
 *
 * Before each step, review() judges the request again if anything has changed, and may send the
 * exchange straight to FLUSH. A refused MCP call or push passes READ_CALL before it is answered. */
#include "proxy/gate/stages.h"

#include <stdlib.h>

#include "proxy/gate/admission.h"
#include "proxy/gate/approval.h"
#include "proxy/gate/budget.h"
#include "proxy/gate/client_events.h"
#include "proxy/gate/credential.h"
#include "proxy/gate/exchange.h"
#include "proxy/gate/findings.h"
#include "proxy/gate/hold.h"
#include "proxy/gate/inspection.h"
#include "proxy/gate/leak.h"
#include "proxy/gate/leak_body.h"
#include "proxy/gate/model_meter.h"
#include "proxy/gate/outbound.h"
#include "proxy/gate/records.h"
#include "proxy/gate/refusal.h"
#include "proxy/gate/refusal_limit.h"
#include "proxy/gate/refused_call.h"
#include "proxy/gate/relay.h"
#include "proxy/gate/resend.h"
#include "proxy/gate/signing.h"
#include "proxy/gate/upload.h"
#include "proxy/gate/websocket_relay.h"
#include "proxy/http/websocket.h"

/* Many clients send a small body a moment after its head. */
#define DENIED_BODY_TIME (100 * MILLISECOND)
#define NO_SLOT_TIME SECOND

enum step {
    STEP_AGAIN,
    STEP_WAIT, /* an event or the timer brings us back */
    STEP_DONE,
};

static enum step go_to(struct exchange *x, enum stage stage)
{
    exchange_set_stage(x, stage);
    return STEP_AGAIN;
}

/* Waits for up to `time` from the first call in this stage. False once that is over. */
static bool wait_up_to(struct exchange *x, usec time)
{
    if (x->driver.timer_has_fired || time <= 0 || x->client_is_lost)
        return false;
    if (!timer_is_running(&x->driver.timer))
        timer_start(&x->driver.timer, time);
    return true;
}

static void find_session(struct exchange *x)
{
    struct client_connection *client_connection = x->client_connection;
    struct inspected_tunnel *tunnel = &client_connection->tunnel;
    if (tunnel->session != NULL) {
        tunnel->has_carried_request = true;
        x->session = session_hold(tunnel->session);
        x->admission.proof = tunnel->proof;
        x->admission.proven_at = tunnel->proven_at;
        return;
    }
    x->admission.proof.kind = client_connection->is_transparent ? PROOF_SOURCE_ALONE : PROOF_SOURCE;
    x->admission.proof.source = client_connection->address.ip;
    x->admission.proof.certificate = client_connection->certificate;
    x->admission.proven_at = x->gate->session_index->shared_state.generation;
    x->session =
        session_index_identify(x->gate->session_index, &x->request->fields, &x->admission.proof);
}

static enum step identify(struct exchange *x)
{
    find_session(x);
    x->exchange_log = exchange_log_new(
        x->gate->audit, x->session != NULL ? x->session->audit_quota : NULL, &x->driver.wake);
    return go_to(x, STAGE_JUDGE);
}

/* The CONNECT's exchange ends here. Each request inside the tunnel becomes one of its own. */
static enum step begin_inspected_tunnel(struct exchange *x)
{
    struct client_connection *client_connection = x->client_connection;
    client_connection->tunnel.session = session_hold(x->session);
    client_connection->tunnel.proof = x->admission.proof;
    client_connection->tunnel.proven_at = x->admission.proven_at;
    client_connection->tunnel.target = x->url;
    client_connection->tunnel.was_denied = x->stage == STAGE_REFUSE;
    client_connection->inspect(client_connection, accept_connect(x));
    return STEP_DONE;
}

static enum step judge(struct exchange *x)
{
    if (audit_is_available(x->gate->audit) && exchange_log_is_congested(x->exchange_log)) {
        if (wait_up_to(x, x->gate->config->audit.timeout))
            return STEP_WAIT;
        exchange_refuse(x, REASON_AUDIT_UNAVAILABLE, NULL);
    }
    if (!admission_check(x))
        return go_to(x, STAGE_AWAIT_DENIED_BODY);
    record_allowed(x);
    if (exchange_is_inspected_connect(x))
        return begin_inspected_tunnel(x);
    return go_to(x, x->approval.pending != NULL ? STAGE_AWAIT_ANSWER : STAGE_AWAIT_RECORD);
}

/* A request that is denied */

static bool small_body_is_coming(const struct exchange *x)
{
    const struct http_head *request = x->request;
    return !x->upload.has_ended && request->body_length != 0 &&
           request->body_length <= AUDIT_INLINE_MAX &&
           buf_len(&x->upload.waiting) <= AUDIT_INLINE_MAX &&
           x->ending.reason != REASON_MALFORMED_REQUEST &&
           http_fields_find(&request->fields, SPAN("Expect")) == NULL;
}

static enum step deny(struct exchange *x)
{
    x->admission.delay = refusal_delay(record_denied(x));
    return go_to(x, STAGE_REFUSE);
}

static enum step await_denied_body(struct exchange *x)
{
    /* It does not leave, but the attempt is news, and the log must not keep an encoded secret. */
    if (x->session != NULL && x->has_url && !is_refused_inside(x)) {
        leak_check_head(x);
        leak_body_begin(x);
    }
    if (small_body_is_coming(x) && wait_up_to(x, DENIED_BODY_TIME))
        return STEP_WAIT;
    leak_body_flush(x->leak_body);
    scan_denied_request(x);
    return refused_call_begin(x) ? go_to(x, STAGE_READ_CALL) : deny(x);
}

static enum step read_call(struct exchange *x)
{
    if (!refused_call_advance(x->refused_call) && wait_up_to(x, x->refused_call->time))
        return STEP_WAIT;
    if (!x->is_open)
        return deny(x);
    send_refusal(x);
    return go_to(x, STAGE_FLUSH);
}

static enum step refuse(struct exchange *x)
{
    if (wait_up_to(x, x->admission.delay))
        return STEP_WAIT;
    if (is_refused_inside(x))
        return begin_inspected_tunnel(x);
    send_refusal(x);
    return go_to(x, STAGE_FLUSH);
}

/* A request that is allowed, until it may leave */

/* A client that has closed has most likely given up, and must not use up an answer. */
static enum step await_answer(struct exchange *x)
{
    if (x->approval.pending == NULL)
        return go_to(x, STAGE_AWAIT_RECORD); /* a rule has come to allow it */
    if (approvals_await(&x->session->approvals, x->approval.pending, &x->driver.waiter) &&
        !x->client_has_hung_up && !x->gate->is_draining &&
        wait_up_to(x, x->gate->config->timeouts.approval))
        return STEP_WAIT;
    admission_take_answer(x);
    return go_to(x, STAGE_AWAIT_RECORD);
}

/* Every way to the origin passes this wait for the request's record to be in the file. */
static enum step await_record(struct exchange *x)
{
    if (x->timings.recorded == 0 && exchange_log_head_may_leave(x->exchange_log))
        x->timings.recorded = MAX(clock_now() - x->began, 1);
    if (wait_up_to(x, x->admission.delay) || !exchange_log_head_may_leave(x->exchange_log))
        return STEP_WAIT;
    if (!settle_budgets(x))
        return STEP_WAIT;
    upload_invite(x);
    return go_to(x, request_is_held(x) ? STAGE_HOLD : STAGE_AWAIT_SECRET);
}

static enum step hold(struct exchange *x)
{
    if (!request_is_held(x))
        return go_to(x, STAGE_AWAIT_SECRET);
    if (request_examined(x) > x->driver.passed_before)
        go_to(x, STAGE_HOLD); /* more has come, so the timer starts again */
    x->driver.passed_before = request_examined(x);
    if (!wait_up_to(x, x->gate->config->timeouts.idle))
        exchange_refuse(x, REASON_CLIENT_TIMEOUT, "silent for timeouts.idle");
    return STEP_WAIT;
}

/* The origin */

/* The time limit is for a secret in a file, since a read has none of its own. */
static bool obtain_credential(struct exchange *x)
{
    if (!x->credential.is_needed || add_credential(x)) {
        timer_stop(&x->driver.timer);
        return true;
    }
    if (!wait_up_to(x, SECRET_COMMAND_TIME + SECOND))
        exchange_refuse(x, REASON_CREDENTIAL_UNAVAILABLE, NULL);
    return false;
}

static enum step await_secret(struct exchange *x)
{
    if (!model_meter_admit(x->model_meter) || !obtain_credential(x))
        return STEP_WAIT;
    go_to(x, STAGE_CALL);
    outbound_call(x);
    return STEP_AGAIN;
}

/* The credential may have been rotated or withdrawn during the dial. */
static enum step await_origin(struct exchange *x)
{
    if (x->outbound.channel == NULL || !obtain_credential(x))
        return STEP_WAIT;
    if (!x->is_connect &&
        budget_reserve(x, BUDGET_UPLOAD, http_head_size(&x->rewrite.head)) == BUDGET_WAIT)
        return STEP_WAIT;
    go_to(x, STAGE_RELAY);
    relay_begin(x);
    return STEP_AGAIN;
}

static enum step retry(struct exchange *x)
{
    outbound_release(x);
    resend_rewind(x);
    x->outbound.call.needs_new_connection = true;
    return go_to(x, STAGE_AWAIT_SECRET);
}

/* Nothing more leaves. The client is told why, unless a response has begun. */
static enum step finish(struct exchange *x)
{
    outbound_release(x);
    model_meter_end(x->model_meter);
    leak_body_flush(x->leak_body);
    if (x->approval.pending != NULL)
        take_answer(x);
    if (x->stage == STAGE_WEBSOCKET && x->ending.reason != REASON_NONE)
        websocket_relay_send_refusal(x);
    if (x->ending.outcome == OUTCOME_REFUSED)
        note_refusal(x);
    if (x->status != 0 || x->ending.reason == REASON_NONE)
        return go_to(x, STAGE_FLUSH);
    if (refused_call_begin(x))
        return go_to(x, STAGE_READ_CALL);
    send_refusal(x);
    return go_to(x, STAGE_FLUSH);
}

static enum step begin_websocket_relay(struct exchange *x)
{
    go_to(x, STAGE_WEBSOCKET);
    websocket_relay_begin(x);
    return STEP_AGAIN;
}

static enum step relay(struct exchange *x)
{
    if (x->status == 101)
        return begin_websocket_relay(x);
    if (x->outbound.wants_retry)
        return retry(x);
    if (x->driver.timer_has_fired) {
        relay_time_out(x);
        return finish(x);
    }
    return relay_advance(x) ? finish(x) : STEP_WAIT;
}

static enum step relay_websocket(struct exchange *x)
{
    return websocket_relay_advance(x) ? finish(x) : STEP_WAIT;
}

static enum step flush(struct exchange *x)
{
    if (channel_backlog(x->client) == 0)
        return STEP_DONE;
    usec idle = x->gate->config->timeouts.idle;
    /* One with no slot counts against no session's limit, so it gets only a short wait. */
    if (x->admission.has_slot && wait_up_to(x, idle))
        return STEP_WAIT;
    if (!x->admission.has_slot && wait_up_to(x, MIN(idle, NO_SLOT_TIME)))
        return STEP_WAIT;
    exchange_end(x, OUTCOME_CUT, REASON_CLIENT_TIMEOUT, "it read nothing for timeouts.idle");
    return STEP_DONE;
}

/* The driver */

/* Brings the checks of an allowed exchange up to date. False if it must not go on. */
static bool review(struct exchange *x)
{
    if (!x->is_open || x->stage >= STAGE_READ_CALL)
        return true;
    upload_record_withheld(x);
    if (x->inspection != NULL)
        inspection_advance(x->inspection); /* first, since a finding may stop the session */
    signing_advance(x->signing);
    admission_recheck(x);
    if (exchange_log_has_failed(x->exchange_log))
        exchange_refuse(x, REASON_AUDIT_UNAVAILABLE, NULL);
    return !x->ending.is_set;
}

static enum step (*const STEPS[])(struct exchange *x) = {
    [STAGE_IDENTIFY] = identify,
    [STAGE_JUDGE] = judge,
    [STAGE_AWAIT_DENIED_BODY] = await_denied_body,
    [STAGE_REFUSE] = refuse,
    [STAGE_AWAIT_ANSWER] = await_answer,
    [STAGE_AWAIT_RECORD] = await_record,
    [STAGE_HOLD] = hold,
    [STAGE_AWAIT_SECRET] = await_secret,
    [STAGE_CALL] = await_origin,
    [STAGE_RELAY] = relay,
    [STAGE_WEBSOCKET] = relay_websocket,
    [STAGE_READ_CALL] = read_call,
    [STAGE_FLUSH] = flush,
};

static void free_exchange(struct exchange *x)
{
    record_end(x);
    if (x->admission.has_slot)
        connection_limits_end_exchange(x->gate->connection_limits, &x->client_connection->slot);
    if (x->client != NULL)
        channel_release(x->client, x->client_is_cut);
    spender_finish(&x->spender, x->session);
    waiter_cancel(&x->driver.waiter);
    task_cancel(&x->driver.wake);
    timer_stop(&x->driver.timer);
    list_remove(&x->driver.link);
    buf_free(&x->upload.waiting);
    buf_free(&x->upload.unrecorded);
    buf_free(&x->upload.push_start);
    resend_forget(x);
    websocket_relay_free(x->websocket_relay);
    refused_call_free(x->refused_call);
    inspection_free(x->inspection);
    signing_free(x->signing);
    model_meter_free(x->model_meter);
    leak_body_free(x->leak_body);
    http_head_free(x->download.head);
    http_head_free(x->request);
    masker_free(&x->upload.masker);
    masker_free(&x->download.masker);
    mask_free(&x->mask);
    grant_release(x->admission.used_grant);
    if (x->latest_permissions != x->permissions)
        permissions_release(x->latest_permissions);
    permissions_release(x->permissions);
    session_release(x->session);
    free(x);
}

/* Every event for an exchange lands here, and only this function frees it. */
static void run(struct task *task)
{
    struct exchange *x = CONTAINER_OF(task, struct exchange, driver.wake);
    enum step step = STEP_AGAIN;
    while (step == STEP_AGAIN)
        step = review(x) ? STEPS[x->stage](x) : finish(x);
    if (step == STEP_DONE)
        free_exchange(x);
    else
        client_throttle(x);
}

static void on_timer(struct timer *timer)
{
    struct exchange *x = CONTAINER_OF(timer, struct exchange, driver.timer);
    x->driver.timer_has_fired = true;
    exchange_wake(x);
}

void gate_begin(struct client_connection *client_connection, struct channel *client,
                struct http_head *request)
{
    struct exchange *x = mem_zalloc(1, sizeof *x);
    x->gate = client_connection->gate;
    x->client_connection = client_connection;
    x->client = client;
    x->request = request;
    x->is_connect = span_equal(request->method, SPAN("CONNECT"));
    x->is_websocket = ws_is_requested(request);
    x->began = clock_now();
    x->driver.wake.run = run;
    x->spender.waiter = x->driver.waiter =
        (struct waiter){.loop = x->gate->loop, .task = &x->driver.wake};
    timer_init(&x->driver.timer, x->gate->loop, on_timer);
    list_append(&x->gate->exchanges, &x->driver.link);
    channel_attach(client, &client_events, x);
    channel_set_uncounted(client, true);
    /* Not at once: the rest of this read may hold the body, or show the request to be malformed. */
    exchange_wake(x);
}

void gate_drain(struct gate *gate)
{
    gate->is_draining = true;
    list_each (link, &gate->exchanges)
        exchange_wake(CONTAINER_OF(link, struct exchange, driver.link));
}

void gate_review(struct gate *gate)
{
    egress_review(gate->egress);
    list_each (link, &gate->exchanges) {
        struct exchange *x = CONTAINER_OF(link, struct exchange, driver.link);
        if (x->is_open && x->stage != STAGE_FLUSH)
            admission_recheck(x);
    }
}

void gate_cut_all(struct gate *gate)
{
    list_each (link, &gate->exchanges) {
        struct exchange *x = CONTAINER_OF(link, struct exchange, driver.link);
        x->client_is_lost = true;
        exchange_end(x, OUTCOME_CUT, REASON_PROXY_SUSPENDED, "postern is shutting down");
    }
}
