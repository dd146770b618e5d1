#include "proxy/gate/budget.h"

#include "proxy/gate/budget_alerts.h"

static struct quota quota_for(const struct exchange *x, enum budget_kind kind)
{
    return quota_of(x->session, x->latest_permissions->policy, kind);
}

/* What passes between a sandbox and postern itself costs only its records. */
static bool is_free(const struct exchange *x, enum budget_kind kind)
{
    return x->is_for_internal_api && kind != BUDGET_AUDIT;
}

static enum budget_answer reserve(struct exchange *x, const struct quota *quota, int64_t amount)
{
    enum budget_answer answer = spender_reserve(&x->spender, quota, amount);
    if (answer == BUDGET_WAIT && spender_has_timed_out(&x->spender, quota->kind))
        exchange_refuse(x, REASON_STORE_UNAVAILABLE, "no share of the budget could be had");
    return answer;
}

enum budget_answer budget_reserve(struct exchange *x, enum budget_kind kind, int64_t amount)
{
    struct quota quota = quota_for(x, kind);
    return amount == 0 || is_free(x, kind) ? BUDGET_GRANTED : reserve(x, &quota, amount);
}

int64_t budget_remaining(const struct exchange *x, enum budget_kind kind)
{
    struct quota quota = quota_for(x, kind);
    return is_free(x, kind) ? UNLIMITED : spender_left(&x->spender, &quota);
}

static int64_t spend(struct exchange *x, enum budget_kind kind, int64_t least, int64_t most)
{
    if (is_free(x, kind))
        return most;
    struct quota quota = quota_for(x, kind);
    int64_t taken = spender_spend(&x->spender, &quota, least, most);
    alert_on_budget(x->gate->audit, x->session, x->latest_permissions->policy, kind);
    alert_on_audit_budget(x->gate->audit, x->session); /* what passes is recorded too */
    return taken;
}

enum budget_answer spend_use(struct exchange *x, struct grant *grant)
{
    struct quota quota = quota_of_grant(x->session, grant);
    if (reserve(x, &quota, 1) == BUDGET_WAIT)
        return BUDGET_WAIT;
    return spender_spend(&x->spender, &quota, 1, 1) == 1 ? BUDGET_GRANTED : BUDGET_SPENT;
}

/* The request's record may have overdrawn what was set aside of the audit budget. */
bool settle_budgets(struct exchange *x)
{
    enum budget_answer use =
        x->admission.owes_use ? spend_use(x, x->admission.used_grant) : BUDGET_GRANTED;
    if (use == BUDGET_SPENT)
        return exchange_refuse(x, REASON_HOST_NOT_ALLOWED, "its grant has just been used up");
    x->admission.owes_use = use == BUDGET_WAIT;
    return !x->admission.owes_use && budget_reserve(x, BUDGET_AUDIT, 1) != BUDGET_WAIT;
}

bool spend_upload(struct exchange *x, int64_t size)
{
    if (spend(x, BUDGET_UPLOAD, size, size) < size)
        return exchange_refuse(x, REASON_BUDGET_SPENT, "limits.upload");
    x->outbound.sent += size;
    return true;
}

bool spend_download(struct exchange *x, int64_t size, int64_t size_to_follow)
{
    if (budget_remaining(x, BUDGET_DOWNLOAD) - size < size_to_follow ||
        spend(x, BUDGET_DOWNLOAD, size, size) < size)
        return exchange_refuse(x, REASON_BUDGET_SPENT, "limits.download");
    x->download.received += size;
    return true;
}

int64_t spend_download_part(struct exchange *x, int64_t most)
{
    int64_t granted = spend(x, BUDGET_DOWNLOAD, 0, most);
    x->download.received += granted;
    return granted;
}

bool refuse_for_log_space(struct exchange *x)
{
    struct session_quota *audit_quota = x->session->audit_quota;
    return audit_disk_left(x->gate->audit, audit_quota) < session_quota_left(audit_quota)
               ? exchange_refuse(x, REASON_AUDIT_UNAVAILABLE, DISK_SHARE)
               : exchange_refuse(x, REASON_BUDGET_SPENT, AUDIT_BUDGET);
}

bool require_log_space(struct exchange *x, int64_t size)
{
    struct session_quota *audit_quota = x->session->audit_quota;
    if (session_quota_is_exhausted(audit_quota) || session_quota_left(audit_quota) < size)
        return exchange_refuse(x, REASON_BUDGET_SPENT, AUDIT_BUDGET);
    return audit_disk_left(x->gate->audit, audit_quota) > size ||
           exchange_refuse(x, REASON_AUDIT_UNAVAILABLE, DISK_SHARE);
}

bool count_memory(struct exchange *x, int64_t more)
{
    return stock_add(&x->session->shared_state->inspected, &x->session->inspected, more) ||
           more < 0;
}

bool spend_memory(struct exchange *x, int64_t more)
{
    return count_memory(x, more) || exchange_refuse(x, REASON_INSPECTION_BUSY, NULL);
}
