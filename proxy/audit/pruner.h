/* pruner.h: the thread that holds an open log to `audit.retain`, and does what `audit prune` asks.
 *
 * Only the process that writes a log can add the `prune` record that accounts for a removal. So a
 * command leaves an order in the state directory, and the pruner takes it away once it is done. The
 * order is the text of a symbolic link, which needs no block of a full disk. */
#ifndef POSTERN_AUDIT_PRUNER_H
#define POSTERN_AUDIT_PRUNER_H

#include "proxy/audit/retention.h"
#include "proxy/audit/writer.h"

/* How long an order waits to be taken up. */
#define PRUNE_ORDER_PATIENCE (30 * SECOND)
#define PRUNE_SESSION_MAX 255

/* A batch that the pruner lends to the writer. */
struct errand {
    struct batch batch;
    struct entry entry;
    struct job_home home;
    bool was_sent;
};

struct pruner {
    struct service service; /* its queue stays empty */
    struct disk *disk;
    struct writer *writer;
    char *state_dir;
    struct errand turning, recording;
    struct error last_failure; /* which is not said again */
};

void pruner_init(struct pruner *pruner, const char *state_dir, struct disk *disk,
                 struct writer *writer);
MUST_USE bool pruner_start(struct pruner *pruner, struct error *error);
/* After its service and the writer's have stopped. */
void pruner_free(struct pruner *pruner);

/* From any process. */
MUST_USE bool prune_order_leave(const char *state_dir, struct retention_goal goal,
                                struct error *error);
/* Waits until it is done. An order that nobody takes up is withdrawn. */
MUST_USE bool prune_order_await(const char *state_dir, struct error *error);
void prune_order_withdraw(const char *state_dir);

#endif
