/* The outside of a jail, which stands in for the command before the shell and the terminal.
 *
 * The jail stays in our process group, so that a pipeline or a script around it shares the
 * terminal as ever. That group has no number inside, though, and a shell in there needs one. So
 * when the job is ours alone, the jail gets a group of its own and we lend it the terminal. */
#include "proxy/jail/jail.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proxy/jail/after_run.h"
#include "proxy/jail/cgroup.h"
#include "proxy/jail/init.h"
#include "proxy/jail/init_channel.h"
#include "proxy/jail/network.h"
#include "proxy/jail/streams.h"

#define NAMESPACES (CLONE_NEWUSER | CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC)

struct jail {
    pid_t init; /* -1 before it starts, and once it is reaped */
    pid_t after_run;
    int link, signals;
    struct streams *streams;
    char *cgroup;   /* or NULL */
    unsigned epoch; /* as in a link_message */
    bool has_own_group;
    int terminal; /* the standard descriptor on which we were in the foreground, or -1 */
};

/* A directory would lead to the files outside, and most sockets can be pointed elsewhere. */
static bool is_harmless(int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || S_ISDIR(status.st_mode))
        return false;
    if (!S_ISSOCK(status.st_mode))
        return true;
    struct sockaddr_storage peer = {0};
    int type = 0;
    return getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0 &&
           getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) == 0 &&
           peer.ss_family == AF_UNIX && type == SOCK_STREAM;
}

static bool check_standard_descriptors(struct error *error)
{
    static const char *const names[] = {"stdin", "stdout", "stderr"};
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (!is_harmless(fd))
            return fail(error,
                        "%s is a network socket or a directory, and so a way out of the jail; put "
                        "a pipe between",
                        names[fd]);
    return true;
}

static bool is_in_foreground(int fd)
{
    return getpgrp() > 0 && tcgetpgrp(fd) == getpgrp();
}

static bool is_pipe(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode);
}

static void study_terminal(struct jail *jail)
{
    for (int fd = STDERR_FILENO; fd >= STDIN_FILENO; fd--)
        if (is_in_foreground(fd))
            jail->terminal = fd;
    jail->has_own_group = jail->terminal == STDIN_FILENO && getpgrp() == getpid() &&
                          isatty(STDOUT_FILENO) && !is_pipe(STDERR_FILENO);
}

/* Signals that this process earns by its own faults are left alone. */
static int take_signals(struct init *init)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS};
    sigset_t taken;
    sigfillset(&taken);
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigdelset(&taken, faults[i]);
    sigprocmask(SIG_BLOCK, &taken, &init->blocked);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &init->on_child);
    /* Blocked, but they tell of our own children and writes. */
    sigdelset(&taken, SIGCHLD);
    sigdelset(&taken, SIGPIPE);
    sigdelset(&taken, SIGXFSZ);
    return signalfd(-1, &taken, SFD_NONBLOCK | SFD_CLOEXEC);
}

