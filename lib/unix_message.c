#include "lib/unix_message.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

union rights {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

bool unix_message_send(int link, const void *message, size_t size, int carried)
{
    union rights rights = {.bytes = {0}};
    struct msghdr packet = {.msg_iov = &(struct iovec){(void *)message, size}, .msg_iovlen = 1};
    if (carried >= 0) {
        rights.header.cmsg_len = CMSG_LEN(sizeof carried);
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        memcpy(rights.bytes + CMSG_LEN(0), &carried, sizeof carried);
        packet.msg_control = &rights;
        packet.msg_controllen = sizeof rights;
    }
    return sendmsg(link, &packet, MSG_NOSIGNAL) == (ssize_t)size;
}

bool unix_message_receive(int link, void *message, size_t size, int *carried)
{
    union rights rights = {.bytes = {0}};
    struct msghdr packet = {.msg_iov = &(struct iovec){message, size},
                            .msg_iovlen = 1,
                            .msg_control = &rights,
                            .msg_controllen = carried != NULL ? sizeof rights : 0};
    ssize_t got = recvmsg(link, &packet, MSG_CMSG_CLOEXEC);
    /* A peer that left with messages unread is reported first, and its last words come after. */
    if (got < 0 && errno == ECONNRESET)
        got = recvmsg(link, &packet, MSG_CMSG_CLOEXEC);
    if (got != (ssize_t)size)
        return false;
    if (carried != NULL && packet.msg_controllen > 0)
        memcpy(carried, rights.bytes + CMSG_LEN(0), sizeof *carried);
    else if (carried != NULL)
        *carried = -1;
    return true;
}
