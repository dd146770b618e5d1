#include "proxy/gate/records.h"

#include <stdio.h>

#include "proxy/gate/budget_alerts.h"
#include "proxy/gate/credential.h"
#include "proxy/gate/inspection.h"
#include "proxy/gate/model_meter.h"
#include "proxy/gate/refusal.h"
#include "proxy/gate/refusal_limit.h"

#define UNKNOWN_CLIENT_METHOD_MAX 32
#define UNKNOWN_CLIENT_URL_MAX KIB
#define UNKNOWN_CLIENT_FIELDS_MAX (2 * KIB)
/* Every session has an audit budget, so only one that nears its end is saved as it is spent. */
#define LITTLE_AUDIT_BUDGET (256 * MIB)

bool require_log(struct exchange *x)
{
    return audit_is_available(x->gate->audit) || exchange_refuse(x, REASON_AUDIT_UNAVAILABLE, NULL);
}

static const char *name_of_rule(const struct exchange *x)
{
    if (x->admission.grant != NULL)
        return arena_printf(x->request->arena, "grant:%s", x->admission.grant->id);
    if (x->is_for_internal_api && x->verdict.allowed)
        return INTERNAL_API_RULE;
    return x->verdict.rule != NULL ? x->verdict.rule->name : NULL;
}

static struct request_record describe_request(const struct exchange *x)
{
    return (struct request_record){
        .client = x->client_connection->address_text.text,
        .connection = x->client_connection->number,
        .protocol = http_version_name(x->request->version),
        .method = x->request->method,
        .url = x->has_url ? &x->url : NULL,
        .target = x->request->target,
        .headers = &x->request->fields,
        .rule = name_of_rule(x),
        .tools = inspection_tools(x->inspection),
        .push = inspection_push(x->inspection),
        .approval_id = x->approval.id,
        .bodies = exchange_bodies(x),
        .is_tunnel = x->is_connect,
        .body = buf_peek(&x->upload.waiting),
        .body_is_whole = x->upload.has_ended,
    };
}

/* A sandbox that has come by a secret must not bring it into the log. */
static void write_request(struct exchange *x, struct request_record record)
{
    exchange_log_hide(x->exchange_log,
                      x->permissions != NULL ? x->permissions->spec->session.token : NULL);
    exchange_log_hide(x->exchange_log, x->gate->config->admin.token);
    if (mask_is_empty(&x->mask)) {
        exchange_log_record_request(x->exchange_log, &record);
        return;
    }
    struct arena *arena = x->request->arena;
    struct url url = mask_url(x, record.url != NULL ? *record.url : x->url);
    struct http_fields headers = mask_fields(&x->mask, *record.headers, arena);
    struct http_fields stripped = mask_fields(&x->mask, x->rewrite.edit.stripped, arena);
    struct http_fields added = mask_fields(&x->mask, x->rewrite.edit.added, arena);
    struct buf body = {0};
    masker_feed(&x->upload.masker, record.body, record.body_is_whole, &body);
    record.url = record.url != NULL ? &url : NULL;
    record.method = mask_text(&x->mask, record.method, arena);
    record.target = mask_text(&x->mask, record.target, arena);
    record.headers = &headers;
    record.stripped = record.denied ? NULL : &stripped;
    record.added = record.denied ? NULL : &added;
    record.body = buf_peek(&body);
    exchange_log_record_request(x->exchange_log, &record);
    buf_free(&body);
}

void record_allowed(struct exchange *x)
{
    struct request_record record = describe_request(x);
    record.stripped = &x->rewrite.edit.stripped;
    record.added = &x->rewrite.edit.added;
    record.mode = x->is_connect ? rule_mode_name(exchange_mode(x)) : NULL;
    record.reason = x->verdict.reason;
    record.unenforced = x->verdict.reason != REASON_NONE;
    record.opens = x->is_open = !exchange_is_inspected_connect(x);
    record.asks = x->approval.pending != NULL || (x->verdict.asks && !x->is_open);
    x->session->requests += x->is_open;
    record.credential = x->credential.secret != NULL ? x->credential.secret->name : NULL;
    counters_allowed(x->gate->counters, &record);
    write_request(x, record);
}

