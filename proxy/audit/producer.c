#include "proxy/audit/producer_impl.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/encoding.h"
#include "lib/json_writer.h"
#include "proxy/audit/session_quota.h"

/* Longer than a tick of the kernel's: a shorter sleep has to reprogram the machine's timer. */
#define LINGER (10 * MILLISECOND)
#define TICK (100 * MILLISECOND)
/* Thousands of event streams would otherwise cost a file's opening for each event. */
#define IDLE_TASKS_PER_TICK 200
/* What the chain adds to a record, roughly. */
#define LINE_OVERHEAD 160
#define SPARE_SIZE_MIN (64 * KIB)
#define SPARE_SIZE_MAX (4 * MIB)

struct producer_batch {
    struct batch batch;
    struct audit_producer *producer;
    struct receipt **receipts; /* one for each entry */
    size_t capacity;
};

/* Memory that is used again */

static void batch_free(struct producer_batch *batch)
{
    if (batch == NULL)
        return;
    buf_free(&batch->batch.text);
    free(batch->batch.entries);
    free(batch->receipts);
    free(batch);
}

static void free_spares(struct audit_producer *producer)
{
    batch_free(producer->spare_batch);
    producer->spare_batch = NULL;
    while (producer->spare_count > 0)
        buf_free(&producer->spare_buffers[--producer->spare_count]);
}

struct buf producer_take_buffer(struct audit_producer *producer)
{
    return producer->spare_count > 0 ? producer->spare_buffers[--producer->spare_count]
                                     : (struct buf){0};
}

void producer_recycle_buffer(struct audit_producer *producer, struct buf *buffer)
{
    if (producer->spare_count < PRODUCER_SPARES_MAX && buffer->cap >= SPARE_SIZE_MIN &&
        buffer->cap <= SPARE_SIZE_MAX) {
        buf_clear(buffer);
        producer->spare_buffers[producer->spare_count++] = *buffer;
        *buffer = (struct buf){0};
    }
    buf_free(buffer);
}

/* When things run */

static void keep_ticking(struct audit_producer *producer)
{
    if (producer->loop != NULL && !timer_is_running(&producer->tick))
        timer_start(&producer->tick, TICK);
}

void producer_run_later(struct audit_producer *producer, struct task *task)
{
    if (!list_is_linked(&task->link))
        list_append(&producer->put_off, &task->link);
    keep_ticking(producer);
}

void producer_run_when_idle(struct audit_producer *producer, struct task *task)
{
    if (!list_is_linked(&task->link))
        list_append(producer->loop != NULL ? &producer->when_idle : &producer->put_off,
                    &task->link);
    keep_ticking(producer);
}

static void run_some_idle_tasks(struct audit_producer *producer)
{
    size_t waiting = 0;
    list_each (link, &producer->when_idle)
        waiting++;
    size_t share = MIN(waiting, MAX(IDLE_TASKS_PER_TICK, waiting / (SECOND / TICK)));
    while (share-- > 0)
        list_append(&producer->put_off, list_shift(&producer->when_idle));
}

void producer_run_now(struct audit_producer *producer, struct task *task)
{
    if (producer->loop == NULL) {
        producer_run_later(producer, task);
        return;
    }
    task_cancel(task);
    loop_defer(producer->loop, task);
}

void producer_hurry(struct audit_producer *producer)
{
    for (struct list *link; (link = list_shift(&producer->put_off)) != NULL;)
        loop_defer(producer->loop, CONTAINER_OF(link, struct task, link));
    loop_defer(producer->loop, &producer->hand_over);
}

static bool is_idle(const struct audit_producer *producer)
{
    return producer->gathering == NULL && list_is_empty(&producer->away) &&
           list_is_empty(&producer->packing) && list_is_empty(&producer->put_off) &&
           list_is_empty(&producer->when_idle);
}

static usec longest_wait(const struct list *jobs)
{
    return list_is_empty(jobs) ? 0
                               : clock_now() - CONTAINER_OF(jobs->next, struct job, away)->since;
}

