/* The one place where a request is judged. Each check either passes or refuses the exchange. */
#include "proxy/gate/exchange.h"
#include "proxy/gate/inspection.h"
#include "proxy/gate/suppression.h"
#include "proxy/gate/toll.h"

static bool is_readable(struct exchange *x)
{
    /* A client that left after a good head has no reason set: it is judged, then aborted. */
    return locate_target(x) && x->ending.reason == REASON_NONE;
}

/* The session was found before any wait for the log, or when the tunnel was opened. */
static bool has_session(struct exchange *x)
{
    if (x->session == NULL && oversight_is_stale(&x->gate->directory->oversight))
        return exchange_refuse(x, REASON_STORE_UNAVAILABLE, NULL);
    if (x->session == NULL)
        return exchange_refuse(x, REASON_NO_SESSION, NULL);
    if (x->proven_at == x->judged_at || session_has_ended(x->session) ||
        directory_admits(x->gate->directory, x->session, &x->proof))
        return true;
    return exchange_refuse(x, REASON_SESSION_REVOKED, "its token or its sources have changed");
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

static bool session_is_running(struct exchange *x)
{
    enum reason reason = session_stop_reason(x->session);
    return reason == REASON_NONE || exchange_refuse(x, reason, NULL);
}

static bool has_body(const struct exchange *x)
{
    const struct upload *upload = &x->upload;
    return upload->has_ended ? buf_len(&upload->waiting) > 0 || upload->trailers.count > 0
                             : x->request->body_length != 0;
}

static struct verdict judge_desk(const struct exchange *x, const struct policy *policy)
{
    if (!policy->has_desk)
        return (struct verdict){.reason = REASON_HOST_NOT_ALLOWED};
    bool is_web = x->url.port == 80 || x->url.port == 443;
    return (struct verdict){.allowed = is_web,
                            .reason = is_web ? REASON_NONE : REASON_PORT_NOT_ALLOWED};
}

static struct policy_request request_of(const struct exchange *x)
{
    return (struct policy_request){
        .method = x->is_connect ? SPAN("") : x->request->method,
        .url = &x->url,
        .fields = &x->request->fields,
        .has_body = x->has_body,
        .is_websocket = x->is_websocket,
    };
}

/* One that asks an operator counts as allowed from here on, and waits for the answer later. */
static struct verdict judge(const struct exchange *x, const struct terms *terms,
                            struct grant **grant)
{
    struct policy_request request = request_of(x);
    *grant = NULL;
    struct verdict verdict = x->is_for_desk ? judge_desk(x, terms->policy)
                                            : terms_judge(terms, &request, x->used_grant, grant);
    verdict.allowed |= verdict.asks;
    return verdict;
}

static bool policy_allows(struct exchange *x)
{
    x->has_body = has_body(x);
    x->is_for_desk = is_desk(&x->url.host);
    x->verdict = judge(x, x->terms, &x->grant);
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

/* Refuses early what is sure not to fit. The budgets are spent, exactly, as the bytes pass. */
static bool fits_budgets(struct exchange *x)
{
    int64_t in_hand = (int64_t)buf_len(&x->upload.waiting);
    int64_t body = x->has_body ? MAX(MAX(x->request->body_length, in_hand), 1) : 0;
    int64_t head = x->is_connect ? 1 : http_head_size(&x->outbound);
    if (budget_remaining(x, UPLOAD) < head + body)
        return exchange_refuse(x, REASON_BUDGET_SPENT, "limits.upload");
    if (budget_remaining(x, DOWNLOAD) == 0)
        return exchange_refuse(x, REASON_BUDGET_SPENT, "limits.download");
    bool stores_body = body > 0 && exchange_bodies(x) == AUDIT_BODIES_FULL;
    if (stores_body && audit_account_left(x->session->account) < body)
        return exchange_refuse(x, REASON_BUDGET_SPENT, "limits.audit");
    return true;
}

static struct bucket *bucket_of_rule(const struct exchange *x)
{
    const struct rule *rule = x->verdict.rule;
    if (rule == NULL || rule->rate.count >= UNLIMITED)
        return NULL;
    return x->grant != NULL ? &x->grant->rate : &x->terms->rule_rates[rule->rate_slot];
}

static bool gets_turn(struct exchange *x)
{
    struct bucket *bucket = bucket_of_rule(x);
    if (session_take_turn(x->session, x->terms->policy, bucket,
                          bucket != NULL ? &x->verdict.rule->rate : NULL, &x->delay))
        return true;
    exchange_refuse(x, REASON_RATE_LIMITED, NULL);
    x->ending.retry_after = x->delay;
    return false;
}

static bool finds_use(struct exchange *x, struct grant *grant)
{
    if (!(session_is_shared(x->session) ? toll_take_use(x, grant) : grant_take_use(grant)))
        return false;
    if (grant->uses_left < UNLIMITED)
        session_tell(x->session, NEWS_SPENDING);
    grant_release(x->used_grant);
    x->used_grant = grant_hold(grant);
    return true;
}

static bool take_use(struct exchange *x, struct grant *grant)
{
    return finds_use(x, grant) ||
           exchange_refuse(x, REASON_HOST_NOT_ALLOWED, "its grant has just been used up");
}

/* The method, and what else an origin could take the request for: a yes to GET is none to those. */
static struct span method_in_question(const struct exchange *x)
{
    struct span own = x->request->method;
    method_set others =
        methods_of_request(own, &x->request->fields) & ~methods_of_request(own, NULL);
    const char *other = "*";
    for (size_t i = 0; method_names[i] != NULL; i++)
        if (others == UINT64_C(1) << i)
            other = method_names[i];
    return span_of(arena_printf(x->request->arena, "%.*s%s%s%s", SPAN_ARG(own),
                                others != 0 ? "+" : "", others != 0 ? other : "",
                                x->is_websocket ? "+websocket" : ""));
}

static bool puts_question(struct exchange *x)
{
    struct url url = mask_url(x, x->url);
    struct asking asking = {method_in_question(x), &url, .request_id = trail_id(x->trail)};
    x->question = questions_ask(&x->session->questions, &asking);
    if (x->question == NULL)
        return exchange_refuse(x, REASON_APPROVAL_PENDING, "too many others await an answer");
    session_tell(x->session, NEWS_QUESTION);
    memcpy(x->approval, x->question->id, sizeof x->approval);
    return questions_peek(&x->session->questions, x->question) == ANSWER_NONE_YET || hear_answer(x);
}

bool hear_answer(struct exchange *x)
{
    enum answer answer = questions_let_go(&x->session->questions, x->question);
    x->question = NULL;
    return answer == ANSWER_ALLOW ||
           exchange_refuse(x,
                           answer == ANSWER_DENY ? REASON_APPROVAL_DENIED : REASON_APPROVAL_PENDING,
                           arena_printf(x->request->arena, "approval %s", x->approval));
}

static bool passes_checks(struct exchange *x)
{
    bool is_good = is_readable(x);
    /* A tunnel's CONNECT has raised the alerts, but the tunnel may outlast a suspension. */
    if (x->has_url && x->session != NULL)
        tripwires_see_host(&EXCHANGE_SUSPECT(x), &x->url.host,
                           x->caller->tunnel.session != NULL ? ALARM_SUSPEND : ALARM_ALERT);
    if (!is_good || !has_session(x) || !has_seat(x) || !pays_for_connects(x) ||
        !session_is_running(x) || !policy_allows(x) || !gate_is_open(x) || !may_be_recorded(x))
        return false;
    if (x->is_connect && exchange_mode(x) == MODE_INSPECT)
        return true; /* nothing leaves for it, and each request inside comes through here */
    if (!x->is_connect)
        rewrite_request(x);
    if (!fits_budgets(x) || !credential_may_be_had(x) || !gets_turn(x))
        return false;
    x->has_had_turn = true;
    if (!inspection_begin(x))
        return false;
    return x->grant != NULL ? take_use(x, x->grant) : !x->verdict.asks || puts_question(x);
}

bool is_refused_inside(const struct exchange *x)
{
    if (!x->is_connect || x->request->version == HTTP_OVER_SOCKS || x->session == NULL ||
        !x->terms->policy->refuse_inside)
        return false;
    int status = reason_info(x->ending.reason)->status;
    bool would_be_refused_inside = status == 403 || (status == 503 && !x->gate->is_draining);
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
    x->judged_at = x->gate->directory->oversight.generation;
    if (x->session != NULL) {
        x->terms = session_terms(x->session);
        x->latest_terms = x->terms;
    }
    gather_secrets(x);
    if (passes_checks(x)) {
        x->ending = abort;
        return true;
    }
    bool spends_nothing = reason_info(x->ending.reason)->status == 429 || is_refused_inside(x);
    if (x->session != NULL && !spends_nothing && !x->has_had_turn)
        session_count_against_rate(x->session, x->terms->policy);
    return false;
}

/* After a change */

static bool needs_grant(const struct exchange *x)
{
    struct policy_request request = request_of(x);
    struct verdict verdict = terms_judge_without_grants(x->latest_terms, &request);
    return verdict.asks ? !x->verdict.asks : !verdict.allowed;
}

static bool leaves_requests_alone(const struct rule *rule)
{
    if (rule == NULL)
        return true;
    const struct header_rules *headers = &rule->headers;
    return rule->credential == NULL && rule->scan == NULL && rule->json == NULL &&
           rule->mcp == NULL && headers->only.items == NULL &&
           headers->strip.count + headers->keep.count + headers->set.count == 0;
}

/* A held request that `rule` has come to allow goes on, and lasts only as long as that does. It was
 * edited and recorded under its ask rule, so if the two could differ it takes an operator's yes. */
static void end_hold(struct exchange *x, const struct rule *rule, struct grant *grant)
{
    struct questions *questions = &x->session->questions;
    enum answer answer = questions_peek(questions, x->question);
    bool is_alike = leaves_requests_alone(x->verdict.rule) && leaves_requests_alone(rule);
    bool may_go = answer == ANSWER_NONE_YET ? is_alike : answer == ANSWER_ALLOW;
    if (!may_go || (grant != NULL && grant != x->used_grant && !finds_use(x, grant)))
        return;
    questions_withdraw(questions, x->question);
    x->question = NULL;
    x->verdict.asks = false;
    exchange_wake(x);
}

static bool verdict_stands(struct exchange *x)
{
    struct grant *grant = NULL;
    struct verdict verdict = judge(x, x->latest_terms, &grant);
    if (!verdict.allowed)
        return exchange_refuse(x, verdict.reason, NULL);
    if (verdict.asks && !x->verdict.asks)
        return exchange_refuse(x, REASON_APPROVAL_PENDING,
                               "it now needs an approval; send it again");
    enum rule_mode mode = verdict.rule != NULL ? verdict.rule->mode : MODE_INSPECT;
    if (x->is_connect && mode < exchange_mode(x))
        return exchange_refuse(x, REASON_PROTOCOL_NOT_ALLOWED, "the rule's mode has changed");
    if (!egress_may_go_on(x->gate->egress, &x->call, verdict.rule))
        return exchange_refuse(x, REASON_ADDRESS_NOT_ALLOWED, NULL);
    x->latest_rule = verdict.rule;
    if (x->question != NULL && !verdict.asks)
        end_hold(x, verdict.rule, grant);
    bool has_new_grant = grant != NULL && grant != x->used_grant && needs_grant(x);
    return !has_new_grant || take_use(x, grant);
}

static bool renew_terms(struct exchange *x)
{
    struct terms *terms = session_terms(x->session);
    struct terms *old = x->latest_terms;
    if (terms == old) {
        terms_release(terms);
        return true;
    }
    x->latest_terms = terms;
    struct suspect suspect = EXCHANGE_SUSPECT(x);
    suspect.terms = terms;
    tripwires_see_host(&suspect, &x->url.host, ALARM_SUSPEND);
    bool stands = session_is_running(x) && verdict_stands(x);
    if (old != x->terms)
        terms_release(old);
    return stands;
}

void readmit(struct exchange *x)
{
    uint64_t generation = x->gate->directory->oversight.generation;
    if (generation == x->judged_at || x->ending.is_set)
        return;
    x->judged_at = generation;
    if (session_is_running(x) && has_session(x) && renew_terms(x))
        return;
    if (x->stage >= STAGE_RELAY)
        x->ending.outcome = OUTCOME_CUT;
    x->client_is_lost |= x->status != 0;
}
