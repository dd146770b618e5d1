#include "proxy/audit/store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/file.h"

struct work {
    struct store *store;
    struct store_file *file;
    char *path;
};

void store_init(struct store *store, struct disk *disk)
{
    *store = (struct store){
        .disk = disk,
        .spool_directory = file_join(disk->directory, SPOOL_DIRECTORY),
    };
    service_init(&store->service);
    list_init(&store->open);
}

void store_free(struct store *store)
{
    free(store->spool_directory);
}

static void close_file(struct store *store, struct store_file *file)
{
    if (!list_is_linked(&file->open))
        return;
    close(file->fd);
    list_remove(&file->open);
    store->open_count--;
}

static void close_all_but(struct store *store, size_t count)
{
    while (store->open_count > count)
        close_file(store, CONTAINER_OF(store->open.next, struct store_file, open));
}

static bool open_file(const struct work *work, struct error *error)
{
    struct store *store = work->store;
    struct store_file *file = work->file;
    if (!list_is_linked(&file->open)) {
        close_all_but(store, STORE_DESCRIPTORS_MAX - 1);
        file->fd = open(work->path, O_WRONLY | O_CLOEXEC | (file->size == 0 ? O_CREAT : 0), 0600);
        if (file->fd < 0)
            return fail(error, "cannot open %s: %m", work->path);
        store->open_count++;
    }
    list_remove(&file->open);
    list_append(&store->open, &file->open);
    return true;
}

static bool write_at(int fd, struct span bytes, int64_t offset)
{
    while (bytes.len > 0) {
        ssize_t written = pwrite(fd, bytes.ptr, bytes.len, offset);
        if (written < 0 && errno != EINTR)
            return false;
        bytes = span_skip(bytes, (size_t)MAX(written, 0));
        offset += MAX(written, 0);
    }
    return true;
}

static bool sync_before_leaving(const struct work *work, struct error *error)
{
    struct disk *disk = work->store->disk;
    if (!work->file->is_awaited || disk->options->sync != 0)
        return true;
    if (fdatasync(work->file->fd) != 0)
        return fail(error, "cannot sync %s: %m", work->path);
    return work->file->size > 0 || disk_sync(disk, work->store->spool_directory, error);
}

static bool append(const struct work *work, struct error *error)
{
    struct store_file *file = work->file;
    struct span bytes = buf_peek(&file->bytes);
    if (bytes.len == 0)
        return true;
    if (!open_file(work, error))
        return false;
    if (!write_at(file->fd, bytes, file->size))
        return fail(error, "cannot write %s: %m", work->path);
    if (!sync_before_leaving(work, error))
        return false;
    file->size += (int64_t)bytes.len;
    buf_clear(&file->bytes);
    return true;
}

/* What a repeated body has not yet written, it need not write. */
static bool seal(const struct work *work, struct error *error)
{
    struct store_file *file = work->file;
    struct disk *disk = work->store->disk;
    file->blob = blob_name_today(&file->hash);
    return blob_exists(disk, &file->blob, file->size + (int64_t)buf_len(&file->bytes)) ||
           (append(work, error) && blob_link(disk, work->path, &file->blob, error));
}

/* Whoever frees a full disk may remove spool files or their directory. Waiting would not bring
 * them back. */
static bool try_step(void *context, struct error *error)
{
    const struct work *work = context;
    struct store_file *file = work->file;
    if (file->step == STORE_SEAL ? seal(work, error) : append(work, error))
        return true;
    file->is_lost = file->size > 0 && file_is_missing(work->path);
    if (file->is_lost) {
        say("%s was removed, so the audit log lacks that body", work->path);
        return true;
    }
    close_all_but(work->store, 0);
    mkdir(work->store->spool_directory, 0700);
    return false;
}

static void do_step(struct store *store, struct store_file *file)
{
    struct work work = {store, file, file_join(store->spool_directory, file->name)};
    if (file->step != STORE_REMOVE && !file->is_lost)
        disk_persist(store->disk, DISK_STORE, try_step, &work);
    if (file->step != STORE_APPEND)
        close_file(store, file);
    if (file->step == STORE_REMOVE)
        unlink(work.path); /* one that stays is removed by the next start */
    free(work.path);
}

static void *run_store(void *context)
{
    struct store *store = context;
    for (struct list files; service_take(&store->service, &files, UNLIMITED);) {
        for (struct list *link; (link = list_shift(&files)) != NULL;) {
            do_step(store, CONTAINER_OF(job_of(link), struct store_file, job));
            job_send_home(job_of(link));
        }
    }
    close_all_but(store, 0);
    return NULL;
}

bool store_start(struct store *store, struct error *error)
{
    return file_make_dirs(store->spool_directory, 0700, error) &&
           service_start(&store->service, "audit-store", run_store, store, error);
}