static bool has_stalled(const struct audit_producer *producer)
{
    usec wait =
        MAX(longest_wait(&producer->away), longest_wait(&producer->packing) - 2 * PACKER_WAIT_MAX);
    return wait >= producer->body_writer->disk->options->timeout;
}

bool audit_is_available(const struct audit_producer *producer)
{
    return !disk_is_failing(producer->body_writer->disk) &&
           !(producer->is_stalled && has_stalled(producer));
}

static void on_tick(struct timer *timer)
{
    struct audit_producer *producer = CONTAINER_OF(timer, struct audit_producer, tick);
    producer->is_stalled = has_stalled(producer);
    if (is_idle(producer)) {
        free_spares(producer);
        return;
    }
    if (!audit_is_available(producer)) {
        list_each (link, &producer->watchers) {
            struct outage_watcher *watcher = CONTAINER_OF(link, struct outage_watcher, link);
            watcher->notice(watcher);
        }
    }
    run_some_idle_tasks(producer);
    producer_hurry(producer);
    keep_ticking(producer);
}

/* Room on the disk */

void audit_producer_set_space(struct audit_producer *producer, struct space *space)
{
    producer->space = space;
}

int64_t audit_disk_left(const struct audit_producer *producer,
                        const struct session_quota *audit_quota)
{
    return session_quota_disk_left(audit_quota, producer->space);
}

bool audit_disk_is_low(const struct audit_producer *producer)
{
    return space_is_low(producer->space);
}

bool audit_disk_is_spent(const struct audit_producer *producer)
{
    return space_is_spent(producer->space);
}

/* Whichever producer next has records to write adds the alert to them. */
static void alert_on_space(struct audit_producer *producer)
{
    struct space *space = producer->space;
    for (enum space_level level; (level = space_take_new_level(space)) != SPACE_PLENTY;) {
        int64_t free = space->free;
        char detail[128];
        snprintf(detail, sizeof detail, "the audit log's disk has %" PRId64 " MiB left; %s",
                 MAX(free, 0) / MIB,
                 level == SPACE_LOW ? "sessions now have shares of it"
                                    : "responses are only hashed, and traffic will stop");
        struct buf *record = audit_event_begin(producer, "alert");
        json_write_string(record, "kind", "disk");
        json_write_string(record, "action", "alert");
        json_write_string(record, "level", level == SPACE_LOW ? "low" : "spent");
        json_write_string(record, "detail", detail);
        audit_event_end(producer);
        say("alert: %s", detail);
    }
}

/* Handing over */

static void send_away(struct audit_producer *producer, struct job *job, struct list *away,
                      struct list *queue)
{
    job->origin = &producer->origin;
    job->since = clock_now();
    list_append(away, &job->away);
    list_append(queue, &job->done.link);
    keep_ticking(producer);
}

/* What a closed producer sends is dropped: the next start closes those requests from their spools.
 */
static void give(struct audit_producer *producer, struct job_thread *job_thread, struct list *jobs)
{
    if (producer->loop != NULL)
        job_thread_give(job_thread, jobs);
    else
        list_splice(&producer->put_off, jobs);
}

static void hand_over(struct task *task)
{
    struct audit_producer *producer = CONTAINER_OF(task, struct audit_producer, hand_over);
    if (producer->gathering != NULL) {
        alert_on_space(producer);
        struct list one;
        list_init(&one);
        send_away(producer, &producer->gathering->batch.job, &producer->away, &one);
        producer->gathering = NULL;
        timer_stop(&producer->linger);
        give(producer, &producer->writer->job_thread, &one);
    }
    give(producer, &producer->body_writer->job_thread, &producer->for_body_writer);
}

static void on_linger(struct timer *timer)
{
    struct audit_producer *producer = CONTAINER_OF(timer, struct audit_producer, linger);
    producer_run_now(producer, &producer->hand_over);
}

