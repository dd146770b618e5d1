/* A configuration comes back on the link, after its length. Any other answer comes on a socket of
 * its own, so that no fetch waits for another. */
#include "proxy/server/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/file.h"
#include "lib/unix_message.h"
#include "proxy/egress/nameservers.h"
#include "proxy/server/config_bundle.h"
#include "proxy/server/helper_secrets.h"

#define LINK_FD 3

enum helper_request {
    HELPER_REQUEST_LOAD_CONFIG = 1,
    HELPER_REQUEST_FETCH_SECRET,
    HELPER_REQUEST_READ_NAMESERVERS,
};

struct request {
    uint64_t helper_request; /* so wide that there is no padding to send */
    struct token_hash secret;
    uint64_t load_in_force;
};

struct helper {
    const struct config_source *source;
    const char *state_dir;
    pid_t pid;
    int link;
    bool is_lost;
    uint64_t loads; /* each side counts them */
    _Atomic uint64_t load_in_force;
    struct known_configs known; /* on the helper's side */
    size_t fetches;
    const char *lasting_state_dir;
};

/* The helper's side */

/* In a process of its own, so that a file that never answers holds up only this request. */
static void begin_helper_request(unsigned seconds)
{
    sigset_t alarm_only;
    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    signal(SIGALRM, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &alarm_only, NULL);
    alarm(seconds);
    close(LINK_FD);
}

static _Noreturn void write_config_bundle(const struct helper *helper, int answer_fd)
{
    begin_helper_request(HELPER_REQUEST_SECONDS);
    struct buf answer = {0};
    config_bundle_gather(helper->source, helper->state_dir, &answer);
    _exit(file_write_all(answer_fd, buf_peek(&answer)) ? 0 : 1);
}

static void learn_secrets(struct helper *helper, int config_bundle_fd, size_t size)
{
    char *config_bundle =
        size > 0 ? mmap(NULL, size, PROT_READ, MAP_SHARED, config_bundle_fd, 0) : MAP_FAILED;
    if (config_bundle == MAP_FAILED)
        return;
    helper->known.offered =
        config_bundle_load(helper->source, (struct span){config_bundle, size}, &(struct error){0});
    munmap(config_bundle, size);
}

static void end_offer(struct known_configs *known, bool is_taken)
{
    if (is_taken)
        known_configs_add(known, known->offered);
    config_release(known->offered);
    known->offered = NULL;
}

static void send_nameservers(const struct helper *helper, int socket_fd)
{
    struct buf list = {0};
    struct error error;
    bool is_read = file_leads_through(RESOLV_CONF_PATH, helper->state_dir)
                       ? fail(&error, RESOLV_CONF_PATH " is reached through the state directory")
                       : nameservers_read(&list, &error);
    helper_secret_answer(socket_fd, is_read ? &list : NULL, &error);
    buf_free(&list);
}

/* The proxy hears of any failure as the socket's closing. */
static void fetch(struct helper *helper, const struct request *request, int socket_fd)
{
    while (waitpid(-1, NULL, WNOHANG) > 0)
        helper->fetches--;
    pid_t child = helper->fetches < (size_t)CONFIGS_KNOWN * SECRETS_MAX ? fork() : -1;
    if (child == 0) {
        begin_helper_request(HELPER_REQUEST_SECONDS + 1); /* a command's own time runs out first */
        if (request->helper_request == HELPER_REQUEST_FETCH_SECRET)
            helper_secret_run(&helper->known, &request->secret, helper->state_dir,
                              helper->lasting_state_dir, socket_fd);
        else
            send_nameservers(helper, socket_fd);
        _exit(0);
    }
    helper->fetches += child > 0;
}

/* A request that did not finish has an empty answer. */
static bool load_config(struct helper *helper)
{
    helper->loads++;
    end_offer(&helper->known, false);
    int answer_fd = memfd_create("answer", MFD_CLOEXEC);
    pid_t child = answer_fd >= 0 ? fork() : -1;
    if (child == 0)
        write_config_bundle(helper, answer_fd);
    int status = 0;
    bool is_done = child > 0 && waitpid(child, &status, 0) == child && status == 0;
    int64_t size = is_done ? lseek(answer_fd, 0, SEEK_END) : 0;
    bool is_sent = file_write_all(LINK_FD, (struct span){(const char *)&size, sizeof size});
    for (off_t at = 0; is_sent && at < size;)
        is_sent = sendfile(LINK_FD, answer_fd, &at, (size_t)(size - at)) > 0;
    learn_secrets(helper, answer_fd, (size_t)size);
    if (answer_fd >= 0)
        close(answer_fd);
    return is_sent;
}