bool record_upload(struct exchange *x, struct span bytes)
{
    if (mask_is_empty(&x->mask))
        return exchange_log_add_request_body(x->exchange_log, bytes);
    struct buf masked = {0};
    masker_feed(&x->upload.masker, bytes, false, &masked);
    bool is_taken = exchange_log_add_request_body(x->exchange_log, buf_peek(&masked));
    buf_free(&masked);
    return is_taken;
}

int64_t record_trailers(struct exchange *x)
{
    struct http_fields trailers = mask_fields(&x->mask, x->upload.trailers, x->request->arena);
    return exchange_log_note_trailers(x->exchange_log, &trailers);
}

static struct http_fields mask_origins_fields(const struct exchange *x, struct http_fields fields)
{
    return x->credential.masks_response ? fields : mask_fields(&x->mask, fields, x->request->arena);
}

void record_interim(struct exchange *x, const struct http_head *head)
{
    struct http_head masked = *head;
    masked.fields = mask_origins_fields(x, head->fields);
    exchange_log_note_interim(x->exchange_log, &masked);
}

void record_download_head(struct exchange *x, const struct http_head *head)
{
    exchange_log_see_response(x->exchange_log, head);
    if (!x->credential.masks_response && !mask_is_empty(&x->mask) &&
        exchange_bodies(x) == AUDIT_BODIES_FULL)
        x->download.masker.mask = &x->mask;
}

/* The client does not wait for the log's copy, so its doubtful tail can be held back. */
static void record_masked_download(struct exchange *x, struct span bytes, bool is_last)
{
    struct buf masked = {0};
    masker_feed(&x->download.masker, bytes, is_last, &masked);
    if (buf_len(&masked) > 0)
        exchange_log_add_response_body(x->exchange_log, buf_peek(&masked));
    buf_free(&masked);
}

void record_download(struct exchange *x, struct span bytes)
{
    if (x->download.masker.mask != NULL)
        record_masked_download(x, bytes, false);
    else
        exchange_log_add_response_body(x->exchange_log, bytes);
}

static bool may_be_quiet(const struct exchange *x)
{
    return x->session != NULL && x->has_url &&
           policy_has_quiet_rule_for(x->permissions->policy, &x->url.host);
}

/* A refused CONNECT counts for the request inside it, unless that may yet prove quiet. */
static bool counts_as_loud(const struct exchange *x, bool was_counted)
{
    return may_be_quiet(x) ? !is_refused_inside(x) && !verdict_is_quiet(&x->verdict) : !was_counted;
}

void note_refusal(struct exchange *x)
{
    struct refusal_note note = {.time = clock_wall(), .reason = x->ending.reason};
    struct buf subject = {0};
    append_subject(&subject, x);
    snprintf(note.subject, sizeof note.subject, "%s", buf_text(&subject));
    snprintf(note.id, sizeof note.id, "%s", exchange_log_id(x->exchange_log));
    buf_free(&subject);
    session_note_refusal(x->session, &note);
    bool was_counted = x->client_connection->tunnel.has_counted_denial && !x->is_open;
    x->session->denials += !was_counted;
    if (counts_as_loud(x, was_counted))
        tripwires_see_refusal(&EXCHANGE_ALERT_CONTEXT(x), x->ending.reason);
}

/* What each request of a stranger or a stopped session adds to the log must be small. */
static void abridge(struct request_record *record, struct url *url, struct http_fields *headers)
{
    record->method = span_take(record->method, UNKNOWN_CLIENT_METHOD_MAX);
    record->target = span_take(record->target, UNKNOWN_CLIENT_URL_MAX);
    url->path = span_take(url->path, UNKNOWN_CLIENT_URL_MAX);
    url->query = span_take(url->query, UNKNOWN_CLIENT_URL_MAX - url->path.len);
    record->url = record->url != NULL ? url : NULL;
    int64_t size = http_fields_size(headers);
    while (size > UNKNOWN_CLIENT_FIELDS_MAX)
        size -= http_fields_size(&(struct http_fields){&headers->items[--headers->count], 1});
    record->headers = headers;
}

