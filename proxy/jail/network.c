/* The jail's network: loopback alone, answering for every IPv4 address, so that a client that
 * dials an address of its own choosing is refused on the record and not by the kernel. */
#include <arpa/inet.h>
#include <errno.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <unistd.h>

#include "lib/tcp.h"
#include "lib/udp.h"
#include "proxy/jail/inside.h"

#define LOOPBACK_INDEX 1

struct attribute {
    struct rtattr header;
    uint32_t value;
};

static struct attribute attribute_of(unsigned short type, uint32_t value)
{
    return (struct attribute){{sizeof(struct attribute), type}, value};
}

static bool ask_kernel(int fd, uint16_t type, void *body, size_t size)
{
    struct nlmsghdr header = {
        .nlmsg_len = (uint32_t)NLMSG_LENGTH(size),
        .nlmsg_type = type,
        .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE,
    };
    struct iovec parts[] = {{&header, sizeof header}, {body, size}};
    struct {
        struct nlmsghdr header;
        struct nlmsgerr result;
    } reply;
    if (sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)}, 0) < 0 ||
        recv(fd, &reply, sizeof reply, 0) != sizeof reply)
        return false;
    errno = -reply.result.error;
    return errno == 0;
}

static bool configure_loopback(struct error *error)
{
    struct ifinfomsg up = {.ifi_index = LOOPBACK_INDEX, .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
    struct {
        struct ifaddrmsg header;
        struct attribute local;
    } address = {
        {.ifa_family = AF_INET, .ifa_prefixlen = 32, .ifa_index = LOOPBACK_INDEX},
        attribute_of(IFA_LOCAL, inet_addr(JAIL_ADDRESS)),
    };
    struct {
        struct rtmsg header;
        struct attribute interface;
    } everything = {
        {.rtm_family = AF_INET,
         .rtm_table = RT_TABLE_LOCAL,
         .rtm_protocol = RTPROT_BOOT,
         .rtm_scope = RT_SCOPE_HOST,
         .rtm_type = RTN_LOCAL},
        attribute_of(RTA_OIF, LOOPBACK_INDEX),
    };
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    bool done = (fd >= 0 && ask_kernel(fd, RTM_SETLINK, &up, sizeof up) &&
                 ask_kernel(fd, RTM_NEWADDR, &address, sizeof address) &&
                 ask_kernel(fd, RTM_NEWROUTE, &everything, sizeof everything)) ||
                fail(error, "cannot set up the jail's network: %m");
    if (fd >= 0)
        close(fd);
    return done;
}

bool network_build(struct door_socket *sockets, struct error *error)
{
    static const struct {
        enum door door;
        int (*open)(struct endpoint address);
        const char *address;
    } doors[JAIL_SOCKET_COUNT] = {
        {DOOR_PROXY, tcp_listen, JAIL_PROXY},
        {DOOR_TRANSPARENT, tcp_listen, "0.0.0.0:80"},
        {DOOR_TRANSPARENT, tcp_listen, "0.0.0.0:443"},
        {DOOR_DNS, tcp_listen, "0.0.0.0:53"},
        {DOOR_DNS, udp_bind, "0.0.0.0:53"},
    };
    if (!configure_loopback(error))
        return false;
    for (size_t i = 0; i < COUNT_OF(doors); i++) {
        struct endpoint address;
        if (!endpoint_parse(span_of(doors[i].address), &address))
            fatal("%s is no address", doors[i].address);
        sockets[i] = (struct door_socket){doors[i].door, doors[i].open(address)};
        if (sockets[i].fd < 0)
            return fail(error, "cannot listen on %s in the jail: %m", doors[i].address);
    }
    return true;
}
