/* Start at run_checks(), which lists the checks in order. Each returns true, or refuses the
 * exchange and returns false. Checks on the body only begin here; inspection.c finishes them. */
#include "proxy/gate/admission.h"

#include "proxy/config/rules.h"
#include "proxy/gate/approval.h"
#include "proxy/gate/budget.h"
#include "proxy/gate/credential.h"
#include "proxy/gate/inspection.h"
#include "proxy/gate/leak.h"
#include "proxy/gate/leak_body.h"
#include "proxy/gate/model_meter.h"
#include "proxy/gate/model_route.h"
#include "proxy/gate/records.h"
#include "proxy/gate/refusal_limit.h"
#include "proxy/gate/rewrite.h"
#include "proxy/gate/signing.h"
#include "proxy/gate/target.h"

static bool read_target(struct exchange *x)
{
    /* A client that left after a good head has no reason set: it is judged, then aborted. */
    return locate_target(x) && x->ending.reason == REASON_NONE;
}

/* The session was found before any wait for the log, or when the tunnel was opened. */
static bool check_session(struct exchange *x)
{
    if (x->session == NULL && shared_state_is_stale(&x->gate->session_index->shared_state))
        return exchange_refuse(x, REASON_STORE_UNAVAILABLE, NULL);
    if (x->session == NULL)
        return exchange_refuse(x, REASON_NO_SESSION, NULL);
    if (x->admission.proven_at == x->admission.judged_at || session_has_ended(x->session) ||
        session_index_admits(x->gate->session_index, x->session, &x->admission.proof))
        return true;
    return exchange_refuse(x, REASON_SESSION_REVOKED, "its token or its sources have changed");
}

static bool take_connection_slot(struct exchange *x)
{
    struct connection_limits *connection_limits = x->gate->connection_limits;
    x->admission.has_slot =
        connection_limits_assign(connection_limits, &x->client_connection->slot, x->session) &&
        connection_limits_begin_exchange(connection_limits, &x->client_connection->slot);
    if (x->admission.has_slot)
        channel_set_uncounted(x->client, false);
    return x->admission.has_slot || exchange_refuse(x, REASON_TOO_MANY_CONNECTIONS, NULL);
}

/* An inspected CONNECT counts against the rate only if it closes without a request, and then it is
 * too late to refuse it. So new ones are refused while many close so with the rate used up. */
static bool check_connect_rate(struct exchange *x)
{
    return !x->is_connect ||
           meter_count(&x->session->unpaid_connects, x->began) <= REFUSALS_PER_SECOND ||
           exchange_refuse(x, REASON_RATE_LIMITED, "too many connections carried no request");
}

static bool check_session_state(struct exchange *x)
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

/* A request that an `ask` rule matches counts as allowed here, and waits for the answer later. */
static struct verdict judge(const struct exchange *x, const struct permissions *permissions,
                            struct grant **grant)
{
    struct policy_request request = request_of(x);
    *grant = NULL;
    struct verdict verdict =
        x->is_for_internal_api
            ? policy_judge_internal_api(permissions->policy, x->url.port)
            : permissions_judge(permissions, &request, x->admission.used_grant, grant);
    verdict.allowed |= verdict.asks;
    return verdict;
}

static bool check_policy(struct exchange *x)
{
    x->has_body = has_body(x);
    x->is_for_internal_api = is_internal_api(&x->url.host);
    x->verdict = judge(x, x->permissions, &x->admission.grant);
    if (x->verdict.allowed)
        return true;
    const char *nearest = x->verdict.nearest;
    return exchange_refuse(x, x->verdict.reason,
                           nearest != NULL
                               ? arena_printf(x->request->arena, "the nearest rule is %s", nearest)
                               : NULL);
}

static bool check_gateway_is_serving(struct exchange *x)
{
    if (x->gate->is_draining)
        return exchange_refuse(x, REASON_PROXY_SUSPENDED, "postern is shutting down");
    return require_log(x);
}