static void write_denial(struct exchange *x)
{
    struct request_record record = describe_request(x);
    struct url url = x->url;
    struct http_fields headers = x->request->fields;
    bool is_running = x->session != NULL && session_stop_reason(x->session) == REASON_NONE;
    if (!is_running)
        abridge(&record, &url, &headers);
    record.denied = true;
    record.is_quiet = verdict_is_quiet(&x->verdict);
    record.reason = x->ending.reason;
    record.detail = x->ending.detail;
    record.status = refusal_status(x);
    record.mode = is_refused_inside(x) ? rule_mode_name(MODE_INSPECT) : NULL;
    bool may_store = is_running && session_quota_left(x->session->audit_quota) >=
                                       MIN((int64_t)record.body.len, AUDIT_INLINE_MAX);
    if (!may_store && record.body.len > 0 && record.bodies == AUDIT_BODIES_FULL)
        record.bodies = AUDIT_BODIES_HASH;
    write_request(x, record);
}

int64_t record_denied(struct exchange *x)
{
    struct inspected_tunnel *tunnel = &x->client_connection->tunnel;
    bool was_counted = tunnel->has_counted_denial;
    if (x->session != NULL)
        note_refusal(x);
    int64_t excess = was_counted ? tunnel->denial_excess
                                 : count_refusal(x->session, x->client_connection->slot.source);
    if (!was_counted)
        counters_denied(x->gate->counters, x->ending.reason);
    tunnel->has_counted_denial = is_refused_inside(x);
    tunnel->denial_excess = excess;
    if (excess == 0 && take_record_slot(&x->gate->suppressor, x->session))
        write_denial(x);
    else if (!was_counted || counts_as_loud(x, was_counted))
        suppress_refusal(&x->gate->suppressor, x->session, &x->client_connection->address.ip,
                         x->ending.reason, x->has_url ? span_of(x->url.host.name) : SPAN(""),
                         !counts_as_loud(x, was_counted));
    return was_counted ? 0 : excess;
}

void record_end(struct exchange *x)
{
    if (x->session != NULL)
        alert_on_budgets(x->gate->audit, x->session, x->latest_permissions, x->ending.detail);
    if (!x->is_open) {
        exchange_log_finish(x->exchange_log, NULL);
        return;
    }
    x->timings.total = clock_now() - x->began;
    struct http_fields trailers = mask_fields(&x->mask, x->upload.trailers, x->request->arena);
    struct http_fields headers = {0},
                       origins_trailers = mask_origins_fields(x, x->download.trailers);
    if (x->download.head != NULL)
        headers = mask_origins_fields(x, x->download.head->fields);
    if (x->download.masker.mask != NULL)
        record_masked_download(x, SPAN(""), true);
    struct response_record record = {
        .url = &x->url,
        .status = x->status,
        .headers = x->download.head != NULL ? &headers : NULL,
        .trailers = &origins_trailers,
        .request_trailers = &trailers,
        .upstream =
            x->outbound.call.upstream.address.text[0] != '\0' ? &x->outbound.call.upstream : NULL,
        .request_is_whole = x->upload.has_ended,
        .response_is_whole = x->download.has_ended,
        .sent = x->outbound.sent,
        .received = x->download.received,
        .timings = x->timings,
        .outcome = x->ending.is_set ? x->ending.outcome : OUTCOME_COMPLETE,
        .reason = x->ending.reason,
        .detail = x->ending.detail,
        .tools = inspection_tools(x->inspection),
        .push = inspection_push(x->inspection),
        .usage = model_meter_usage(x->model_meter),
    };
    counters_ended(x->gate->counters, &record);
    exchange_log_finish(x->exchange_log, &record);
    if (session_quota_left(x->session->audit_quota) < LITTLE_AUDIT_BUDGET)
        session_tell(x->session, SESSION_EVENT_SPENDING);
}
