/* A request is one byte. The answer is its length, and then what the errand gave. */
#include "proxy/server/helper.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/file.h"
#include "proxy/server/dossier.h"

#define LINK_FD 3

enum errand {
    ERRAND_LOAD_CONFIG = 1
};

struct helper {
    const struct config_source *source;
    const char *state_dir;
    pid_t pid;
    int link;
};

/* The helper's side */

/* In a process of its own, so that a file that never answers holds up only this errand. */
static _Noreturn void run_errand(const struct helper *helper, int answer_fd)
{
    sigset_t alarm_only;
    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    signal(SIGALRM, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &alarm_only, NULL);
    alarm(ERRAND_SECONDS);
    close(LINK_FD);
    struct buf answer = {0};
    dossier_gather(helper->source, helper->state_dir, &answer);
    _exit(file_write_all(answer_fd, buf_peek(&answer)) ? 0 : 1);
}

/* An errand that did not finish has an empty answer. */
static bool answer_request(const struct helper *helper)
{
    int answer_fd = memfd_create("answer", MFD_CLOEXEC);
    pid_t child = answer_fd >= 0 ? fork() : -1;
    if (child == 0)
        run_errand(helper, answer_fd);
    int status = 0;
    bool is_done = child > 0 && waitpid(child, &status, 0) == child && status == 0;
    int64_t size = is_done ? lseek(answer_fd, 0, SEEK_END) : 0;
    bool is_sent = file_write_all(LINK_FD, (struct span){(const char *)&size, sizeof size});
    for (off_t at = 0; is_sent && at < size;)
        is_sent = sendfile(LINK_FD, answer_fd, &at, (size_t)(size - at)) > 0;
    if (answer_fd >= 0)
        close(answer_fd);
    return is_sent;
}

/* Signals meant for the proxy reach its whole group, and a reader of its stdout waits for every
 * writer to go. */
static _Noreturn void help(const struct helper *helper, int link)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_NAME, "postern-helper", 0UL, 0UL, 0UL);
    if (prctl(PR_SET_DUMPABLE, 0UL, 0UL, 0UL, 0UL) != 0 || dup2(link, LINK_FD) < 0 ||
        dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        _exit(1);
    closefrom(LINK_FD + 1);
    for (char request = 0; read(LINK_FD, &request, 1) == 1 && request == ERRAND_LOAD_CONFIG;)
        if (!answer_request(helper))
            break;
    _exit(0);
}

/* The proxy's side */

struct helper *helper_start(const struct config_source *source, const char *state_dir,
                            struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        fail(error, "cannot make a socket for the helper: %m");
        return NULL;
    }
    struct timeval patience = {.tv_sec = 2 * (time_t)ERRAND_SECONDS};
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    struct helper *helper = mem_alloc(sizeof *helper);
    *helper = (struct helper){source, state_dir, fork(), ends[0]};
    if (helper->pid == 0) {
        close(ends[0]);
        help(helper, ends[1]);
    }
    if (helper->pid < 0) {
        fail(error, "cannot start the helper: %m");
        helper_stop(helper);
        helper = NULL;
    }
    close(ends[1]);
    return helper;
}

void helper_stop(struct helper *helper)
{
    if (helper == NULL)
        return;
    /* One that still answers is idle, and ends at once. Any other is not waited for. */
    if (helper->link >= 0 && close(helper->link) == 0 && helper->pid > 0)
        waitpid(helper->pid, NULL, 0);
    free(helper);
}

static bool receive(int link, char *into, size_t size)
{
    while (size > 0) {
        ssize_t got = recv(link, into, size, 0);
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0)
            return false;
        into += got;
        size -= (size_t)got;
    }
    return true;
}

static bool ask(struct helper *helper, enum errand errand, struct buf *answer, struct error *error)
{
    char request = (char)errand;
    int64_t size = 0;
    if (helper->link >= 0 && send(helper->link, &request, 1, MSG_NOSIGNAL) == 1 &&
        receive(helper->link, (char *)&size, sizeof size) && size >= 0 &&
        receive(helper->link, buf_reserve(answer, (size_t)size + 1), (size_t)size)) {
        buf_commit(answer, (size_t)size);
        return size > 0 ||
               fail(error, "the helper failed, or could not read the files within %d seconds",
                    ERRAND_SECONDS);
    }
    /* A late answer would be taken for the next one. */
    if (helper->link >= 0)
        close(helper->link);
    helper->link = -1;
    return fail(error, "the helper process has ended or does not answer; restart postern");
}

struct config *helper_load_config(struct helper *helper, struct error *error)
{
    struct buf answer = {0};
    struct config *config = ask(helper, ERRAND_LOAD_CONFIG, &answer, error)
                                ? dossier_load(helper->source, buf_peek(&answer), error)
                                : NULL;
    buf_free(&answer);
    return config;
}
