/* recovery.h: taking up a log where the last run left it, from its last file alone. */
#ifndef POSTERN_AUDIT_RECOVERY_H
#define POSTERN_AUDIT_RECOVERY_H

#include "proxy/audit/chain.h"

struct recovery;

/* Points `chain` at the end of the log and cuts off a torn line. It needs no room on the disk. */
struct recovery *recovery_begin(struct chain *chain, struct error *error);
/* Unless the last run stopped cleanly: keeps the bodies that were in flight, closes each open
 * request as `cut`, and writes `recovery`. It waits for a failing disk. */
void recovery_finish(struct recovery *recovery, struct chain *chain);
void recovery_free(struct recovery *recovery);

#endif
