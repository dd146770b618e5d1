/* wire.h: a stream in memory, whose peer is the fuzz target. */
#ifndef POSTERN_TEST_FUZZ_WIRE_H
#define POSTERN_TEST_FUZZ_WIRE_H

#include "lib/stream.h"
#include "test/fuzz/rig.h"

struct wire {
    struct stream *stream; /* NULL once its owner has closed it */
    struct buf *sent;      /* all that the owner wrote */
};

struct wire *wire_new(void);
/* Each lets the owner do all that follows from it. */
void wire_deliver(struct wire *wire, struct span bytes);
void wire_hang_up(struct wire *wire);
void wire_settle(void);

#endif
