/* desk.h: http://postern.internal/, where a sandbox learns what it may use and why it was refused,
 * and asks for more. It is shown nothing of tripwires, deny rules, addresses or other sessions. */
#ifndef POSTERN_GATE_DESK_H
#define POSTERN_GATE_DESK_H

#include "proxy/gate/exchange.h"

/* Stands in for the origin. */
struct channel *desk_channel_new(struct exchange *x);

#endif
