/* The jail's files: the machine's own, read-only, with some places emptied and some writable.
 * What is to stay reachable is cloned first, and attached once its old place has been covered. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "lib/file.h"
#include "proxy/jail/inside.h"
#include "proxy/tls/pem.h"
#include "proxy/tls/roots.h"

#define RESOLV_CONF "/etc/resolv.conf"
#define OWN_RESOLV_CONF "/run/postern/resolv.conf"
#define EMPTY_FILE "/run/postern/empty"
#define INERT (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)

const char *const tree_scratch[] = {"/tmp", "/var/tmp", "/dev/shm", NULL};

static const char *const devices[] = {"/dev/null",   "/dev/zero",    "/dev/full",
                                      "/dev/random", "/dev/urandom", "/dev/tty"};

struct tree {
    const struct jail_plan *plan;
    struct arena *arena;
    struct error *error;
    /* Clones, or -1 where there is none. */
    int *writable; /* for each of the plan's paths */
    int devices[COUNT_OF(devices)];
    int terminal;
    const char *resolv_conf; /* where its links lead, which is often under /run; or NULL */
};

static bool restrict_mount(int at, const char *path, unsigned flags, uint64_t attributes)
{
    struct mount_attr change = {.attr_set = attributes};
    return mount_setattr(at, path, flags, &change, sizeof change) == 0;
}

static bool make_read_only(struct tree *t, const char *path)
{
    return restrict_mount(AT_FDCWD, path, 0, MOUNT_ATTR_RDONLY) ||
           fail(t->error, "cannot make %s read-only in the jail: %m", path);
}

static int clone_of(const char *path, uint64_t attributes)
{
    int clone = open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
    if (clone < 0 || restrict_mount(clone, "", AT_EMPTY_PATH | AT_RECURSIVE, attributes))
        return clone;
    close(clone);
    return -1;
}

static bool write_file(struct tree *t, const char *path, struct span content)
{
    char *parent = file_parent(path);
    bool done =
        file_make_dirs(parent, 0755, t->error) && file_replace(path, content, 0444, t->error);
    free(parent);
    return done;
}

/* Takes `clone`. If `path` has been covered, it is made anew. */
static bool attach(struct tree *t, int clone, const char *path)
{
    struct stat status;
    if (clone < 0 || fstat(clone, &status) != 0)
        return fail(t->error, "cannot bring %s into the jail: %m", path);
    bool has_place =
        !file_is_missing(path) || (S_ISDIR(status.st_mode) ? file_make_dirs(path, 0755, t->error)
                                                           : write_file(t, path, SPAN("")));
    bool done = has_place && (move_mount(clone, "", AT_FDCWD, path,
                                         MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS) == 0 ||
                              fail(t->error, "cannot mount %s in the jail: %m", path));
    close(clone);
    return done;
}

static bool overlay(struct tree *t, const char *file, const char *path)
{
    return attach(t, clone_of(file, MOUNT_ATTR_RDONLY), path);
}

/* For a file that the jail can do without: any resolver's address is ours, and variables name the
 * bundle. Nothing can be mounted on one that is itself the mount of a deleted file. */
static bool overlay_if_possible(struct tree *t, const char *file, const char *path)
{
    struct stat status;
    return path == NULL || (stat(path, &status) == 0 && status.st_nlink == 0) ||
           overlay(t, file, path);
}

static bool cover(struct tree *t, const char *path, const char *options)
{
    return file_is_missing(path) ||
           mount("tmpfs", path, "tmpfs", MS_NOSUID | MS_NODEV, options) == 0 ||
           fail(t->error, "cannot cover %s in the jail: %m", path);
}

static const char *terminal_name(void)
{
    const char *name = NULL;
    for (int fd = STDIN_FILENO; name == NULL && fd <= STDERR_FILENO; fd++)
        name = ttyname(fd);
    return name;
}

static bool take_clones(struct tree *t)
{
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0)
        return fail(t->error, "cannot make the jail's mounts private: %m");
    if (!restrict_mount(AT_FDCWD, "/", 0, MOUNT_ATTR_NOSUID))
        return fail(t->error, "cannot restrict the jail's mounts, which takes Linux 5.12: %m");
    for (size_t i = 0; i < t->plan->path_count; i++) {
        const struct jail_path *each = &t->plan->paths[i];
        t->writable[i] = each->is_hidden ? -1 : clone_of(each->path, INERT);
        if (!each->is_hidden && t->writable[i] < 0)
            return fail(t->error, "cannot bring %s into the jail: %m", each->path);
    }
    /* On a read-only mount a device can still be written, but not given another mode or owner. */
    for (size_t i = 0; i < COUNT_OF(devices); i++)
        t->devices[i] = clone_of(devices[i], MOUNT_ATTR_RDONLY);
    const char *terminal = terminal_name();
    t->terminal = terminal != NULL ? clone_of(terminal, MOUNT_ATTR_RDONLY) : -1;
    t->resolv_conf = realpath(RESOLV_CONF, arena_alloc(t->arena, PATH_MAX, 1));
    return true;
}

/* Read-only, since root could otherwise change the kernel's settings with no capability. Init is
 * not shown, for its arguments are postern's. */
