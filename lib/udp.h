/* udp.h: a server's UDP socket, which answers from the address that it was asked at. */
#ifndef POSTERN_LIB_UDP_H
#define POSTERN_LIB_UDP_H

#include <sys/types.h>

#include "lib/ip.h"

struct udp_path {
    struct sockaddr_storage peer; /* with the scope of a link-local address */
    socklen_t peer_size;
    struct ip local;
};

/* Returns a bound, non-blocking socket, or -1 with errno set. */
int udp_bind(struct endpoint address);
/* Before the first udp_receive(). */
void udp_prepare(int fd);

/* Returns the datagram's whole size, which may exceed `room`; or -1 with errno set. */
ssize_t udp_receive(int fd, char *bytes, size_t room, struct udp_path *path);
/* A reply that cannot be sent at once is dropped. */
void udp_reply(int fd, struct span bytes, struct udp_path *path);

#endif
