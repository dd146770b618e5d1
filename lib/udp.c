#include "lib/udp.h"

#include <netinet/in.h>

#include "lib/file.h"

#define V4_OFFSET 12 /* in a mapped address */

union control {
    struct cmsghdr alignment;
    char bytes[CMSG_SPACE(sizeof(struct in6_pktinfo)) + CMSG_SPACE(sizeof(struct in_pktinfo))];
};

static void turn_on(int fd, int level, int name)
{
    setsockopt(fd, level, name, &(int){1}, sizeof(int));
}

int udp_bind(struct endpoint address)
{
    struct sockaddr_storage storage;
    socklen_t size = endpoint_to_sockaddr(address, &storage);
    int fd = socket(storage.ss_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (storage.ss_family == AF_INET6)
        turn_on(fd, IPPROTO_IPV6, IPV6_V6ONLY);
    if (bind(fd, (struct sockaddr *)&storage, size) == 0)
        return fd;
    file_close_keeping_errno(fd);
    return -1;
}

/* Whichever does not suit the socket's family fails harmlessly. */
void udp_prepare(int fd)
{
    turn_on(fd, IPPROTO_IP, IP_PKTINFO);
    turn_on(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO);
}

/* A datagram that was queued before udp_prepare() has only the address in its own header. */
static struct in_addr local_v4_in(const struct cmsghdr *control)
{
    struct in_pktinfo info;
    memcpy(&info, CMSG_DATA(control), sizeof info);
    return info.ipi_spec_dst.s_addr != INADDR_ANY ? info.ipi_spec_dst : info.ipi_addr;
}

static struct ip local_address_of(struct msghdr *message)
{
    struct ip ip = {{[10] = 0xff, 0xff}};
    for (struct cmsghdr *c = CMSG_FIRSTHDR(message); c != NULL; c = CMSG_NXTHDR(message, c)) {
        if (c->cmsg_level == IPPROTO_IP && c->cmsg_type == IP_PKTINFO)
            memcpy(ip.bytes + V4_OFFSET, (struct in_addr[]){local_v4_in(c)},
                   sizeof(struct in_addr));
        else if (c->cmsg_level == IPPROTO_IPV6 && c->cmsg_type == IPV6_PKTINFO)
            memcpy(ip.bytes, CMSG_DATA(c) + offsetof(struct in6_pktinfo, ipi6_addr),
                   sizeof ip.bytes);
    }
    return ip;
}

static struct msghdr message_on(struct udp_path *path, struct iovec *bytes, union control *control)
{
    return (struct msghdr){
        .msg_name = &path->peer,
        .msg_namelen = path->peer_size,
        .msg_iov = bytes,
        .msg_iovlen = 1,
        .msg_control = control->bytes,
        .msg_controllen = sizeof control->bytes,
    };
}

ssize_t udp_receive(int fd, char *bytes, size_t room, struct udp_path *path)
{
    union control control;
    struct iovec vector = {.iov_len = room};
    vector.iov_base = bytes;
    path->peer_size = sizeof path->peer;
    struct msghdr message = message_on(path, &vector, &control);
    ssize_t size = recvmsg(fd, &message, MSG_TRUNC | MSG_DONTWAIT);
    if (size >= 0) {
        path->peer_size = message.msg_namelen;
        path->local = local_address_of(&message);
    }
    return size;
}

static void set_control(struct msghdr *message, int level, int type, const void *value, size_t size)
{
    struct cmsghdr *header = message->msg_control;
    *header = (struct cmsghdr){.cmsg_len = CMSG_LEN(size), .cmsg_level = level, .cmsg_type = type};
    memcpy(CMSG_DATA(header), value, size);
    message->msg_controllen = CMSG_SPACE(size);
}

void udp_reply(int fd, struct span bytes, struct udp_path *path)
{
    union control control = {.bytes = {0}};
    struct iovec vector = {(char *)bytes.ptr, bytes.len};
    struct msghdr message = message_on(path, &vector, &control);
    struct in_pktinfo v4 = {0};
    struct in6_pktinfo v6 = {0};
    memcpy(&v4.ipi_spec_dst, path->local.bytes + V4_OFFSET, sizeof v4.ipi_spec_dst);
    memcpy(&v6.ipi6_addr, path->local.bytes, sizeof v6.ipi6_addr);
    if (path->peer.ss_family == AF_INET)
        set_control(&message, IPPROTO_IP, IP_PKTINFO, &v4, sizeof v4);
    else
        set_control(&message, IPPROTO_IPV6, IPV6_PKTINFO, &v6, sizeof v6);
    sendmsg(fd, &message, MSG_DONTWAIT);
}
