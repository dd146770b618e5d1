#include "proxy/jail/after_run.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/file.h"
#include "proxy/jail/acting_files.h"
#include "proxy/jail/directory_walk.h"

#define SWEEP_ENTRIES_MAX 20000000
#define SWEEP_SECONDS_MAX 10

struct after_run {
    struct git_sweep git;
    struct git_lister lister;
    struct acting_files acting;
    bool names_acting_files;
    bool has_missed;
};

static bool visit(void *owner, const char *directory, const char *name)
{
    struct after_run *s = owner;
    git_list_at(&s->lister, directory, name);
    if (s->names_acting_files)
        acting_files_visit(&s->acting, directory, name);
    return true;
}

/* Git can use a directory that cannot be listed, and the user may later open one that is closed. */
static int open_directory(void *owner, const char *path)
{
    struct after_run *s = owner;
    const struct git_survey *survey = s->git.survey;
    const mode_t needed = S_IRUSR | S_IXUSR;
    struct stat status;
    bool is_known = lstat(path, &status) == 0;
    bool has_changed = is_known ? walk_changed_since(&status, survey->start) : errno != ENOENT;
    if (is_known && has_changed && S_ISDIR(status.st_mode) && (status.st_mode & needed) != needed &&
        git_is_writable(survey, path))
        chmod(path, status.st_mode | needed);
    int fd = walk_open(path, O_RDONLY | O_DIRECTORY);
    if (fd < 0 && errno != ENOTDIR && has_changed && !s->has_missed) {
        say("warning: cannot look for git repositories (%m) in %s", path);
        s->has_missed = true;
    }
    return fd;
}

static void sweep(const struct jail_plan *plan)
{
    const struct git_survey *survey = plan->git;
    struct arena *arena = arena_new();
    struct after_run s = {.git = {.survey = survey, .arena = arena},
                          .lister = {arena, git_sweep_visit, &s.git},
                          .acting = {.since = survey->start, .state_dir = plan->state_dir},
                          .names_acting_files = !plan->is_quiet};
    /* These first, so that no heap of files can use up their time. */
    for (size_t i = 0; i < survey->repository_count; i++) {
        const struct git_repository *each = &survey->repositories[i];
        file_close_keeping_errno(open_directory(&s, each->git_dir));
        git_list(&s.lister, each->git_dir, each->top);
    }
    git_copies_merge(survey, arena);
    struct walk walk = {visit, open_directory, &s, SWEEP_ENTRIES_MAX, SWEEP_SECONDS_MAX};
    if (!walk_run(&walk, survey->roots))
        say("warning: the jail could write too many files to look through; a git repository deep "
            "among them may run programs of its choosing");
    git_sweep_finish(&s.git);
    acting_files_finish(&s.acting);
    arena_free(arena);
}

/* Files are stamped by a clock that lags by up to a tick. */
static void await_file_clock(struct timespec start)
{
    struct stat now = {0};
    for (int tries = 0; tries < 20; tries++) {
        clock_gettime(CLOCK_REALTIME_COARSE, &now.st_ctim);
        if (walk_changed_since(&now, start))
            return;
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
}

pid_t after_run_start(const struct jail_plan *plan, pid_t init, struct error *error)
{
    /* It becomes readable once init has ended, which is after every other process in the jail. */
    int jail = (int)syscall(SYS_pidfd_open, init, 0);
    pid_t after_run = jail >= 0 ? fork() : -1;
    if (after_run == 0) {
        setsid();
        dup2(jail, STDIN_FILENO);
        close(STDOUT_FILENO);
        close_range(STDERR_FILENO + 1, ~0U, 0);
        while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, -1) < 0)
            continue;
        sweep(plan);
        _exit(EXIT_SUCCESS);
    }
    if (after_run < 0)
        fail(error, "cannot start a process to look through the jail's files: %m");
    file_close_keeping_errno(jail);
    await_file_clock(plan->git->start);
    return after_run;
}

void after_run_wait(pid_t after_run)
{
    int status = 0;
    if (after_run > 0 && (waitpid(after_run, &status, 0) != after_run || status != 0))
        say("warning: the jail's files were not looked through; a git repository among them may "
            "run programs of its choosing");
}
