#include "lib/landlock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The rest can be given only for a directory. */
#define ACCESS_TO_A_FILE                                                                         \
    (LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE | \
     ACCESS_TRUNCATE)

static int create(struct landlock_ruleset ruleset)
{
    return (int)syscall(SYS_landlock_create_ruleset, &ruleset, sizeof ruleset, 0);
}

static bool is_supported(struct landlock_ruleset ruleset)
{
    int fd = create(ruleset);
    return fd >= 0 && close(fd) == 0;
}

struct landlock landlock_begin(const struct landlock_feature *features, size_t count,
                               struct buf *missing)
{
    struct landlock_ruleset best = {0};
    for (size_t i = 0; i < count; i++) {
        if (is_supported(features[i].part)) {
            best.files |= features[i].part.files;
            best.network |= features[i].part.network;
            best.scopes |= features[i].part.scopes;
        } else {
            buf_printf(missing, "%s%s", buf_len(missing) > 0 ? "; " : "", features[i].or_else);
        }
    }
    if (best.files == 0)
        return (struct landlock){.fd = -1};
    int fd = create(best);
    return (struct landlock){fd, best.files, fd < 0 ? errno : 0};
}

void landlock_allow_fd(struct landlock *rules, int fd, uint64_t access)
{
    struct stat status;
    if (rules->fd < 0 || rules->failure != 0 || fstat(fd, &status) != 0)
        return;
    if (!S_ISDIR(status.st_mode))
        access &= ACCESS_TO_A_FILE;
    struct landlock_path_beneath_attr rule = {access & rules->handled, fd};
    if (syscall(SYS_landlock_add_rule, rules->fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) != 0 &&
        errno != EBADFD)
        rules->failure = errno;
}

void landlock_allow_path(struct landlock *rules, const char *path, uint64_t access)
{
    int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return;
    landlock_allow_fd(rules, fd, access);
    close(fd);
}

bool landlock_enforce(struct landlock *rules)
{
    if (rules->fd >= 0) {
        if (rules->failure == 0 && syscall(SYS_landlock_restrict_self, rules->fd, 0) != 0)
            rules->failure = errno;
        close(rules->fd);
    }
    errno = rules->failure;
    return rules->failure == 0;
}
