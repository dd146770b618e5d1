/* The one place where a request is judged. Each check either passes or refuses the exchange. */
#include "proxy/gate/exchange.h"
#include "proxy/gate/suppression.h"

static bool is_readable(struct exchange *x)
{
    /* A client that left after a good head has no reason set: it is judged, then aborted. */
    return locate_target(x) && x->ending.reason == REASON_NONE;
}

static bool has_session(struct exchange *x)
{
    return x->session != NULL || exchange_refuse(x, REASON_NO_SESSION, NULL);
}

static bool has_seat(struct exchange *x)
{
    struct census *census = x->gate->census;
    x->has_seat = census_assign(census, &x->caller->seat, x->session) &&
                  census_begin_exchange(census, &x->caller->seat);
    return x->has_seat || exchange_refuse(x, REASON_TOO_MANY_CONNECTIONS, NULL);
}

/* An inspected CONNECT counts against the rate only when it closes empty, too late to refuse it.
 * A flood of those that found no rate left holds back the next. */
static bool pays_for_connects(struct exchange *x)
{
    return !x->is_connect ||
           meter_count(&x->session->unpaid_connects, x->began) <= REFUSALS_PER_SECOND ||
           exchange_refuse(x, REASON_RATE_LIMITED, "too many connections carried no request");
}

static bool has_body(const struct exchange *x)
{
    const struct upload *upload = &x->upload;
    return upload->has_ended ? buf_len(&upload->waiting) > 0 || upload->trailers.count > 0
                             : x->request->body_length != 0;
}

static bool policy_allows(struct exchange *x)
{
    const struct policy *policy = x->session->policy;
    struct policy_request request = {
        .method = x->request->method,
        .url = &x->url,
        .fields = &x->request->fields,
        .has_body = has_body(x),
        .is_websocket = x->is_websocket,
    };
    x->verdict =
        x->is_connect ? policy_judge_connect(policy, &x->url) : policy_judge(policy, &request);
    if (x->verdict.allowed)
        return true;
    const char *nearest = x->verdict.nearest;
    return exchange_refuse(x, x->verdict.reason,
                           nearest != NULL
                               ? arena_printf(x->request->arena, "the nearest rule is %s", nearest)
                               : NULL);
}

static bool gate_is_open(struct exchange *x)
{
    if (x->gate->is_draining)
        return exchange_refuse(x, REASON_PROXY_SUSPENDED, "postern is shutting down");
    return audit_is_available(x->gate->audit) || exchange_refuse(x, REASON_AUDIT_UNAVAILABLE, NULL);
}

static bool may_be_recorded(struct exchange *x)
{
    return !audit_account_is_exhausted(x->session->account) ||
           exchange_refuse(x, REASON_BUDGET_SPENT, "limits.audit");
}

/* The Host that the origin gets. A client that spelled out the default port may have signed it. */
static struct span authority_of(const struct exchange *x)
{
    struct buf text = {0};
    url_append_authority(&text, &x->url);
    size_t usual = buf_len(&text);
    const struct http_field *host = http_fields_find(&x->request->fields, SPAN("Host"));
    if (host != NULL && host->value.len > usual && x->url.port == scheme_port(x->url.scheme))
        buf_printf(&text, ":%u", x->url.port);
    bool was_spelled_out = host != NULL && span_equal(host->value, buf_peek(&text));
    struct span authority = was_spelled_out
                                ? host->value
                                : arena_copy(x->request->arena, span_take(buf_peek(&text), usual));
    buf_free(&text);
    return authority;
}

static void rewrite(struct exchange *x)
{
    struct arena *arena = x->request->arena;
    x->edit = headers_for_origin(x->session->policy, x->verdict.rule, &x->request->fields,
                                 authority_of(x), arena);
    if (x->is_websocket)
        conversation_prepare(x);
    x->outbound = (struct http_head){
        .version = HTTP_1_1,
        .method = x->request->method,
        .target = arena_extend(arena, arena_copy(arena, x->url.path), x->url.query),
        .fields = x->edit.passed,
        .body_length = x->request->body_length,
    };
}

/* Refuses early what is sure not to fit. The budgets are spent, exactly, as the bytes pass. */
static bool fits_budgets(struct exchange *x)
{
    struct session *session = x->session;
    const struct policy_limits *limits = &session->policy->limits;
    int64_t in_hand = (int64_t)buf_len(&x->upload.waiting);
    int64_t body = has_body(x) ? MAX(MAX(x->request->body_length, in_hand), 1) : 0;
    int64_t head = x->is_connect ? 1 : http_head_size(&x->outbound);
    if (budget_left(&session->upload, limits->upload) < head + body)
        return exchange_refuse(x, REASON_BUDGET_SPENT, "limits.upload");
    if (budget_left(&session->download, limits->download) == 0)
        return exchange_refuse(x, REASON_BUDGET_SPENT, "limits.download");
    bool stores_body = body > 0 && exchange_bodies(x) == AUDIT_BODIES_FULL;
    if (stores_body && audit_account_left(session->account) < body)
        return exchange_refuse(x, REASON_BUDGET_SPENT, "limits.audit");
    return true;
}

static bool gets_turn(struct exchange *x)
{
    if (session_take_turn(x->session, x->verdict.rule, &x->delay))
        return true;
    exchange_refuse(x, REASON_RATE_LIMITED, NULL);
    x->ending.retry_after = x->delay;
    return false;
}

static bool passes_checks(struct exchange *x)
{
    if (!is_readable(x) || !has_session(x) || !has_seat(x) || !pays_for_connects(x) ||
        !policy_allows(x) || !gate_is_open(x) || !may_be_recorded(x))
        return false;
    if (x->is_connect && exchange_mode(x) == MODE_INSPECT)
        return true; /* nothing leaves for it, and each request inside comes through here */
    if (!x->is_connect)
        rewrite(x);
    return fits_budgets(x) && gets_turn(x);
}

bool is_refused_inside(const struct exchange *x)
{
    if (!x->is_connect || x->request->version == HTTP_OVER_SOCKS || x->session == NULL ||
        !x->session->policy->refuse_inside)
        return false;
    int status = reason_info(x->ending.reason)->status;
    bool would_be_refused_inside = status == 403 || x->ending.reason == REASON_AUDIT_UNAVAILABLE;
    /* A client of an unread tunnel does not trust our certificate, and would learn nothing. */
    return would_be_refused_inside && exchange_mode(x) == MODE_INSPECT &&
           (x->url.port == 443 || x->url.port == 80) && x->caller->seat.session == x->session;
}

bool admit(struct exchange *x)
{
    /* An abort is set aside, so that it cannot pass for the verdict. */
    struct ending abort = {0};
    if (x->ending.reason == REASON_NONE) {
        abort = x->ending;
        x->ending = (struct ending){0};
    }
    if (passes_checks(x)) {
        x->ending = abort;
        return true;
    }
    bool spends_nothing = reason_info(x->ending.reason)->status == 429 || is_refused_inside(x);
    if (x->session != NULL && !spends_nothing)
        session_count_against_rate(x->session);
    return false;
}