void producer_send_to_body_writer(struct audit_producer *producer, struct spool_file *file)
{
    send_away(producer, &file->job, &producer->away, &producer->for_body_writer);
    producer_run_now(producer, &producer->hand_over);
}

bool producer_send_to_packer(struct audit_producer *producer, struct pack_job *job)
{
    if (producer->packer->jobs >= PACKER_JOBS_MAX)
        return false;
    producer->packer->jobs++;
    struct list one;
    list_init(&one);
    send_away(producer, &job->job, &producer->packing, &one);
    give(producer, &producer->packer->job_thread, &one);
    return true;
}

/* Records */

static void on_batch_written(struct task *task)
{
    struct producer_batch *batch = CONTAINER_OF(task, struct producer_batch, batch.job.done);
    struct audit_producer *producer = batch->producer;
    job_is_back(&batch->batch.job);
    for (size_t i = 0; i < batch->batch.count; i++)
        if (batch->receipts[i] != NULL)
            batch->receipts[i]->written(batch->receipts[i]);

    if (producer->spare_batch != NULL || batch->batch.text.cap > SPARE_SIZE_MAX) {
        batch_free(batch);
        return;
    }
    batch->batch.count = 0;
    buf_clear(&batch->batch.text);
    producer->spare_batch = batch;
}

static struct producer_batch *take_batch(struct audit_producer *producer)
{
    struct producer_batch *batch = producer->spare_batch;
    producer->spare_batch = NULL;
    if (batch == NULL) {
        batch = mem_zalloc(1, sizeof *batch);
        batch->batch.job.done.run = on_batch_written;
        batch->producer = producer;
    }
    return batch;
}

static void add_entry(struct producer_batch *batch, struct chain_entry entry,
                      struct receipt *receipt)
{
    size_t count = batch->batch.count++;
    if (count == batch->capacity) {
        batch->capacity = MAX(8, 2 * count);
        batch->batch.entries = mem_resize(batch->batch.entries, batch->capacity, sizeof entry);
        batch->receipts = mem_resize(batch->receipts, batch->capacity, sizeof(struct receipt *));
    }
    batch->batch.entries[count] = entry;
    batch->receipts[count] = receipt;
}

struct span audit_recorded_url(struct audit_producer *producer, const struct url *url)
{
    return redact_url(producer->redactor, url);
}

struct buf *audit_event_begin(struct audit_producer *producer, const char *event)
{
    if (producer->gathering == NULL)
        producer->gathering = take_batch(producer);
    struct buf *text = &producer->gathering->batch.text;
    producer->record_start = buf_len(text);
    json_write_string(text, "event", event);
    return text;
}

void producer_end_record(struct audit_producer *producer, struct chain_entry entry,
                         struct receipt *receipt, bool is_awaited)
{
    struct buf *text = &producer->gathering->batch.text;
    entry.time = clock_wall();
    entry.size = buf_len(text) - producer->record_start;
    buf_append_byte(text, '\n');
    add_entry(producer->gathering, entry, receipt);
    if (receipt != NULL)
        receipt->size = (int64_t)entry.size + LINE_OVERHEAD;

    if (is_awaited || producer->loop == NULL)
        producer_run_now(producer, &producer->hand_over);
    else if (!timer_is_running(&producer->linger))
        timer_start(&producer->linger, LINGER);
}

/* A sandbox may have put its token in any name that the event quotes. */
void audit_event_end(struct audit_producer *producer)
{
    struct buf *text = &producer->gathering->batch.text;
    known_star_tokens(text, buf_len(text) - producer->record_start);
    producer_end_record(producer, (struct chain_entry){0}, NULL, false);
}

void audit_event_end_awaited(struct audit_producer *producer, struct receipt *receipt)
{
    producer_end_record(producer, (struct chain_entry){0}, receipt, true);
}

