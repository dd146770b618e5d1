/* budget_alerts.h: tells the operator once that a session's budget is running out, and once that it
 * has. A budget that is reset or raised is reported anew. */
#ifndef POSTERN_GATE_BUDGET_ALERTS_H
#define POSTERN_GATE_BUDGET_ALERTS_H

#include "proxy/session/session.h"

/* The details of refusals for want of room in the log. */
#define AUDIT_BUDGET "limits.audit"
#define DISK_SHARE "the session's share of a disk that is nearly full"

/* For an exchange that has spent of `kind`. */
void alert_on_budget(struct audit_producer *audit, struct session *session,
                     const struct policy *policy, enum budget_kind kind);
/* For all of them. `permissions` and `refused_by`, the detail of an ending, may be NULL. */
void alert_on_budgets(struct audit_producer *audit, struct session *session,
                      const struct permissions *permissions, const char *refused_by);
/* For whatever adds to the log. It needs no policy. */
void alert_on_audit_budget(struct audit_producer *audit, struct session *session);

#endif
