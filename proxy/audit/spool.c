#include "proxy/audit/spool.h"

#include <stdio.h>
#include <stdlib.h>

/* A response is sent to the store in pieces of this size, or what there is at the port's tick. */
#define PIECE_SIZE (256 * KIB)
/* A body that comes in smaller pieces than this is slow, and is not worth a large buffer. */
#define BULK_SIZE (8 * KIB)
/* A response with no more than this to write is bounded by itself, and leaves the lane to others.
 * So events keep flowing while the session's uploads wait for the disk. */
#define TRICKLE_MAX (16 * KIB)

struct spool {
    struct store_file file;
    struct audit_port *port;
    struct lane *lane;
    struct task *progress; /* NULL once discarded */
    struct task send;

    struct buf gathered;
    int64_t counted; /* how much of that is in the lane's backlog: all, or none of a trickle */
    enum store_step next_step;
    struct sha256 hash;
    bool was_sent;
    bool is_away;
    int64_t away_size;

    /* As of the latest step that came back. */
    int64_t written;
    bool is_sealed, is_lost;
};

static void spool_free(struct spool *spool)
{
    task_cancel(&spool->send);
    lane_leave(spool->lane);
    free(spool);
}

static void send_step(struct task *task)
{
    struct spool *spool = CONTAINER_OF(task, struct spool, send);
    spool->file.step = spool->next_step;
    spool->file.hash = spool->hash;
    spool->file.bytes = spool->gathered;
    spool->gathered = (struct buf){0};
    spool->away_size = spool->counted;
    spool->counted = 0;
    spool->was_sent = spool->is_away = true;
    port_send_to_store(spool->port, &spool->file);
}

static void schedule(struct spool *spool)
{
    size_t size = buf_len(&spool->gathered);
    if (spool->is_away || (spool->next_step == STORE_APPEND && size == 0) ||
        (spool->next_step == STORE_SEAL && spool->is_sealed))
        return;
    bool is_wanted =
        spool->file.is_awaited || size >= PIECE_SIZE || !list_is_empty(&spool->lane->waiting);
    /* Nobody waits for a removal, and a thousand of them would slow the kill switch. */
    if (spool->next_step == STORE_SEAL || (spool->counted > 0 && is_wanted))
        port_run_now(spool->port, &spool->send);
    else if (spool->next_step == STORE_REMOVE || spool->counted > 0)
        port_run_later(spool->port, &spool->send);
    else
        port_run_at_leisure(spool->port, &spool->send);
}

static void on_step_done(struct task *task)
{
    struct spool *spool = CONTAINER_OF(task, struct spool, file.job.done);
    struct store_file *file = &spool->file;
    job_is_back(&file->job);
    spool->is_away = false;
    port_recycle_buffer(spool->port, &file->bytes);
    lane_relieve(spool->lane, spool->away_size, spool->port->loop);
    if (file->step == STORE_REMOVE) {
        spool_free(spool);
        return;
    }
    spool->written = file->size;
    spool->is_lost = file->is_lost;
    spool->is_sealed = file->step == STORE_SEAL;
    if (spool->progress != NULL && (file->is_awaited || spool->is_sealed))
        port_run_now(spool->port, spool->progress);
    schedule(spool);
}

struct spool *spool_new(struct spool_owner *owner, enum side side)
{
    struct spool *spool = mem_alloc(sizeof *spool);
    *spool = (struct spool){
        .file = {.job.done.run = on_step_done, .is_awaited = side == SIDE_REQUEST},
        .port = owner->port,
        .lane = lane_join(&owner->port->lanes, owner->lane->account),
        .progress = &owner->progress,
        .send.run = send_step,
    };
    snprintf(spool->file.name, sizeof spool->file.name, "%s.%s", owner->id, side_name(side));
    return spool;
}

void spool_discard(struct spool *spool)
{
    lane_relieve(spool->lane, spool->counted, spool->port->loop);
    spool->counted = 0;
    port_recycle_buffer(spool->port, &spool->gathered);
    spool->progress = NULL;
    spool->next_step = STORE_REMOVE;
    if (spool->was_sent)
        schedule(spool);
    else
        spool_free(spool);
}

void spool_append(struct spool *spool, struct span bytes)
{
    if (spool->gathered.data == NULL && bytes.len >= BULK_SIZE)
        spool->gathered = port_take_buffer(spool->port);
    buf_append(&spool->gathered, bytes);
    int64_t size = (int64_t)buf_len(&spool->gathered);
    if (spool->file.is_awaited || size > TRICKLE_MAX) {
        if (spool->counted == 0)
            task_cancel(&spool->send); /* it is no longer at leisure */
        spool->lane->backlog += size - spool->counted;
        spool->counted = size;
    }
    schedule(spool);
}

bool spool_loads_lane(const struct spool *spool)
{
    return spool->counted > 0 || (spool->is_away && spool->away_size > 0);
}

void spool_seal(struct spool *spool, const struct sha256 *hash)
{
    spool->hash = *hash;
    spool->next_step = STORE_SEAL;
    schedule(spool);
}

int64_t spool_written(const struct spool *spool)
{
    return spool->written;
}

bool spool_is_sealed(const struct spool *spool)
{
    return spool->is_sealed;
}

bool spool_is_lost(const struct spool *spool)
{
    return spool->is_lost;
}

const char *spool_blob(const struct spool *spool)
{
    return spool->file.blob.text;
}
