/* One batch is out at a time, and changes gather behind it, so a burst of calls shares one sync. */
#include "proxy/registry/journal.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/file.h"
#include "lib/job.h"
#include "lib/job_thread.h"
#include "proxy/registry/journal_format.h"

#define SYNC_INTERVAL SECOND
#define RETRY_INTERVAL (250 * MILLISECOND)
#define GROWTH_ALLOWED MIB /* beyond twice the size of the last whole write */

struct batch {
    struct buf changes;
    struct journal_receipt **receipts;
    size_t receipt_count;
};

/* The thread's, while a batch is out. */
struct journal_file {
    char *path;
    int fd;
    int64_t length;
    uint32_t checksum;
    usec synced_at;
    struct batch batch;
    bool replaces, has_failed;
    struct error error;
};

struct journal {
    struct loop *loop;
    usec timeout;
    void (*write_all)(void *owner, struct buf *out);
    void *owner;
    struct job_thread job_thread;
    struct job_origin origin;
    struct job job;
    struct journal_file file;

    struct batch gathering;
    struct task send;
    struct timer timer; /* for the next try */
    bool is_out, is_failing, is_closing, needs_whole_write;
    int64_t whole_length;
};

/* On the thread */

static bool replace(struct journal_file *f)
{
    struct buf lines = {0}, whole = {0};
    f->checksum = 0;
    journal_format_changes(&lines, buf_peek(&f->batch.changes), &f->checksum);
    f->length = JOURNAL_HEADER_SIZE + (int64_t)buf_len(&lines);
    journal_format_header(&whole, f->length);
    buf_append(&whole, buf_peek(&lines));
    bool is_written = file_replace(f->path, buf_peek(&whole), 0600, &f->error);
    f->synced_at = clock_now();
    buf_free(&lines);
    buf_free(&whole);
    if (f->fd >= 0)
        close(f->fd);
    f->fd = is_written ? open(f->path, O_WRONLY | O_CLOEXEC) : -1;
    return is_written && (f->fd >= 0 || fail(&f->error, "cannot open %s: %m", f->path));
}

/* The header may claim only what is on disk already. It gets there itself with the next sync. */
static bool sync_file(struct journal_file *f)
{
    struct buf header = {0};
    journal_format_header(&header, f->length);
    f->synced_at = clock_now();
    bool is_synced = fdatasync(f->fd) == 0 && lseek(f->fd, 0, SEEK_SET) == 0 &&
                     file_write_all(f->fd, buf_peek(&header));
    buf_free(&header);
    return is_synced;
}

static bool append(struct journal_file *f)
{
    struct buf lines = {0};
    journal_format_changes(&lines, buf_peek(&f->batch.changes), &f->checksum);
    bool is_written =
        lseek(f->fd, f->length, SEEK_SET) >= 0 && file_write_all(f->fd, buf_peek(&lines));
    f->length += (int64_t)buf_len(&lines);
    if (is_written && (f->batch.receipt_count > 0 || clock_now() - f->synced_at >= SYNC_INTERVAL))
        is_written = sync_file(f);
    if (!is_written)
        fail(&f->error, "cannot write %s: %m", f->path);
    buf_free(&lines);
    return is_written;
}

static void *run(void *context)
{
    struct journal *j = context;
    for (struct list jobs; job_thread_take(&j->job_thread, &jobs, UNLIMITED);) {
        if (list_shift(&jobs) == NULL)
            continue;
        j->file.has_failed = !(j->file.replaces ? replace(&j->file) : append(&j->file));
        job_complete(&j->job);
    }
    return NULL;
}

/* On the control thread */

static void settle_batch(struct batch *batch, bool is_durable)
{
    struct batch done = *batch;
    *batch = (struct batch){0};
    for (size_t i = 0; i < done.receipt_count; i++)
        done.receipts[i]->done(done.receipts[i], is_durable);
    buf_free(&done.changes);
    free((void *)done.receipts);
}

static bool has_work(const struct journal *j)
{
    return j->needs_whole_write || buf_len(&j->gathering.changes) > 0 ||
           j->gathering.receipt_count > 0;
}

static void send_batch(struct task *task)
{
    struct journal *j = CONTAINER_OF(task, struct journal, send);
    if (j->is_out || !has_work(j))
        return;
    j->file.replaces = j->needs_whole_write;
    j->needs_whole_write = false;
    if (j->file.replaces) {
        buf_clear(&j->gathering.changes);
        j->write_all(j->owner, &j->gathering.changes);
    }
    j->file.batch = j->gathering;
    j->gathering = (struct batch){0};
    j->is_out = true;
    j->job.since = clock_now();
    struct list one;
    list_init(&one);
    list_append(&one, &j->job.done.link);
    job_thread_give(&j->job_thread, &one);
}

