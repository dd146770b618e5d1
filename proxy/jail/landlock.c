/* What a read-only mount does not stop: connecting to a socket, writing to a named pipe, opening
 * an inherited file again for writing, and signalling the process group. */
#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "proxy/jail/inside.h"

/* These are newer than the system's headers. */
#define ACCESS_TRUNCATE (UINT64_C(1) << 14)
#define ACCESS_OUTER_SOCKETS (UINT64_C(1) << 16)
#define SCOPE_SIGNALS (UINT64_C(1) << 1)

struct ruleset {
    uint64_t files, network, scopes;
};

#define WRITES_TO_A_FILE (LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_TRUNCATE)
/* Without the last, which came with the second version, no file could change directories. */
#define WRITES (LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_REFER)

static int create(struct ruleset ruleset)
{
    return (int)syscall(SYS_landlock_create_ruleset, &ruleset, sizeof ruleset, 0);
}

static bool is_supported(struct ruleset ruleset)
{
    int fd = create(ruleset);
    return fd >= 0 && close(fd) == 0;
}

static struct ruleset best_supported(void)
{
    static const struct {
        struct ruleset part;
        const char *or_else;
    } features[] = {
        {{.files = WRITES}, "write to named pipes outside it"},
        {{.files = ACCESS_TRUNCATE}, "empty a file that is its standard input"},
        {{.scopes = SCOPE_SIGNALS}, "signal the others in postern's process group"},
        {{.files = ACCESS_OUTER_SOCKETS},
         "connect to Unix sockets that are not under /run, /tmp or a --hide"},
    };
    struct ruleset best = {0};
    struct buf missing = {0};
    for (size_t i = 0; i < COUNT_OF(features); i++) {
        if (is_supported(features[i].part)) {
            best.files |= features[i].part.files;
            best.scopes |= features[i].part.scopes;
        } else {
            buf_printf(&missing, "%s%s", buf_len(&missing) > 0 ? "; " : "", features[i].or_else);
        }
    }
    if (buf_len(&missing) > 0)
        say("warning: this kernel's Landlock is missing or old, so the jail can %s",
            buf_text(&missing));
    buf_free(&missing);
    return best;
}

static bool allow_writes(int rules, uint64_t handled, int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return false;
    struct landlock_path_beneath_attr rule = {
        .allowed_access = handled & (WRITES_TO_A_FILE | (S_ISDIR(status.st_mode) ? WRITES : 0)),
        .parent_fd = fd,
    };
    return syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
}

/* A path that is not there has been hidden, or never was. */
static bool allow_path(int rules, uint64_t handled, const char *path)
{
    int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return true;
    bool done = allow_writes(rules, handled, fd);
    close(fd);
    return done;
}

static bool allow_planned(int rules, uint64_t handled, const struct jail_plan *plan)
{
    /* For /dev/stdout and its kin. A pipe takes no rule, and needs none. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if ((fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY)
            allow_writes(rules, handled, fd);
    bool done = allow_path(rules, handled, "/dev");
    for (const char *const *path = tree_scratch; done && *path != NULL; path++)
        done = allow_path(rules, handled, *path);
    for (size_t i = 0; done && i < plan->path_count; i++)
        done = plan->paths[i].is_hidden || allow_path(rules, handled, plan->paths[i].path);
    return done;
}

bool confine_access(const struct jail_plan *plan, struct error *error)
{
    struct ruleset ruleset = best_supported();
    if (ruleset.files == 0)
        return true;
    int rules = create(ruleset);
    bool done = (rules >= 0 && allow_planned(rules, ruleset.files, plan) &&
                 syscall(SYS_landlock_restrict_self, rules, 0) == 0) ||
                fail(error, "cannot apply Landlock to the jail: %m");
    if (rules >= 0)
        close(rules);
    return done;
}
