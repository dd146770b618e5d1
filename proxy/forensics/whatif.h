/* whatif.h: what other rules would have made of a recorded request. Limits, budgets, grants and
 * payload checks depend on more than the request's head, and are not judged. */
#ifndef POSTERN_FORENSICS_WHATIF_H
#define POSTERN_FORENSICS_WHATIF_H

#include "proxy/forensics/item.h"
#include "proxy/policy/policy.h"

struct ruling {
    /* "allow", "deny" or "ask"; or "inspect" for a connection that passed unread and would now be
     * read, so that what becomes of it cannot be told. */
    const char *decision;
    const char *reason, *rule; /* either may be NULL */
};

/* What the rules made of it at the time, or NULL if it never came before them. */
const char *whatif_was(const struct item *item);
/* False if the item has no URL to judge. */
MUST_USE bool whatif_rule(const struct policy *policy, const struct item *item,
                          struct ruling *ruling);

#endif
