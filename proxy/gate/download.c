#include "proxy/gate/download.h"

#include "proxy/gate/budget.h"
#include "proxy/gate/credential.h"
#include "proxy/gate/idle_timer.h"
#include "proxy/gate/records.h"
#include "proxy/gate/resend.h"
#include "proxy/http/websocket.h"

#define INTERIM_RESPONSES_MAX 32

static bool is_relaying(const struct exchange *x)
{
    return x->stage == STAGE_RELAY && !x->ending.is_set;
}

void download_throttle(struct exchange *x)
{
    channel_pause(x->outbound.channel, x->outbound.awaits_hello ||
                                           channel_backlog(x->client) >= BACKLOG_MAX ||
                                           exchange_log_response_is_congested(x->exchange_log));
}

static bool forward_response_head(struct exchange *x, const struct http_head *head)
{
    if (head->status == 101 && !(x->is_websocket && ws_is_accepted(head)))
        return exchange_end(x, OUTCOME_FAILED, REASON_UPSTREAM_INVALID,
                            "it switched to a protocol or extension that was not asked for");
    if (head->status == 407 && egress_parent_forwards(&x->outbound.call))
        return exchange_end(x, OUTCOME_FAILED, REASON_CONNECT_FAILED, PARENT_WANTS_CREDENTIALS);
    if (head->status < 200 && ++x->download.interim_count > INTERIM_RESPONSES_MAX)
        return exchange_end(x, OUTCOME_FAILED, REASON_UPSTREAM_INVALID,
                            "too many interim responses");
    struct http_head edited = *head;
    edited.fields =
        x->is_for_internal_api ? head->fields : headers_for_client(&head->fields, head->arena);
    if (head->status == 101)
        ws_add_upgrade(&edited.fields, head->arena);
    edited.ends_connection = false; /* that was about the origin's connection */
    if (!spend_download(x, http_head_size(&edited), MAX(head->body_length, 0)))
        return false;
    channel_send_head(x->client, &edited);
    x->upload.was_invited |= head->status == 100;
    return true;
}

static void on_response_head(void *owner, struct http_head *head)
{
    struct exchange *x = owner;
    if (x->timings.first_byte == 0)
        x->timings.first_byte = clock_now() - x->began;
    renew_credential_if_rejected(x, head->status);
    bool is_forwarded = is_relaying(x) && forward_response_head(x, head);
    if (head->status < 200 && head->status != 101) {
        if (is_forwarded && head->fields.count > 0)
            record_interim(x, head);
        http_head_free(head);
    } else {
        x->download.head = head;
        record_download_head(x, head);
        x->status = is_forwarded ? head->status : 0;
        if (buf_len(&x->upload.waiting) == 0 || !x->outbound.call.needs_new_connection)
            resend_forget(x);
    }
    if (x->status == 101) {
        x->download.has_ended = true;
        exchange_wake(x);
    }
    idle_timer_restart(x);
}

static void on_response_body(void *owner, struct span bytes)
{
    struct exchange *x = owner;
    if (!is_relaying(x) || !require_log(x))
        return;
    int64_t size = (int64_t)bytes.len;
    int64_t granted = spend_download_part(x, size);
    bytes = span_take(bytes, (size_t)granted);
    if (!x->is_connect)
        record_download(x, bytes);
    channel_send_body(x->client, bytes);
    if (granted < size)
        exchange_refuse(x, REASON_BUDGET_SPENT, "limits.download");
    download_throttle(x);
    idle_timer_restart(x);
}

static void on_response_end(void *owner, struct http_fields trailers)
{
    struct exchange *x = owner;
    if (!is_relaying(x))
        return;
    x->download.trailers = trailers;
    if (trailers.count > 0) {
        trailers = trailers_for_client(&x->download.head->fields, &x->download.trailers,
                                       x->download.head->arena);
        if (!spend_download(x, http_fields_size(&trailers), 0))
            return;
    }
    channel_send_end(x->client, &trailers);
    x->download.has_ended = true;
    exchange_wake(x);
}

static const char *proxy_error_of(enum fault fault)
{
    if (fault == FAULT_UNANSWERED)
        return "connection_terminated";
    if (fault == FAULT_GONE)
        return "http_response_incomplete";
    return fault == FAULT_TOO_LARGE ? "http_response_header_section_size" : NULL;
}

static void on_origin_failed(void *owner, enum fault fault, const char *detail)
{
    struct exchange *x = owner;
    enum reason refusal = x->outbound.channel->refusal;
    if (refusal != REASON_NONE && reason_info(refusal)->status < 500) {
        exchange_refuse(x, refusal, detail);
    } else if (refusal != REASON_NONE) {
        exchange_end(x, OUTCOME_FAILED, refusal, detail);
    } else if (resend_is_possible(x, fault)) {
        x->outbound.wants_retry = true;
        exchange_wake(x);
    } else if (x->gate->replay_origin != NULL) {
        exchange_end(x, OUTCOME_FAILED, REASON_NOT_RECORDED, detail);
    } else {
        bool is_first = !x->ending.is_set;
        exchange_end(x, OUTCOME_FAILED, x->is_connect ? REASON_NONE : REASON_UPSTREAM_INVALID,
                     detail);
        if (is_first)
            x->ending.proxy_error = proxy_error_of(fault);
    }
}

const struct channel_events origin_events = {
    .head = on_response_head,
    .body = on_response_body,
    .end = on_response_end,
    .drained = idle_timer_on_drained,
    .failed = on_origin_failed,
};
