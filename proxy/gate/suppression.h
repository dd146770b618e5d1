/* suppression.h: keeps a flood of refusals from filling the log or the processor. Refusals are
 * counted for their session or, with none, for the caller's source. */
#ifndef POSTERN_GATE_SUPPRESSION_H
#define POSTERN_GATE_SUPPRESSION_H

#include "proxy/gate/gate.h"

#define REFUSALS_PER_SECOND 50

/* Returns by how many this second's refusals now exceed the limit, or 0. */
int64_t count_refusal(struct session *session, struct source *source);
/* How long to hold the answer to a refusal with that excess, so that its client is read slowly. */
usec refusal_delay(int64_t excess);

/* Whether a refusal that is no excess can have a record of its own. `session` may be NULL. */
bool log_has_room_for(const struct gate *gate, const struct session *session);
/* Counts what gets no record of its own into the next `suppressed` record. `kind` is a reason, or
 * another of the UNRECORDED_KINDS. */
void suppress(struct gate *gate, struct session *session, struct source *source, unsigned kind);
/* Writes the `suppressed` records that this gate has undertaken, without waiting for their time. */
void suppression_flush(struct gate *gate);

#endif
