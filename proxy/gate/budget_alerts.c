#include "proxy/gate/budget_alerts.h"

#include <stdio.h>

#include "lib/json_writer.h"
#include "proxy/session/budget_lease.h"

/* The bits of a budget's `shortages`. */
enum shortage {
    SHORTAGE_LOW = 1,
    SHORTAGE_SPENT = 2,
    SHORTAGE_TOO_SMALL = 4, /* for one exchange, though much of it is left */
};

struct gauge {
    const char *kind, *name;
    atomic_uchar *reported;
    int64_t left, limit;
};

static void report(struct audit_producer *audit, struct session *session, const struct gauge *gauge,
                   enum shortage shortage)
{
    if ((*gauge->reported & shortage) != 0 ||
        (atomic_fetch_or(gauge->reported, shortage) & shortage) != 0)
        return;
    if (shortage == SHORTAGE_SPENT)
        session_tell(session, SESSION_EVENT_SPENT);
    char detail[128];
    snprintf(detail, sizeof detail, "%s %s", gauge->name,
             shortage == SHORTAGE_LOW     ? "is three quarters spent"
             : shortage == SHORTAGE_SPENT ? "is spent"
                                          : "has too little left for a request");
    struct buf *record = audit_event_begin(audit, "alert");
    session_describe(session, record);
    json_write_string(record, "kind", gauge->kind);
    json_write_string(record, "action", "alert");
    json_write_string(record, "level", shortage == SHORTAGE_LOW ? "low" : "spent");
    json_write_string(record, "detail", detail);
    audit_event_end_for(audit, session->audit_quota);
    /* Most operators have no webhook, and must still hear that traffic is about to stop. */
    say("alert: session %s: %s", session->name, detail);
}

/* `refused_by` is the detail of the exchange's ending, or NULL. */
static void check(struct audit_producer *audit, struct session *session, struct gauge gauge,
                  const char *refused_by)
{
    bool has_refused = refused_by != NULL && strcmp(refused_by, gauge.name) == 0;
    if (gauge.left <= gauge.limit / 4) {
        report(audit, session, &gauge, SHORTAGE_LOW);
        if (has_refused || gauge.left == 0)
            report(audit, session, &gauge, SHORTAGE_SPENT);
    } else if (has_refused) {
        report(audit, session, &gauge, SHORTAGE_TOO_SMALL);
    } else if (gauge.left > gauge.limit / 2 && (*gauge.reported & SHORTAGE_LOW) != 0) {
        *gauge.reported = 0;
    }
}

static struct gauge gauge_of(struct session *session, const struct policy *policy,
                             enum budget_kind kind)
{
    struct quota quota = quota_of(session, policy, kind);
    if (kind == BUDGET_AUDIT) /* which applies even where there is no policy at hand */
        quota.limit = session_quota_limit(session->audit_quota);
    return (struct gauge){"budget", quota.setting, &quota.budget->shortages,
                          MAX(quota.limit - quota_used(&quota), 0), quota.limit};
}

/* That the disk is low is reported for all sessions together, by the log. */
static void check_disk(struct audit_producer *audit, struct session *session,
                       const char *refused_by)
{
    struct gauge gauge = {.kind = "disk",
                          .name = DISK_SHARE,
                          .reported = session_quota_disk_shortages(session->audit_quota)};
    if (refused_by != NULL && strcmp(refused_by, DISK_SHARE) == 0)
        report(audit, session, &gauge, SHORTAGE_SPENT);
    else if (*gauge.reported != 0 && !audit_disk_is_low(audit))
        *gauge.reported = 0;
}

void alert_on_budgets(struct audit_producer *audit, struct session *session,
                      const struct permissions *permissions, const char *refused_by)
{
    const struct policy *policy = permissions != NULL ? permissions->policy : NULL;
    for (enum budget_kind kind = 0; kind < SESSION_BUDGETS; kind++)
        if (policy != NULL || kind == BUDGET_AUDIT)
            check(audit, session, gauge_of(session, policy, kind), refused_by);
    check_disk(audit, session, refused_by);
}

void alert_on_budget(struct audit_producer *audit, struct session *session,
                     const struct policy *policy, enum budget_kind kind)
{
    check(audit, session, gauge_of(session, policy, kind), NULL);
}

void alert_on_audit_budget(struct audit_producer *audit, struct session *session)
{
    check(audit, session, gauge_of(session, NULL, BUDGET_AUDIT), NULL);
}
