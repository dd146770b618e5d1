/* account.h: a session's budget, and its lane on each port.
 *
 * A lane counts what a session has waiting for the disk. Since each lane is bounded, a session that
 * floods the log is paused while the others are not. A lane belongs to its port's thread. */
#ifndef POSTERN_AUDIT_ACCOUNT_H
#define POSTERN_AUDIT_ACCOUNT_H

#include "lib/table.h"
#include "proxy/audit/trail.h"

#define LANE_BACKLOG_MAX (2 * MIB)

/* In these three, a NULL account has no name and no limit. */

/* `session` and `session_id`, as JSON with no braces. */
struct span account_fields(const struct audit_account *account);
/* Spends `amount` even if that overdraws the budget. */
void account_charge(struct audit_account *account, int64_t amount);
/* Spends as much as is left of `most`, but nothing if that is below `least`. Returns how much. */
int64_t account_take(struct audit_account *account, int64_t least, int64_t most);

struct lane {
    struct audit_account *account; /* NULL for clients with no session */
    struct table *lanes;           /* the port's, by account */
    size_t users;
    int64_t backlog;
    struct list waiting; /* of struct lane_waiter */
};

struct lane_waiter {
    struct list link;
    struct task *wake;
};

/* Finds or makes the account's lane. The lane keeps the account alive. */
struct lane *lane_join(struct table *lanes, struct audit_account *account);
void lane_leave(struct lane *lane);

static inline bool lane_is_full(const struct lane *lane)
{
    return lane->backlog >= LANE_BACKLOG_MAX;
}

/* Takes `size` off the backlog. Once there is room, wakes those who wait, on `loop`. */
void lane_relieve(struct lane *lane, int64_t size, struct loop *loop);

#endif
