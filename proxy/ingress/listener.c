#include "proxy/ingress/listener.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/tcp.h"

/* So that a flood of new connections leaves time for those already here. */
#define MOST_IN_A_TURN 64
#define REST_TIME (50 * MILLISECOND)

struct listener {
    int fd;
    enum door door;
    struct event event;
    struct timer rest;
    listener_accepted *accepted; /* NULL until it is started */
    void *context;
};

static const char *advice_for(int error)
{
    switch (error) {
    case EADDRINUSE:
        return "the port is in use; stop what holds it, or choose another with --listen";
    case EADDRNOTAVAIL:
        return "this machine has no such address";
    case EACCES:
        return "only root may use that port; choose one above 1023";
    default:
        return strerrordesc_np(error);
    }
}

struct listener *listener_open(enum door door, struct endpoint address, struct error *error)
{
    int fd = tcp_listen(address);
    if (fd < 0) {
        const char *advice = advice_for(errno);
        fail(error, "cannot listen on %s: %s", endpoint_text(address).text, advice);
        return NULL;
    }
    struct listener *listener = mem_zalloc(1, sizeof *listener);
    listener->fd = fd;
    listener->door = door;
    return listener;
}

struct endpoint listener_address(const struct listener *listener)
{
    return tcp_local_address(listener->fd);
}

static void watch(struct listener *listener)
{
    if (event_add(&listener->event, NULL) != 0)
        timer_start(&listener->rest, REST_TIME);
}

static void on_rested(struct timer *timer)
{
    watch(CONTAINER_OF(timer, struct listener, rest));
}

/* False if there is no more to accept for now. */
static bool accept_one(struct listener *listener)
{
    struct sockaddr_storage peer;
    int fd = accept4(listener->fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer},
                     SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) {
        listener->accepted(listener->context, listener->door, fd,
                           endpoint_from_sockaddr((struct sockaddr *)&peer));
        return true;
    }
    /* Out of descriptors or memory, the socket stays readable and the loop would spin. */
    if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
        event_del(&listener->event);
        timer_start(&listener->rest, REST_TIME);
    }
    return false;
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    for (int i = 0; i < MOST_IN_A_TURN; i++)
        if (!accept_one(context))
            return;
}

void listener_start(struct listener *listener, struct loop *loop, listener_accepted *accepted,
                    void *context)
{
    listener->accepted = accepted;
    listener->context = context;
    timer_init(&listener->rest, loop, on_rested);
    event_assign(&listener->event, loop_base(loop), listener->fd, EV_READ | EV_PERSIST, on_readable,
                 listener);
    watch(listener);
}

void listener_close(struct listener *listener)
{
    if (listener->accepted != NULL) {
        event_del(&listener->event);
        timer_stop(&listener->rest);
    }
    close(listener->fd);
    free(listener);
}
