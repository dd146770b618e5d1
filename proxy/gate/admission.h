/* admission.h: the one place where a request is judged, at first and after each change. */
#ifndef POSTERN_GATE_ADMISSION_H
#define POSTERN_GATE_ADMISSION_H

#include "proxy/gate/exchange.h"

/* False if it is denied. One that needs an approval counts as allowed, and has an approval pending.
 */
bool admission_check(struct exchange *x);
/* Judges an allowed one again if anything has changed since, and ends it if it is now refused. */
void admission_recheck(struct exchange *x);
/* Ends the wait for an approval. False, and the request is refused, unless a yes lets it go on. */
bool admission_take_answer(struct exchange *x);

#endif
