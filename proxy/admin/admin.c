/* The admin socket, and the connections to it. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "lib/tcp.h"
#include "proxy/admin/call.h"
#include "proxy/http/h1_server.h"
#include "proxy/ingress/listener.h"

#define BACKLOG 1024

static void on_peer_closed(struct task *task)
{
    struct api_peer *peer = CONTAINER_OF(task, struct api_peer, on_closed);
    peer->admin->peer_count--;
    list_remove(&peer->link);
    free(peer);
}

/* Idle connections make way, so that a harness that leaks them cannot lock out the kill switch. */
static void make_room(struct admin *admin)
{
    list_each (link, &admin->peers) {
        struct api_peer *peer = CONTAINER_OF(link, struct api_peer, link);
        if (!peer->is_calling && !peer->is_leaving) {
            peer->is_leaving = true;
            tcp_stream_interrupt(peer->socket);
            return;
        }
    }
}

static void on_accepted(void *owner, enum door door, int fd, struct endpoint address)
{
    (void)door, (void)address;
    struct admin *admin = owner;
    if (admin->peer_count >= ADMIN_CONNECTIONS_MAX)
        make_room(admin);
    struct ucred user = {0};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &user, &(socklen_t){sizeof user});
    struct api_peer *peer = mem_zalloc(1, sizeof *peer);
    snprintf(peer->who, sizeof peer->who, "uid %u, pid %d", user.uid, user.pid);
    peer->admin = admin;
    peer->socket = tcp_stream_new(admin->registry->loop, fd);
    peer->on_closed.run = on_peer_closed;
    tcp_stream_when_freed(peer->socket, &peer->on_closed);
    list_append(&admin->peers, &peer->link);
    admin->peer_count++;
    h1_serve(peer->socket, &admin->service, peer);
}

struct sockaddr_un admin_socket_address(int state_fd)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" ADMIN_SOCKET, state_fd);
    return address;
}

/* The socket has its mode before it has a name. */
static int bind_socket(int state_fd)
{
    struct sockaddr_un address = admin_socket_address(state_fd);
    unlinkat(state_fd, ADMIN_SOCKET, 0);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 ||
        (fchmod(fd, 0600) == 0 && bind(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
         listen(fd, BACKLOG) == 0))
        return fd;
    int error = errno;
    close(fd);
    errno = error;
    return -1;
}

bool admin_open(struct admin *admin, int state_fd, struct error *error)
{
    static const struct listener_events events = {.accepted = on_accepted};
    admin->service = (struct http_service){
        .limits = {.head_size = 64 * KIB, .field_count = 256},
        .head_timeout = 30 * SECOND,
        .keepalive_timeout = 2 * MINUTE,
        .request = api_begin,
    };
    list_init(&admin->service.served);
    list_init(&admin->peers);
    admin->state_fd = state_fd;
    admin->started = clock_wall();
    int fd = bind_socket(state_fd);
    if (fd < 0)
        return fail(error, "cannot listen on %s/" ADMIN_SOCKET ": %m", admin->boot->state_dir);
    admin->listener =
        listener_start((struct door_socket){DOOR_ADMIN, fd}, admin->registry->loop, &events, admin);
    return true;
}

void admin_close(struct admin *admin)
{
    if (admin->listener == NULL)
        return;
    listener_close(admin->listener);
    unlinkat(admin->state_fd, ADMIN_SOCKET, 0);
    while (admin->peer_count > 0) {
        list_each (link, &admin->peers) {
            struct api_peer *peer = CONTAINER_OF(link, struct api_peer, link);
            if (!peer->is_committing)
                tcp_stream_interrupt(peer->socket);
        }
        loop_turn(admin->registry->loop);
    }
}