static bool start_init(struct jail *jail, const struct jail_plan *plan, struct error *error)
{
    struct init init = {.plan = plan,
                        .streams = jail->streams,
                        .uid = geteuid(),
                        .gid = getegid(),
                        .has_own_group = jail->has_own_group};
    int ends[2];
    jail->signals = take_signals(&init);
    if (jail->signals < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return fail(error, "cannot prepare a jail: %m");
    jail->link = ends[0];
    init.link = ends[1];
    jail->init = (pid_t)syscall(SYS_clone, NAMESPACES | SIGCHLD, NULL, NULL, NULL, NULL);
    if (jail->init == 0)
        init_run(&init);
    if (jail->init < 0)
        fail(error,
             "cannot make namespaces (%m), and nothing is run without a network of its own; see "
             "whether user.max_user_namespaces, AppArmor or a container's profile forbids them");
    else
        jail->cgroup = cgroup_new(&plan->limits, jail->init);
    close(ends[1]);
    return jail->init > 0 && (!jail->has_own_group || setpgid(jail->init, jail->init) == 0 ||
                              fail(error, "cannot give the jail a process group: %m"));
}

struct jail *jail_new(const struct jail_plan *plan, struct error *error)
{
    struct jail *jail = mem_alloc(sizeof *jail);
    *jail = (struct jail){.init = -1, .link = -1, .signals = -1, .terminal = -1};
    study_terminal(jail);
    if (check_standard_descriptors(error) && (jail->streams = streams_new(error)) != NULL &&
        start_init(jail, plan, error) &&
        (jail->after_run = after_run_start(plan, jail->init, error)) > 0)
        return jail;
    jail_free(jail);
    return NULL;
}

static bool notify(struct jail *jail, struct link_message *message, int *carried,
                   struct error *error)
{
    if (!link_receive(jail->link, message, carried))
        return fail(error, "the jail was killed");
    return message->kind != LINK_FAILURE || fail(error, "%s", message->text);
}

bool jail_connect(struct jail *jail, struct span ca_pem, struct listen_socket *sockets,
                  struct error *error)
{
    struct link_message message = {.kind = LINK_CA};
    snprintf(message.text, sizeof message.text, "%.*s", SPAN_ARG(ca_pem));
    link_send(jail->link, message, -1);
    for (size_t i = 0; i < JAIL_SOCKETS; i++) {
        if (!notify(jail, &message, &sockets[i].fd, error) ||
            (sockets[i].fd < 0 && i < JAIL_TRANSPARENT_V6 &&
             !fail(error, "too many files are open; raise `ulimit -n`"))) {
            while (i > 0)
                close(sockets[--i].fd);
            return false;
        }
        sockets[i].listener_kind = (enum listener_kind)message.number;
    }
    return true;
}

/* False unless it was ours to lend. */
static bool lend_terminal(const struct jail *jail)
{
    return jail->has_own_group && is_in_foreground(jail->terminal) &&
           tcsetpgrp(jail->terminal, jail->init) == 0;
}

/* From a group that has died with the jail, and not from a shell that has taken it meanwhile. */
static void reclaim_terminal(const struct jail *jail)
{
    pid_t holder = jail->terminal >= 0 ? tcgetpgrp(jail->terminal) : -1;
    if (holder > 1 && kill(-holder, 0) != 0 && errno == ESRCH)
        tcsetpgrp(jail->terminal, getpgrp());
}

static void pass_on(struct jail *jail, int number)
{
    if (number == SIGCONT) {
        lend_terminal(jail);
        jail->epoch++;
    }
    link_send(jail->link,
              (struct link_message){.kind = LINK_SIGNAL, .number = number, .epoch = jail->epoch},
              -1);
}

/* Has the signal do to this process what it does by default. */
static void raise_default(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    signal(number, SIG_DFL);
    raise(number);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    pthread_sigmask(SIG_BLOCK, &only, NULL);
}

static void stop_alike(struct jail *jail, int number)
{
    /* Whoever sent that to the command alone will continue the command alone. */
    if (number == SIGSTOP && !jail->has_own_group)
        return;
    /* `fg` on a running job gives us the terminal, and no sign of it. */
    if ((number != SIGTTIN && number != SIGTTOU) || !lend_terminal(jail))
        raise_default(number);
    /* With no shell to continue us, the kernel did not stop us, and the command must go on too. */
    sigset_t pending;
    if (sigpending(&pending) == 0 && !sigismember(&pending, SIGCONT))
        pass_on(jail, SIGCONT);
}

static bool attend(struct jail *jail, int proxy, int *status, struct error *error)
{
    for (;;) {
        struct pollfd watches[3 + STREAMS_WATCH_COUNT] = {
            {jail->link, POLLIN, 0}, {jail->signals, POLLIN, 0}, {proxy, POLLIN, 0}};
        streams_watch(jail->streams, &watches[3]);
        if (poll(watches, COUNT_OF(watches), -1) < 0 && errno != EINTR)
            return fail(error, "cannot wait for the command: %m");
        if (watches[2].revents != 0)
            return fail(error, "the proxy has ended");
        streams_copy(jail->streams);
        struct signalfd_siginfo info;
        while (read(jail->signals, &info, sizeof info) == sizeof info)
            pass_on(jail, (int)info.ssi_signo);
        if (watches[0].revents == 0)
            continue;
        struct link_message message;
        if (!notify(jail, &message, NULL, error))
            return false;
        *status = message.number;
        if (!WIFSTOPPED(*status))
            return true;
        if (message.epoch == jail->epoch)
            stop_alike(jail, WSTOPSIG(*status));
    }
}

/* Init is reaped only once every other process inside has been. */
static void end_init(struct jail *jail)
{
    if (jail->init < 0)
        return;
    kill(jail->init, SIGKILL);
    waitpid(jail->init, NULL, 0);
    jail->init = -1;
    reclaim_terminal(jail);
}

bool jail_run(struct jail *jail, int proxy, int *status, struct error *error)
{
    lend_terminal(jail);
    link_send(jail->link, (struct link_message){.kind = LINK_START}, -1);
    bool has_ended = attend(jail, proxy, status, error);
    end_init(jail);
    if (!streams_finish(jail->streams) && has_ended && *status == 0)
        *status = W_EXITCODE(EXIT_FAILURE, 0);
    return has_ended;
}

void jail_free(struct jail *jail)
{
    if (jail == NULL)
        return;
    end_init(jail);
    if (jail->link >= 0)
        close(jail->link);
    if (jail->signals >= 0)
        close(jail->signals);
    streams_free(jail->streams);
    after_run_wait(jail->after_run);
    cgroup_free(jail->cgroup);
    free(jail);
}

int jail_exit_alike(int status)
{
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    prctl(PR_SET_DUMPABLE, 0UL, 0UL, 0UL, 0UL); /* a core of this process would explain nothing */
    raise_default(WTERMSIG(status));
    return 128 + WTERMSIG(status);
}
