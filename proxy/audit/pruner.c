#include "proxy/audit/pruner.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/file.h"
#include "lib/json_writer.h"
#include "proxy/audit/prune_request.h"
#include "proxy/log/record_view.h"

#define LOOK_INTERVAL SECOND
#define RESUMING_TIMEOUT (5 * SECOND)
#define WAIT_INTERVAL (5 * MILLISECOND)
#define FILE_TIME_ERROR SECOND
/* A look at a large log takes long, so the next is put off until it was this small a share. */
#define RESTING_FACTOR 50

/* Requests for the writer */

static void writer_request_init(struct writer_request *writer_request)
{
    job_origin_init(&writer_request->origin, NULL);
    writer_request->batch.job.origin = &writer_request->origin;
    writer_request->batch.entries = &writer_request->entry;
}

static bool is_out(struct writer_request *writer_request)
{
    pthread_rwlock_wrlock(&writer_request->origin.lock);
    if (list_shift(&writer_request->origin.unclaimed) != NULL)
        writer_request->was_sent = false;
    pthread_rwlock_unlock(&writer_request->origin.lock);
    return writer_request->was_sent;
}

/* Returns once it is written, or the writer is failing. It then stays queued, as any record does.
 */
static void run_writer_request(struct pruner *pruner, struct writer_request *writer_request)
{
    writer_request->was_sent = true;
    job_thread_give_one(&pruner->writer->job_thread, &writer_request->batch.job.done.link);
    while (is_out(writer_request) && (pruner->disk->failing & DISK_WRITER) == 0)
        usleep(WAIT_INTERVAL);
}

