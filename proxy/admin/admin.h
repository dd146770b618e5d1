/* admin.h: the admin API, served on the control thread. */
#ifndef POSTERN_ADMIN_ADMIN_H
#define POSTERN_ADMIN_ADMIN_H

#include <sys/un.h>

#include "proxy/admin/registry.h"
#include "proxy/http/service.h"

#define ADMIN_SOCKET "admin.sock"
#define ADMIN_CONNECTIONS_MAX 64

/* Set the first four and call admin_open(). */
struct admin {
    struct registry *registry;
    const struct config *boot; /* what the process started with */
    const char *proxy_address; /* HOST:PORT of the first proxy listener */
    /* Loads the configuration anew. */
    struct config *(*load)(struct admin *admin, struct error *error);

    struct http_service service;
    struct listener *listener;
    struct list peers;
    size_t peer_count;
    int state_fd;
    usec started;
    bool is_draining;
};

/* By way of the directory's descriptor, since a socket's path may have only 107 bytes. */
struct sockaddr_un admin_socket_address(int state_fd);
/* Listens on ADMIN_SOCKET in the directory `state_fd`, which it borrows. */
MUST_USE bool admin_open(struct admin *admin, int state_fd, struct error *error);
/* Turns the loop until every connection has closed. */
void admin_close(struct admin *admin);

/* Reloads as a call would, and says the result on stderr. */
void admin_reload_by_signal(struct admin *admin);

#endif