static void on_timer(struct timer *timer)
{
    struct journal *j = CONTAINER_OF(timer, struct journal, timer);
    loop_defer(j->loop, &j->send);
}

static void on_batch_back(struct task *task)
{
    struct journal *j = CONTAINER_OF(task, struct journal, job.done);
    struct journal_file *f = &j->file;
    if (f->has_failed && !j->is_failing)
        say("%s; changes to sessions hold, but would not survive a crash", f->error.text);
    j->is_out = false;
    j->is_failing = f->has_failed;
    j->whole_length = f->replaces ? f->length : j->whole_length;
    j->needs_whole_write |= f->has_failed || f->length > 2 * j->whole_length + GROWTH_ALLOWED;
    settle_batch(&f->batch, !f->has_failed);
    if (j->is_closing && j->gathering.receipt_count == 0)
        return;
    if (f->has_failed && j->gathering.receipt_count == 0)
        timer_start(&j->timer, RETRY_INTERVAL);
    else
        loop_defer(j->loop, &j->send);
}

bool journal_is_available(const struct journal *j)
{
    return !j->is_failing && !(j->is_out && clock_now() - j->job.since >= j->timeout);
}

/* While the disk is away, changes do not pile up: a whole write will stand for them. */
struct buf *journal_changes(struct journal *j)
{
    if (!journal_is_available(j)) {
        buf_clear(&j->gathering.changes);
        j->needs_whole_write = true;
    }
    if (!j->is_failing)
        loop_defer(j->loop, &j->send);
    return &j->gathering.changes;
}

static void ignore_receipt(struct journal_receipt *receipt, bool is_durable)
{
    (void)receipt, (void)is_durable;
}

void journal_sync(struct journal *j, struct journal_receipt *receipt)
{
    static struct journal_receipt nobodys = {ignore_receipt};
    struct batch *batch = &j->gathering;
    batch->receipts = (struct journal_receipt **)mem_resize(
        (void *)batch->receipts, batch->receipt_count + 1, sizeof(struct journal_receipt *));
    batch->receipts[batch->receipt_count++] = receipt != NULL ? receipt : &nobodys;
    loop_defer(j->loop, &j->send);
}

static void free_journal(struct journal *j)
{
    settle_batch(&j->file.batch, false);
    if (j->file.fd >= 0)
        close(j->file.fd);
    pthread_rwlock_destroy(&j->origin.lock);
    free(j->file.path);
    free(j);
}

struct journal *journal_open(const char *path, struct loop *loop, usec timeout,
                             void (*write_all)(void *owner, struct buf *out), void *owner,
                             struct error *error)
{
    struct journal *j = mem_alloc(sizeof *j);
    *j = (struct journal){
        .loop = loop,
        .timeout = timeout,
        .write_all = write_all,
        .owner = owner,
        .job = {.done.run = on_batch_back, .origin = &j->origin},
        .file = {.path = mem_strdup(path), .fd = -1},
        .send.run = send_batch,
        .needs_whole_write = true,
    };
    job_origin_init(&j->origin, loop);
    timer_init(&j->timer, loop, on_timer);
    job_thread_init(&j->job_thread);
    if (!job_thread_start(&j->job_thread, "sessions-writer", run, j, error)) {
        free_journal(j);
        return NULL;
    }
    loop_defer(loop, &j->send);
    return j;
}

struct last_sync {
    struct journal_receipt receipt;
    struct timer timeout;
    bool is_durable;
};

static void on_last_sync(struct journal_receipt *receipt, bool is_durable)
{
    struct last_sync *last = CONTAINER_OF(receipt, struct last_sync, receipt);
    last->is_durable = is_durable;
    timer_stop(&last->timeout);
}

static void on_timeout(struct timer *timer)
{
    (void)timer; /* that it has stopped running is all that matters */
}

static void ignore_batch(struct task *task)
{
    (void)task;
}

bool journal_close(struct journal *j)
{
    struct last_sync last = {.receipt.done = on_last_sync};
    timer_init(&last.timeout, j->loop, on_timeout);
    timer_start(&last.timeout, MIN(j->timeout, MINUTE));
    j->is_closing = true;
    journal_sync(j, &last.receipt);
    while (timer_is_running(&last.timeout))
        loop_turn(j->loop);
    task_cancel(&j->send);
    timer_stop(&j->timer);
    settle_batch(&j->gathering, false);
    if (j->is_out) {
        /* The thread is stuck in the kernel. It and the journal are left to the process's end. */
        job_origin_close(&j->origin);
        j->job.done.run = ignore_batch;
    } else if (job_thread_stop(&j->job_thread, clock_now() + MINUTE)) {
        free_journal(j);
    }
    return last.is_durable;
}