static void mount_proc(void)
{
    if (mount("proc", "/proc", "proc", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC,
              "hidepid=ptraceable") != 0)
        say("warning: the jail cannot have its own /proc (%m), so it sees the arguments of "
            "processes outside");
}

static bool build_dev(struct tree *t)
{
    static const struct {
        const char *name, *target;
    } links[] = {
        {"/dev/fd", "/proc/self/fd"},       {"/dev/stdin", "/proc/self/fd/0"},
        {"/dev/stdout", "/proc/self/fd/1"}, {"/dev/stderr", "/proc/self/fd/2"},
        {"/dev/ptmx", "pts/ptmx"},
    };
    if (!cover(t, "/dev", "mode=0755"))
        return false;
    for (size_t i = 0; i < COUNT_OF(devices); i++)
        if (t->devices[i] >= 0 && !attach(t, t->devices[i], devices[i]))
            return false;
    /* The other terminals of this user are left behind, and ttyname() finds ours here. */
    if (t->terminal >= 0 && !attach(t, t->terminal, "/dev/console"))
        return false;
    bool done = mkdir("/dev/shm", 0755) == 0 && mkdir("/dev/pts", 0755) == 0 &&
                mount("devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC,
                      "newinstance,ptmxmode=0666,mode=0600") == 0;
    for (size_t i = 0; done && i < COUNT_OF(links); i++)
        done = symlink(links[i].target, links[i].name) == 0;
    return done || fail(t->error, "cannot make the jail's /dev: %m");
}

static bool cover_machine(struct tree *t)
{
    if (!restrict_mount(AT_FDCWD, "/", AT_RECURSIVE, MOUNT_ATTR_RDONLY | INERT))
        return fail(t->error, "cannot make the jail's files read-only: %m");
    mount_proc();
    /* /run has the sockets of engines, and of services that would look up names for the jail. */
    bool done = build_dev(t) && cover(t, "/run", "mode=0755");
    for (const char *const *path = tree_scratch; done && *path != NULL; path++)
        done = cover(t, *path, "mode=1777");
    return done;
}

static bool write_own_files(struct tree *t, const char *ca_pem)
{
    const char *roots = roots_system_file();
    struct buf bundle = {0};
    buf_append(&bundle, span_of(ca_pem));
    bool done = (roots == NULL || file_read(roots, PEM_FILE_MAX, &bundle, t->error)) &&
                write_file(t, JAIL_BUNDLE, buf_peek(&bundle)) &&
                write_file(t, OWN_RESOLV_CONF, SPAN("nameserver " JAIL_ADDRESS "\n")) &&
                write_file(t, EMPTY_FILE, SPAN(""));
    buf_free(&bundle);
    return done;
}

/* A mount point cannot be renamed. Were a directory above a hidden path not one, the jail could
 * move it aside and leave a configuration or a log of its own making in that place. */
static bool pin_ancestors(struct tree *t, const char *path)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/')) != NULL;) {
        const char *above = arena_text(t->arena, (struct span){path, (size_t)(slash - path)});
        struct statvfs status;
        bool is_fixed = statvfs(above, &status) == 0 && (status.f_flag & ST_RDONLY) != 0;
        /* It keeps the attributes that it has, since /dev is above /dev/shm. */
        if (!is_fixed && !attach(t, clone_of(above, 0), above))
            return false;
    }
    return true;
}

static bool hide(struct tree *t, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return errno == ENOENT || fail(t->error, "cannot hide %s: %m", path);
    return pin_ancestors(t, path) &&
           (S_ISDIR(status.st_mode) ? cover(t, path, "mode=0755") : overlay(t, EMPTY_FILE, path));
}

static bool follow_plan(struct tree *t)
{
    const struct jail_path *paths = t->plan->paths;
    bool *is_covered = arena_alloc(t->arena, t->plan->path_count + 1, sizeof *is_covered);
    bool done = true;
    for (size_t i = 0; done && i < t->plan->path_count; i++) {
        is_covered[i] = paths[i].is_hidden && !file_is_missing(paths[i].path);
        done =
            paths[i].is_hidden ? hide(t, paths[i].path) : attach(t, t->writable[i], paths[i].path);
    }
    /* Only now, since a writable path may need a place in a hidden one. */
    for (size_t i = 0; done && i < t->plan->path_count; i++)
        done = !is_covered[i] || make_read_only(t, paths[i].path);
    return done;
}

bool tree_build(const struct jail_plan *plan, const char *ca_pem, struct error *error)
{
    struct tree t = {.plan = plan, .arena = arena_new(), .error = error};
    t.writable = arena_alloc(t.arena, plan->path_count + 1, sizeof *t.writable);
    bool done = take_clones(&t) && cover_machine(&t) && write_own_files(&t, ca_pem) &&
                follow_plan(&t) && overlay_if_possible(&t, OWN_RESOLV_CONF, t.resolv_conf) &&
                overlay_if_possible(&t, JAIL_BUNDLE, roots_system_file()) &&
                make_read_only(&t, "/run") && make_read_only(&t, "/dev");
    arena_free(t.arena);
    /* Until it is entered again, the working directory is the one under the mounts. */
    return done && (chdir(plan->directory) == 0 ||
                    fail(error, "cannot enter %s in the jail: %m", plan->directory));
}