static bool answer_request(struct helper *helper)
{
    struct request request;
    int socket_fd = -1;
    if (!unix_message_receive(LINK_FD, &request, sizeof request, &socket_fd))
        return false;
    if (request.load_in_force == helper->loads)
        end_offer(&helper->known, true);
    if (socket_fd < 0)
        return request.helper_request == HELPER_REQUEST_LOAD_CONFIG && load_config(helper);
    bool is_fetch = request.helper_request == HELPER_REQUEST_FETCH_SECRET ||
                    request.helper_request == HELPER_REQUEST_READ_NAMESERVERS;
    if (is_fetch)
        fetch(helper, &request, socket_fd);
    close(socket_fd);
    return is_fetch;
}

/* Signals meant for the proxy reach its whole group, and a reader of its stdout waits for every
 * writer to go. */
static _Noreturn void help(struct helper *helper, int link)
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
    while (answer_request(helper))
        continue;
    _exit(0);
}

/* The proxy's side */

struct helper *helper_start(const struct config_source *source, const struct config *config,
                            const char *state_dir, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        fail(error, "cannot make a socket for the helper: %m");
        return NULL;
    }
    struct timeval timeout = {.tv_sec = 2 * (time_t)HELPER_REQUEST_SECONDS};
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    struct helper *helper = mem_alloc(sizeof *helper);
    *helper = (struct helper){source, state_dir, fork(), .link = ends[0]};
    if (helper->pid == 0) {
        close(ends[0]);
        helper->lasting_state_dir = config != NULL ? config->lasting_state_dir : state_dir;
        known_configs_add(&helper->known, config);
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
    if (close(helper->link) == 0 && !helper->is_lost && helper->pid > 0)
        waitpid(helper->pid, NULL, 0);
    free(helper);
}

/* Each request says which load is in force, so that taking one never waits for the helper. */
static bool send_request(struct helper *helper, struct request request, int socket_fd)
{
    request.load_in_force = helper->load_in_force;
    return unix_message_send(helper->link, &request, sizeof request, socket_fd);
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

static bool ask_for_config_bundle(struct helper *helper, struct buf *answer, struct error *error)
{
    struct request request = {.helper_request = HELPER_REQUEST_LOAD_CONFIG};
    int64_t size = 0;
    helper->loads++;
    if (!helper->is_lost && send_request(helper, request, -1) &&
        receive(helper->link, (char *)&size, sizeof size) && size >= 0 &&
        receive(helper->link, buf_reserve(answer, (size_t)size + 1), (size_t)size)) {
        buf_commit(answer, (size_t)size);
        return size > 0 ||
               fail(error, "the helper failed, or could not read the files within %d seconds",
                    HELPER_REQUEST_SECONDS);
    }
    /* A late answer would be taken for the next one. */
    shutdown(helper->link, SHUT_RDWR);
    helper->is_lost = true;
    return fail(error, "the helper process has ended or does not answer; restart postern");
}

struct config *helper_load_config(struct helper *helper, struct error *error)
{
    struct buf answer = {0};
    struct config *config = ask_for_config_bundle(helper, &answer, error)
                                ? config_bundle_load(helper->source, buf_peek(&answer), error)
                                : NULL;
    buf_free(&answer);
    return config;
}

void helper_confirm_config(struct helper *helper)
{
    helper->load_in_force = helper->loads;
}

static bool ask_to_fetch(struct helper *helper, struct request request,
                         const struct fetch_request *fetch_request, struct buf *out,
                         struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return fail(error, "cannot make a socket: %m");
    bool is_asked = send_request(helper, request, ends[1]);
    close(ends[1]);
    struct buf details = {0};
    if (fetch_request != NULL)
        helper_secret_write_details(&details, fetch_request);
    is_asked =
        is_asked && file_write_all(ends[0], buf_peek(&details)) && shutdown(ends[0], SHUT_WR) == 0;
    buf_free(&details);
    bool is_fetched = is_asked ? helper_secret_read(ends[0], fetch_request, out, error)
                               : fail(error, "the helper process has ended; restart postern");
    close(ends[0]);
    return is_fetched;
}

bool helper_fetch_secret(struct helper *helper, const struct fetch_request *request,
                         struct fetched *out, struct error *error)
{
    struct request named = {HELPER_REQUEST_FETCH_SECRET,
                            .secret = helper_secret_name(request->secret)};
    struct buf answer = {0};
    bool is_fetched = ask_to_fetch(helper, named, request, &answer, error) &&
                      (out == NULL || fetched_read(out, buf_peek(&answer), error));
    buf_free(&answer);
    return is_fetched;
}

bool helper_read_nameservers(struct helper *helper, struct buf *list, struct error *error)
{
    return ask_to_fetch(helper, (struct request){.helper_request = HELPER_REQUEST_READ_NAMESERVERS},
                        NULL, list, error);
}
