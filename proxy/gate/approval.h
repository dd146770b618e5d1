/* approval.h: a request that an ask rule holds until an operator answers. */
#ifndef POSTERN_GATE_APPROVAL_H
#define POSTERN_GATE_APPROVAL_H

#include "proxy/gate/exchange.h"

/* Sets `approval.pending`, which may have an answer already. False if the exchange is refused. */
bool ask_for_approval(struct exchange *x);
bool has_answer(const struct exchange *x);
/* Stops waiting. False, and the exchange is refused, unless the answer was yes. */
bool take_answer(struct exchange *x);

#endif