void audit_event_end_for(struct audit_producer *producer, struct session_quota *audit_quota)
{
    size_t size = buf_len(&producer->gathering->batch.text) - producer->record_start;
    session_quota_spend(audit_quota, producer->space, (int64_t)size + LINE_OVERHEAD);
    audit_event_end(producer);
}

void audit_event_end_with_policy(struct audit_producer *producer, struct span policy_json)
{
    struct buf *text = &producer->gathering->batch.text;
    json_write_string(text, "policy_hash", sha256_of(policy_json).hex);
    size_t policy_at = buf_len(text);
    json_write_raw(text, "policy", policy_json);
    producer_end_record(producer, (struct chain_entry){.policy_size = buf_len(text) - policy_at},
                        NULL, false);
}

/* Random, so that an id tells a sandbox nothing of other sessions' traffic. */
void producer_new_id(struct audit_producer *producer, char *id)
{
    if (producer->random_left == 0) {
        random_fill(producer->random, sizeof producer->random);
        producer->random_left = sizeof producer->random;
    }
    producer->random_left -= AUDIT_ID_SIZE;
    hex_write(id, producer->random + producer->random_left, AUDIT_ID_SIZE);
}

/* The producer's life */

struct audit_producer *producer_new(struct loop *loop, struct writer *writer,
                                    struct body_writer *body_writer, struct packer *packer)
{
    struct audit_producer *producer = mem_alloc(sizeof *producer);
    *producer = (struct audit_producer){
        .loop = loop,
        .writer = writer,
        .body_writer = body_writer,
        .packer = packer,
        .redactor =
            redactor_new(&body_writer->disk->options->redact, writer->chain.keys->fingerprint),
        .hand_over.run = hand_over,
    };
    producer->unmeasured.free = UNLIMITED;
    producer->space = &producer->unmeasured;
    job_origin_init(&producer->origin, loop);
    list_init(&producer->watchers);
    list_init(&producer->away);
    list_init(&producer->packing);
    list_init(&producer->for_body_writer);
    list_init(&producer->put_off);
    list_init(&producer->when_idle);
    timer_init(&producer->linger, loop, on_linger);
    timer_init(&producer->tick, loop, on_tick);
    return producer;
}

struct sentinel {
    struct task task;
    bool has_run;
};

static void on_sentinel(struct task *task)
{
    CONTAINER_OF(task, struct sentinel, task)->has_run = true;
}

/* Runs all that is deferred or has been posted. */
static void catch_up(struct audit_producer *producer)
{
    struct sentinel sentinel = {.task.run = on_sentinel};
    list_splice(&producer->put_off, &producer->when_idle);
    producer_hurry(producer);
    loop_post(producer->loop, &sentinel.task);
    while (!sentinel.has_run)
        loop_turn(producer->loop);
}

bool audit_producer_flush(struct audit_producer *producer)
{
    catch_up(producer);
    while (!is_idle(producer) && audit_is_available(producer)) {
        list_splice(&producer->put_off, &producer->when_idle);
        if (producer->gathering != NULL || !list_is_empty(&producer->put_off))
            producer_hurry(producer);
        loop_turn(producer->loop);
    }
    return audit_is_available(producer);
}

void audit_producer_close(struct audit_producer *producer)
{
    audit_producer_flush(producer);
    job_origin_close(&producer->origin);
    catch_up(producer);
    hand_over(&producer->hand_over);
    timer_stop(&producer->tick);
    list_splice(&producer->put_off, &producer->when_idle);
    producer->loop = NULL;
}

/* Jobs that were still out at the close run their course here, which frees their owners. */
void producer_free(struct audit_producer *producer)
{
    list_splice(&producer->put_off, &producer->origin.unclaimed);
    for (struct list *link; (link = list_shift(&producer->put_off)) != NULL;) {
        struct task *task = CONTAINER_OF(link, struct task, link);
        task->run(task);
    }
    free_spares(producer);
    table_free(&producer->session_queues);
    redactor_free(producer->redactor);
    pthread_rwlock_destroy(&producer->origin.lock);
    free(producer);
}