static bool sync_log(const char *log_dir, struct error *error)
{
    int fd = open(log_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool synced = (fd >= 0 && syncfs(fd) == 0) || fail(error, "cannot sync %s: %m", log_dir);
    if (fd >= 0)
        close(fd);
    return synced;
}

static void describe(struct buf *out, const struct retention_plan *plan)
{
    if (plan->goal.session != NULL)
        json_write_string(out, "session", plan->goal.session);
    if (plan->removable > 0) {
        json_write_number(out, "first_seq", plan->first_seq);
        json_write_string(out, "before", stamp_of(plan->before).text);
    }
    json_write_number(out, "files", (int64_t)plan->removable);
    if (plan->thinned.count > 0) {
        json_write_number(out, "blobs_before_seq", named_blobs_end(&plan->thinned));
        json_write_number(out, "blobs", (int64_t)plan->thinned.count);
    }
    json_write_number(out, "size", plan->freed);
}

/* Once this returns, no new pack builds on one that is at least `age` old. */
static void retire_pack_bases(struct disk *disk, usec age)
{
    pthread_mutex_lock(&disk->pack_lock);
    disk->bases_retired = MAX(disk->bases_retired, clock_now() - MAX(age, 0));
    pthread_mutex_unlock(&disk->pack_lock);
}

/* A conversation's packs can go only with its last turn, so none may span much of what is kept. */
static void end_long_conversations(struct pruner *pruner, const struct retention_plan *plan)
{
    if (plan->step == 0 || clock_now() - pruner->step_began < plan->step)
        return;
    retire_pack_bases(pruner->disk, 0);
    pruner->step_began = clock_now();
}

/* The record comes first, except on a full disk, where only the removal makes room for it. */
static bool record_and_remove(struct pruner *pruner, const struct retention_plan *plan,
                              const char *cause, struct error *error)
{
    struct writer_request *writer_request = &pruner->recording;
    if (is_out(writer_request))
        return fail(error, "the log cannot be written, and the last prune is still to be recorded");
    struct buf *out = &writer_request->batch.text;
    buf_clear(out);
    json_write_string(out, "event", "prune");
    json_write_string(out, "by", cause);
    describe(out, plan);
    writer_request->entry = (struct chain_entry){.time = clock_wall(), .size = buf_len(out)};
    buf_append_byte(out, '\n');
    run_writer_request(pruner, writer_request);
    const struct named_blobs *thinned = &plan->thinned;
    usec latest = thinned->count > 0 ? thinned->items[thinned->count - 1]->time : plan->before;
    retire_pack_bases(pruner->disk, clock_wall() - latest - FILE_TIME_ERROR);
    return (is_out(writer_request) || sync_log(plan->log_dir, error)) &&
           retention_remove(plan, error);
}

/* The writer can end its file only once it has room, and only that file can give it room. */
static bool empty_last_file(struct pruner *pruner, struct retention_plan *plan, struct error *error)
{
    pruner->disk->prune_has_emptied_file = true;
    pruner->emptied_size = plan->size;
    retire_pack_bases(pruner->disk, 0);
    if (!retention_empty(plan, error))
        return false;
    for (usec deadline = clock_now() + RESUMING_TIMEOUT;
         (is_out(&pruner->turning) || is_out(&pruner->recording)) && clock_now() < deadline;)
        usleep(WAIT_INTERVAL);
    return true;
}

static bool plan_again(struct pruner *pruner, struct retention_plan *plan, struct error *error)
{
    struct retention_goal goal = plan->goal;
    goal.takes_first_file = pruner->disk->prune_has_emptied_file && goal.session == NULL;
    retention_plan_free(plan);
    return retention_plan(plan, pruner->disk->directory, goal, error);
}

/* Records go only with their whole file, so the last must end before any of its can. */
static bool make_plan(struct pruner *pruner, struct retention_plan *plan, struct error *error)
{
    if (!plan_again(pruner, plan, error))
        return false;
    if (!plan->last_file_is_due && !plan->last_file_is_old &&
        !(plan->last_file_is_large && !plan->goal.may_thin))
        return true;
    if (!is_out(&pruner->turning))
        run_writer_request(pruner, &pruner->turning);
    if (!plan_again(pruner, plan, error))
        return false;
    bool lacks_room = plan->last_file_is_due && is_out(&pruner->turning) &&
                      pruner->disk->writer_lacks_room && !pruner->disk->prune_has_emptied_file;
    return !lacks_room || (empty_last_file(pruner, plan, error) && plan_again(pruner, plan, error));
}

static void prune(struct pruner *pruner, struct retention_goal goal, bool is_ordered)
{
    struct retention_plan plan = {.goal = goal};
    struct error error;
    bool is_well = make_plan(pruner, &plan, &error);
    if (is_well && plan.removable + plan.thinned.count > 0) {
        plan.freed += plan.removable > 0 ? pruner->emptied_size : 0;
        is_well = record_and_remove(pruner, &plan, is_ordered ? "command" : "retain", &error);
    }
    if (is_well && plan.removable > 0) {
        pruner->disk->prune_has_emptied_file = false;
        pruner->emptied_size = 0;
    }
    if (!is_ordered)
        end_long_conversations(pruner, &plan);
    retention_plan_free(&plan);
    if (!is_well && (is_ordered || strcmp(error.text, pruner->last_failure.text) != 0))
        say("the audit log was not pruned: %s", error.text);
    pruner->last_failure = is_well ? (struct error){0} : error;
}

static void take_order(struct pruner *pruner)
{
    struct prune_request order;
    if (!prune_request_take(pruner->state_dir, &order))
        return;
    prune(pruner, order.goal, true);
    prune_request_finish(pruner->state_dir, &order);
}

static void *run_pruner(void *context)
{
    struct pruner *pruner = context;
    struct audit_retention limits = pruner->disk->options->retain;
    limits.age = limits.age > 0 ? limits.age : UNLIMITED;
    limits.size = limits.size > 0 ? limits.size : UNLIMITED;
    usec due = MIN(limits.age, limits.size) < UNLIMITED ? 0 : UNLIMITED;
    prune_request_forget_taken(pruner->state_dir);
    struct list none;
    do {
        take_order(pruner);
        usec began = clock_now();
        if (began >= due || pruner->disk->prune_has_emptied_file) {
            prune(pruner, (struct retention_goal){.limits = limits}, false);
            if (due < UNLIMITED)
                due = began + MIN(RESTING_FACTOR * (clock_now() - began), 10 * MINUTE);
        }
    } while (job_thread_take(&pruner->job_thread, &none, clock_now() + LOOK_INTERVAL));
    return NULL;
}

void pruner_init(struct pruner *pruner, const char *state_dir, struct disk *disk,
                 struct writer *writer)
{
    *pruner = (struct pruner){.disk = disk, .writer = writer, .state_dir = mem_strdup(state_dir)};
    pruner->step_began = clock_now();
    job_thread_init(&pruner->job_thread);
    writer_request_init(&pruner->turning);
    writer_request_init(&pruner->recording);
    pruner->turning.batch.ends_file = true;
    pruner->recording.batch.count = 1;
    pruner->recording.batch.is_signed_at_once = true;
}

bool pruner_start(struct pruner *pruner, struct error *error)
{
    return job_thread_start(&pruner->job_thread, "audit-pruner", run_pruner, pruner, error);
}

void pruner_free(struct pruner *pruner)
{
    buf_free(&pruner->recording.batch.text);
    free(pruner->state_dir);
}
