#include "proxy/audit/body_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/file.h"
#include "proxy/audit/repair.h"

struct work {
    struct body_writer *body_writer;
    struct spool_file *file;
    char *path;
    bool is_in_doubt; /* a sync of it may have failed */
};

void body_writer_init(struct body_writer *body_writer, struct disk *disk)
{
    *body_writer = (struct body_writer){
        .disk = disk,
        .spool_directory = file_join(disk->directory, SPOOL_DIRECTORY),
    };
    job_thread_init(&body_writer->job_thread);
    list_init(&body_writer->open);
}

void body_writer_free(struct body_writer *body_writer)
{
    free(body_writer->spool_directory);
}

static void close_file(struct body_writer *body_writer, struct spool_file *file)
{
    if (!list_is_linked(&file->open))
        return;
    close(file->fd);
    list_remove(&file->open);
    body_writer->open_count--;
}

static void close_all_but(struct body_writer *body_writer, size_t count)
{
    while (body_writer->open_count > count)
        close_file(body_writer, CONTAINER_OF(body_writer->open.next, struct spool_file, open));
}

static bool open_file(const struct work *work, struct error *error)
{
    struct body_writer *body_writer = work->body_writer;
    struct spool_file *file = work->file;
    if (!list_is_linked(&file->open)) {
        close_all_but(body_writer, BODY_WRITER_DESCRIPTORS_MAX - 1);
        file->fd = file->size == 0 ? disk_create(work->path, 0, error)
                                   : open(work->path, O_RDWR | O_CLOEXEC);
        if (file->fd < 0)
            return file->size > 0 && fail(error, "cannot open %s: %m", work->path);
        body_writer->open_count++;
    }
    list_remove(&file->open);
    list_append(&body_writer->open, &file->open);
    return true;
}

/* The file is open. False also if it has lost bytes. */
static bool repair(const struct work *work, struct error *error)
{
    struct spool_file *file = work->file;
    struct written_file written = {
        .path = work->path, .fd = file->fd, .size = file->size, .is_torn = true};
    if (!repair_if_changed(work->body_writer->disk, &written, error))
        return false;
    file->fd = written.fd;
    file->has_lost_bytes |= written.size < file->size;
    return !file->has_lost_bytes;
}

/* An upload is synced as records are: before it leaves, or in the next round. */
static bool sync_upload(const struct work *work, struct error *error)
{
    struct disk *disk = work->body_writer->disk;
    struct spool_file *file = work->file;
    int64_t round = disk->round;
    if (!file->is_awaited)
        return true;
    if (disk->options->sync == 0) {
        if (fdatasync(file->fd) != 0)
            return fail(error, "cannot sync %s: %m", work->path);
    } else if (file->size == 0 || file->sync_round != round) {
        file->sync_round = round;
        if (!disk_sync(disk, work->path, error))
            return false;
    }
    return file->size > 0 || disk_sync(disk, work->body_writer->spool_directory, error);
}

static bool append(const struct work *work, struct error *error)
{
    struct spool_file *file = work->file;
    struct span bytes = buf_peek(&file->bytes);
    if (!open_file(work, error) || !repair(work, error))
        return false;
    if (bytes.len == 0)
        return true;
    if (file_write(file->fd, bytes, file->size) < bytes.len)
        return fail(error, "cannot write %s: %m", work->path);
    if (!sync_upload(work, error))
        return false;
    file->size += (int64_t)bytes.len;
    buf_clear(&file->bytes);
    return true;
}

/* What a repeated body has not yet written, it need not write. */
static bool seal(struct work *work, struct error *error)
{
    struct spool_file *file = work->file;
    struct disk *disk = work->body_writer->disk;
    file->blob = blob_name_today(&file->hash);
    if (blob_exists(disk, &file->blob, file->size + (int64_t)buf_len(&file->bytes)))
        return true;
    if (!append(work, error) || (work->is_in_doubt && !disk_rewrite(disk, work->path, error)))
        return false;
    work->is_in_doubt = !blob_link(disk, work->path, &file->blob, error);
    return !work->is_in_doubt;
}

/* Waiting would not bring back a file that was removed while it was closed. */
static bool try_step(void *context, struct error *error)
{
    struct work *work = context;
    struct spool_file *file = work->file;
    if (!file->has_lost_bytes &&
        (file->step == BODY_WRITER_SEAL ? seal(work, error) : append(work, error)))
        return true;
    if (!file->has_lost_bytes && !list_is_linked(&file->open) && file->size > 0 &&
        file_is_missing(work->path)) {
        disk_report_damage(work->body_writer->disk, work->path, "removed", file->size);
        file->has_lost_bytes = true;
    }
    file->is_lost = file->has_lost_bytes;
    /* Closing gives back descriptors, and the room of files that were removed. */
    if (!file->is_lost)
        close_all_but(work->body_writer, 0);
    return file->is_lost;
}

static struct work work_on(struct body_writer *body_writer, struct spool_file *file)
{
    return (struct work){.body_writer = body_writer,
                         .file = file,
                         .path = file_join(body_writer->spool_directory, file->name)};
}

static void do_step(struct body_writer *body_writer, struct spool_file *file)
{
    struct work work = work_on(body_writer, file);
    if (file->step != BODY_WRITER_REMOVE && !file->is_lost)
        disk_persist(body_writer->disk, DISK_BODY_WRITER, try_step, &work);
    if (file->step != BODY_WRITER_APPEND)
        close_file(body_writer, file);
    if (file->step == BODY_WRITER_REMOVE)
        unlink(work.path); /* one that stays is removed by the next start */
    free(work.path);
}

/* An upload that has paused may never take another step. A repair that fails is tried again. */
static void repair_open_files(struct body_writer *body_writer)
{
    list_each (link, &body_writer->open) {
        struct work work = work_on(body_writer, CONTAINER_OF(link, struct spool_file, open));
        if (!work.file->has_lost_bytes)
            repair(&work, &(struct error){0});
        free(work.path);
    }
}

static void *run_body_writer(void *context)
{
    struct body_writer *body_writer = context;
    usec check_at = 0;
    for (struct list files; job_thread_take(&body_writer->job_thread, &files,
                                            body_writer->open_count > 0 ? check_at : UNLIMITED);) {
        if (clock_now() >= check_at) {
            repair_open_files(body_writer);
            check_at = clock_now() + REPAIR_CHECK_INTERVAL;
        }
        for (struct list *link; (link = list_shift(&files)) != NULL;) {
            do_step(body_writer, CONTAINER_OF(job_of(link), struct spool_file, job));
            job_complete(job_of(link));
        }
    }
    close_all_but(body_writer, 0);
    return NULL;
}

/* On a core that it shares with a worker, an upload then waits for events, and not the reverse. */
bool body_writer_start(struct body_writer *body_writer, struct error *error)
{
    body_writer->job_thread.gives_way = true;
    return job_thread_start(&body_writer->job_thread, "audit-store", run_body_writer, body_writer,
                            error);
}
