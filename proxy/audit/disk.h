/* disk.h: what the threads that write a log share: where it is, whether the disk is failing, and
 * the thread that makes their writes survive a power cut. Any thread may call these. */
#ifndef POSTERN_AUDIT_DISK_H
#define POSTERN_AUDIT_DISK_H

#include <stdatomic.h>

#include "proxy/audit/options.h"
#include "proxy/audit/service.h"

enum disk_user {
    DISK_WRITER = 1,
    DISK_STORE = 2,
    DISK_SYNCER = 4,
};

struct disk {
    char *directory; /* STATE/audit */
    const struct audit_options *options;
    atomic_uint failing;     /* the users whose latest attempt failed */
    _Atomic usec give_up_at; /* UNLIMITED until the log is closed */
    struct service syncer;
    atomic_uint unsynced;  /* how many paths were noted in this round */
    _Atomic int64_t round; /* until it changes, a path that was noted need not be noted again */
};

void disk_init(struct disk *disk, const char *state_dir, const struct audit_options *options);
MUST_USE bool disk_start(struct disk *disk, struct error *error);
/* Syncs what is left. The result is service_stop()'s. */
MUST_USE bool disk_stop(struct disk *disk, usec deadline);
void disk_free(struct disk *disk);

/* Repeats `attempt` until it works, with the log unavailable meanwhile. False only if the log was
 * closed and its time ran out; the disk then stays marked as failing. */
bool disk_persist(struct disk *disk, enum disk_user user,
                  bool (*attempt)(void *context, struct error *error), void *context);

static inline bool disk_is_failing(const struct disk *disk)
{
    return disk->failing != 0;
}

/* Syncs a file or directory: at once with `sync: always`, else in the next round. */
MUST_USE bool disk_sync(struct disk *disk, const char *path, struct error *error);

#endif