static bool check_audit_budget(struct exchange *x)
{
    return require_log_space(x, 0);
}

/* Refuses early what is sure not to fit. The budgets are spent, exactly, as the bytes pass. */
static bool check_budgets(struct exchange *x)
{
    int64_t in_hand = (int64_t)buf_len(&x->upload.waiting);
    int64_t body = x->has_body ? MAX(MAX(x->request->body_length, in_hand), 1) : 0;
    int64_t head = x->is_connect ? 1 : http_head_size(&x->rewrite.head);
    if (budget_remaining(x, BUDGET_UPLOAD) < head + body)
        return exchange_refuse(x, REASON_BUDGET_SPENT, "limits.upload");
    if (budget_remaining(x, BUDGET_DOWNLOAD) == 0)
        return exchange_refuse(x, REASON_BUDGET_SPENT, "limits.download");
    bool stores_body = body > 0 && exchange_bodies(x) == AUDIT_BODIES_FULL;
    return !stores_body || require_log_space(x, body);
}

static struct bucket *bucket_of_rule(const struct exchange *x)
{
    const struct rule *rule = x->verdict.rule;
    if (rule == NULL || rule->rate.count >= UNLIMITED)
        return NULL;
    return x->admission.grant != NULL ? &x->admission.grant->rate
                                      : &x->permissions->rule_rates[rule->rate_slot];
}

static bool take_rate_token(struct exchange *x)
{
    struct bucket *bucket = bucket_of_rule(x);
    x->admission.has_rate_token = session_take_rate_token(
        x->session, x->permissions->policy, bucket, bucket != NULL ? &x->verdict.rule->rate : NULL,
        &x->admission.delay);
    if (x->admission.has_rate_token)
        return true;
    exchange_refuse(x, REASON_RATE_LIMITED, NULL);
    x->ending.retry_after = x->admission.delay;
    return false;
}

/* Until the request is about to leave, it may go on owing a use that it must wait for. */
static bool try_to_use_grant(struct exchange *x, struct grant *grant)
{
    enum budget_answer answer = spend_use(x, grant);
    if (answer == BUDGET_SPENT || (answer == BUDGET_WAIT && x->stage > STAGE_AWAIT_RECORD))
        return false;
    x->admission.owes_use = answer == BUDGET_WAIT;
    grant_release(x->admission.used_grant);
    x->admission.used_grant = grant_hold(grant);
    return true;
}

static bool consume_grant(struct exchange *x, struct grant *grant)
{
    return try_to_use_grant(x, grant) ||
           exchange_refuse(x, REASON_HOST_NOT_ALLOWED, "its grant has just been used up");
}

/* A host's tripwires fire even if the request is refused. Inside a tunnel the CONNECT has raised
 * their alerts already, so only those that stop the session fire again, in case of a resume. */
static void fire_tripwires(struct exchange *x)
{
    if (x->has_url && x->session != NULL)
        tripwires_see_host(&EXCHANGE_ALERT_CONTEXT(x), &x->url.host,
                           x->client_connection->tunnel.session != NULL ? ALARM_SUSPEND
                                                                        : ALARM_ALERT);
}

static bool run_checks(struct exchange *x)
{
    bool is_good = read_target(x);
    fire_tripwires(x);
    if (!is_good || !check_session(x) || !take_connection_slot(x) || !check_connect_rate(x) ||
        !check_session_state(x) || !check_policy(x) || !check_gateway_is_serving(x) ||
        !check_audit_budget(x))
        return false;
    if (exchange_is_inspected_connect(x))
        return true; /* nothing leaves for it, and each request inside comes through here */
    if (!x->is_connect)
        rewrite_request(x);
    if (!check_budgets(x) || !model_route_check(x) || !model_meter_begin(x) ||
        !request_credential(x) || !take_rate_token(x) || !leak_check_head(x) ||
        !leak_body_begin(x) || !inspection_begin(x) || !signing_begin(x))
        return false;
    /* Last, so that a request that is refused anyway uses up no grant and troubles no operator. */
    if (x->admission.grant != NULL)
        return consume_grant(x, x->admission.grant);
    return !x->verdict.asks ||
           (ask_for_approval(x) && (!has_answer(x) || admission_take_answer(x)));
}

