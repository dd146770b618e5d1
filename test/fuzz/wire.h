/* wire.h: a stream in memory, whose peer is the fuzz target. */
#ifndef POSTERN_TEST_FUZZ_WIRE_H
#define POSTERN_TEST_FUZZ_WIRE_H

#include "lib/stream.h"
#include "test/fuzz/rig.h"

struct wire {
    struct stream *stream; /* NULL once its owner has closed it */
    struct buf *sent;      /* all that the owner wrote */
    size_t backlog;
    bool is_stalled; /* the peer reads nothing, so what is written makes a backlog */
};

struct wire *wire_new(void);
/* Each lets the owner do all that follows from it. */
void wire_deliver(struct wire *wire, struct span bytes);
void wire_stall(struct wire *wire, bool is_stalled);
void wire_hang_up(struct wire *wire, enum stream_end how);
void wire_settle(void);

#endif
