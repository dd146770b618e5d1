/* A secret's value from its file or its command. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/file.h"
#include "proxy/config/secrets.h"

#define OUTPUT_MAX (2 * SECRET_MAX)
#define EXIT_POLL_MICROSECONDS 1000

/* It gets a process group, so that all it started can be ended, and none of postern's signal
 * settings. What it says on stderr could hold the secret, and is dropped. */
static int spawn(const struct secret *secret, char *const *words, int output, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    posix_spawn_file_actions_addchdir_np(&actions, secret->folder);
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    int problem = posix_spawnp(pid, words[0], &actions, &attributes, words, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return problem;
}

static int start(const struct secret *secret, int output, pid_t *pid)
{
    struct arena *arena = arena_new();
    const char **words =
        (const char **)arena_alloc(arena, secret->command_size + 3, sizeof(char *));
    size_t count = 0;
    if (secret->command_size == 1) {
        words[count++] = "/bin/sh";
        words[count++] = "-c";
    }
    for (size_t i = 0; i < secret->command_size; i++)
        words[count++] = secret->command[i];
    int problem = spawn(secret, (char *const *)words, output, pid);
    arena_free(arena);
    return problem;
}

static bool read_output(int fd, usec deadline, struct buf *out)
{
    while (buf_len(out) <= OUTPUT_MAX) {
        usec left = deadline - clock_now();
        if (left <= 0 || poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1,
                              (int)(left / MILLISECOND) + 1) == 0)
            return false;
        ssize_t size = read(fd, buf_reserve(out, SECRET_MAX), SECRET_MAX);
        if (size == 0)
            return true;
        buf_commit(out, size > 0 ? (size_t)size : 0);
    }
    return false;
}

static bool await_exit(pid_t pid, usec deadline, int *status)
{
    pid_t ended = 0;
    while ((ended = waitpid(pid, status, WNOHANG)) == 0 && clock_now() < deadline)
        usleep(EXIT_POLL_MICROSECONDS);
    if (ended == 0) {
        kill(-pid, SIGKILL);
        waitpid(pid, NULL, 0);
    }
    return ended == pid;
}

static bool run_command(const struct secret *secret, struct buf *out, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail(error, "its command cannot be started: %m");
    pid_t pid = 0;
    int problem = start(secret, ends[1], &pid);
    close(ends[1]);
    usec deadline = clock_now() + SECRET_COMMAND_TIME;
    bool is_read = problem == 0 && read_output(ends[0], deadline, out);
    close(ends[0]);
    if (problem != 0)
        return fail(error, "its command cannot be started: %s", strerrordesc_np(problem));
    int status = 0;
    if (!await_exit(pid, is_read ? deadline : 0, &status) || !is_read)
        return fail(error, "its command printed more than 16 KiB, or took more than 10 seconds");
    return status == 0 || fail(error, "its command ended with status %d",
                               WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

bool secret_fetch(const struct secret *secret, struct buf *out, struct error *error)
{
    return secret->file != NULL ? file_read(secret->file, OUTPUT_MAX, out, error)
                                : run_command(secret, out, error);
}
