#include "proxy/audit/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/file.h"

#define RETRY_INTERVAL (100 * MILLISECOND)
/* Beyond this many paths in a round, it is cheaper to sync the whole file system. */
#define UNSYNCED_MAX 128

struct unsynced {
    struct list link;
    char path[];
};

struct round {
    struct disk *disk;
    struct list paths;
    bool overflowed;
};

void disk_init(struct disk *disk, const char *state_dir, const struct audit_options *options)
{
    *disk = (struct disk){
        .directory = file_join(state_dir, AUDIT_DIRECTORY),
        .options = options,
        .give_up_at = UNLIMITED,
    };
    service_init(&disk->syncer);
}

void disk_free(struct disk *disk)
{
    free(disk->directory);
}

bool disk_persist(struct disk *disk, enum disk_user user,
                  bool (*attempt)(void *context, struct error *error), void *context)
{
    struct error error;
    while (!attempt(context, &error)) {
        if (atomic_fetch_or(&disk->failing, user) == 0)
            say("%s; traffic is stopped until the audit log can be written", error.text);
        if (clock_now() + RETRY_INTERVAL >= disk->give_up_at)
            return false;
        usleep(RETRY_INTERVAL);
    }
    if ((disk->failing & user) != 0 && atomic_fetch_and(&disk->failing, ~(unsigned)user) == user)
        say("the audit log can be written again");
    return true;
}

/* What has been removed needs no sync. */
static bool sync_path(const char *path, int (*sync)(int fd), struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT || fail(error, "cannot open %s: %m", path);
    bool synced = sync(fd) == 0 || fail(error, "cannot sync %s: %m", path);
    close(fd);
    return synced;
}

bool disk_sync(struct disk *disk, const char *path, struct error *error)
{
    if (disk->options->sync == 0)
        return sync_path(path, fsync, error);
    if (disk->options->sync >= UNLIMITED || disk->unsynced++ > UNSYNCED_MAX)
        return true;
    struct unsynced *unsynced = mem_alloc(sizeof *unsynced + strlen(path) + 1);
    memcpy(unsynced->path, path, strlen(path) + 1);
    service_give_one(&disk->syncer, &unsynced->link);
    return true;
}

static bool sync_round(void *context, struct error *error)
{
    struct round *round = context;
    if (round->overflowed)
        return sync_path(round->disk->directory, syncfs, error);
    list_each (link, &round->paths)
        if (!sync_path(CONTAINER_OF(link, struct unsynced, link)->path, fsync, error))
            return false;
    return true;
}

static void *run_syncer(void *context)
{
    struct disk *disk = context;
    struct round round = {.disk = disk};
    while (service_take(&disk->syncer, &round.paths, UNLIMITED)) {
        service_rest(&disk->syncer, clock_now() + disk->options->sync);
        struct list more;
        service_take(&disk->syncer, &more, 0);
        list_splice(&round.paths, &more);
        round.overflowed = atomic_exchange(&disk->unsynced, 0) > UNSYNCED_MAX;
        disk->round++;

        disk_persist(disk, DISK_SYNCER, sync_round, &round);
        list_each (link, &round.paths)
            free(CONTAINER_OF(link, struct unsynced, link));
    }
    return NULL;
}

bool disk_start(struct disk *disk, struct error *error)
{
    return service_start(&disk->syncer, "audit-sync", run_syncer, disk, error);
}

bool disk_stop(struct disk *disk, usec deadline)
{
    return service_stop(&disk->syncer, deadline);
}