bool admission_check(struct exchange *x)
{
    /* A client may have left already. The first cause of an ending stands, so that one is set aside
     * while the checks run, or it would hide the reason for a denial. */
    struct ending early_end = {0};
    if (x->ending.reason == REASON_NONE) {
        early_end = x->ending;
        x->ending = (struct ending){0};
    }
    x->admission.judged_at = x->gate->session_index->shared_state.generation;
    if (x->session != NULL) {
        x->permissions = session_permissions(x->session);
        x->latest_permissions = x->permissions;
    }
    gather_secrets(x);
    if (run_checks(x)) {
        x->ending = early_end;
        return true;
    }
    /* A denial counts against the rate, but once only, and not if a limit was its cause. */
    bool spends_nothing = reason_info(x->ending.reason)->status == 429 || is_refused_inside(x);
    if (x->session != NULL && !spends_nothing && !x->admission.has_rate_token)
        session_count_against_rate(x->session, x->permissions->policy);
    return false;
}

/* Judging a live exchange again, after its session or policy has changed */

/* Whether the policy alone would now refuse it, or ask an operator who was not asked before. */
static bool needs_grant(const struct exchange *x)
{
    struct policy_request request = request_of(x);
    struct verdict verdict = permissions_judge_without_grants(x->latest_permissions, &request);
    return verdict.asks ? !x->verdict.asks : !verdict.allowed;
}

/* From now on the request depends on the rule that has come to allow it, and not on an answer. */
static bool stop_asking(struct exchange *x, struct grant *grant)
{
    if (grant != NULL && grant != x->admission.used_grant && !try_to_use_grant(x, grant))
        return false;
    x->verdict.asks = false;
    return true;
}

/* A request that waits for an operator goes on if `rule` has come to allow it. It was edited and
 * recorded under its ask rule, so if either rule changes or inspects requests, it goes on only with
 * the operator's yes. */
static void drop_approval(struct exchange *x, const struct rule *rule, struct grant *grant)
{
    if (has_answer(x) || !rule_leaves_requests_alone(x->verdict.rule) ||
        !rule_leaves_requests_alone(rule) || !stop_asking(x, grant))
        return;
    approvals_withdraw(&x->session->approvals, x->approval.pending);
    x->approval.pending = NULL;
    exchange_wake(x);
}

/* A grant that comes later, as with a yes for the whole host, withdraws nothing of the policy's. */
static const struct rule *giver_of_credential(const struct exchange *x, struct verdict verdict)
{
    if (x->admission.grant == NULL && exchange_credential(x) != NULL) {
        struct policy_request request = request_of(x);
        verdict = permissions_judge_without_grants(x->latest_permissions, &request);
    }
    return verdict.allowed || verdict.asks ? verdict.rule : NULL;
}

/* Whether the exchange is checked and recorded no less than a new one would be under `rule`. */
static bool meets_terms_of(const struct exchange *x, const struct rule *rule,
                           const struct grant *grant)
{
    return rule_checks_cover(x->verdict.rule, rule) &&
           exchange_bodies(x) <= bodies_under(x->latest_permissions->policy, rule, grant);
}

/* A grant that comes later takes nothing from what the policy allows by itself. */
static bool terms_still_do(const struct exchange *x, const struct rule *rule,
                           const struct grant *grant)
{
    if (meets_terms_of(x, rule, grant))
        return true;
    struct policy_request request = request_of(x);
    struct verdict own = permissions_judge_without_grants(x->latest_permissions, &request);
    return (own.allowed || (own.asks && x->verdict.asks)) && meets_terms_of(x, own.rule, NULL);
}

/* An exchange keeps its first rule's checks, `bodies` and credential. A client can keep a WebSocket
 * or a body open at will, so one that can still send must not outlast them. */
static bool recheck_terms(struct exchange *x, const struct rule *rule, const struct grant *grant)
{
    if (x->is_connect || (x->upload.end_is_sent && !x->is_websocket))
        return true;
    if (!terms_still_do(x, rule, grant))
        return exchange_refuse(x, REASON_PAYLOAD_BLOCKED,
                               "how it is checked or recorded has changed; send it again");
    return x->stage < STAGE_RELAY || !credential_is_withdrawn(x) ||
           exchange_refuse(x, REASON_CREDENTIAL_UNAVAILABLE, "its credential has been withdrawn");
}

static bool recheck_verdict(struct exchange *x, bool has_new_yes)
{
    struct grant *grant = NULL;
    struct verdict verdict = judge(x, x->latest_permissions, &grant);
    if (!verdict.allowed)
        return exchange_refuse(x, verdict.reason, NULL);
    if (verdict.asks && !x->verdict.asks)
        return exchange_refuse(x, REASON_APPROVAL_PENDING,
                               "it now needs an approval; send it again");
    enum rule_mode mode = verdict.rule != NULL ? verdict.rule->mode : MODE_INSPECT;
    if (x->is_connect && mode < exchange_mode(x))
        return exchange_refuse(x, REASON_PROTOCOL_NOT_ALLOWED, "the rule's mode has changed");
    if (!egress_may_go_on(x->gate->egress, &x->outbound.call, verdict.rule))
        return exchange_refuse(x, REASON_ADDRESS_NOT_ALLOWED, NULL);
    x->admission.latest_rule = verdict.rule;
    x->credential.latest_giver = giver_of_credential(x, verdict);
    if (!recheck_terms(x, verdict.rule, grant))
        return false;
    if (has_new_yes && !verdict.asks)
        stop_asking(x, grant);
    else if (x->approval.pending != NULL && !verdict.asks)
        drop_approval(x, verdict.rule, grant);
    bool has_new_grant = grant != NULL && grant != x->admission.used_grant && needs_grant(x);
    return !has_new_grant || consume_grant(x, grant);
}

static bool renew_permissions(struct exchange *x, bool has_new_yes)
{
    struct permissions *permissions = session_permissions(x->session);
    struct permissions *old = x->latest_permissions;
    if (permissions == old) {
        permissions_release(permissions);
        return !has_new_yes || recheck_verdict(x, true);
    }
    x->latest_permissions = permissions;
    x->credential.latest_giver = NULL;
    gather_secrets(x);
    struct alert_context alert_context = EXCHANGE_ALERT_CONTEXT(x);
    alert_context.permissions = permissions;
    tripwires_see_host(&alert_context, &x->url.host, ALARM_SUSPEND);
    bool stands = check_session_state(x) && recheck_verdict(x, has_new_yes) && model_route_check(x);
    if (old != x->permissions)
        permissions_release(old);
    return stands;
}

void admission_recheck(struct exchange *x)
{
    uint64_t generation = x->gate->session_index->shared_state.generation;
    if (generation == x->admission.judged_at || x->ending.is_set)
        return;
    x->admission.judged_at = generation;
    if (check_session_state(x) && check_session(x) && renew_permissions(x, false))
        return;
    if (x->stage >= STAGE_RELAY)
        x->ending.outcome = OUTCOME_CUT;
    x->client_is_cut = x->status != 0;
    x->client_is_lost |= x->client_is_cut;
}

/* A yes for a whole host is a grant and then an answer, and the request must end with that grant.
 * Permissions that are read after the answer have it, whether or not its news has come. */
bool admission_take_answer(struct exchange *x)
{
    return take_answer(x) && renew_permissions(x, true);
}
