/* The firewall limits each sender's reports. The limit here is on all of them together. */
#include "proxy/server/packets.h"

#include <errno.h>
#include <libmnl/libmnl.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdlib.h>

#include "lib/jw.h"
#include "lib/packet.h"

#define RECORDS_PER_SECOND 200
#define READS_IN_A_TURN 16
#define REPORTS_SIZE (16 * KIB)
#define COPIED_BYTES 256
#define REASON_MAX 64

/* A port under `sandbox.ports`, and the first of its addresses. */
struct binding {
    char port[IFNAMSIZ];
    struct ip address;
};

struct packets {
    struct mnl_socket *netlink;
    struct binding *bindings; /* copied: the firewall does not follow a reload either */
    size_t binding_count;

    struct audit_port *audit; /* NULL until it is started */
    struct directory *directory;
    struct event readable;
    struct meter meter;
    int64_t unrecorded;
    struct timer summary;
    _Alignas(struct nlmsghdr) char buffer[REPORTS_SIZE];
};

struct report {
    struct span reason, bytes;
    uint16_t ethertype;
    uint32_t interface, port; /* indexes; the port is 0 unless a bridge's is known */
};

static int read_attribute(const struct nlattr *attribute, void *context)
{
    struct report *report = context;
    struct span value = {mnl_attr_get_payload(attribute), mnl_attr_get_payload_len(attribute)};
    switch (mnl_attr_get_type(attribute)) {
    case NFULA_PACKET_HDR:
        report->ethertype = ntohs(mnl_attr_get_u16(attribute));
        break;
    case NFULA_PREFIX:
        report->reason = span_take(span_cut(&value, '\0'), REASON_MAX);
        break;
    case NFULA_PAYLOAD:
        report->bytes = value;
        break;
    case NFULA_IFINDEX_INDEV:
        report->interface = ntohl(mnl_attr_get_u32(attribute));
        break;
    case NFULA_IFINDEX_PHYSINDEV:
        report->port = ntohl(mnl_attr_get_u32(attribute));
        break;
    default:
        break;
    }
    return MNL_CB_OK;
}

/* A bound port says who sent a packet. Its source address does so only once it has been checked:
 * else a sandbox could fill its neighbour's history. */
static struct session *find_sender(const struct packets *p, const struct report *report,
                                   const char *interface, const struct packet *packet)
{
    for (size_t i = 0; i < p->binding_count; i++)
        if (strcmp(p->bindings[i].port, interface) == 0)
            return directory_at_source(p->directory, p->bindings[i].address);
    bool is_checked = span_equal(report->reason, SPAN("no_route")) ||
                      span_equal(report->reason, SPAN("not_a_listener"));
    return is_checked && packet->has_addresses
               ? directory_at_source(p->directory, packet->source.ip)
               : NULL;
}

static void record_packet(struct packets *p, const struct report *report)
{
    char interface[IFNAMSIZ] = "";
    if_indextoname(report->port != 0 ? report->port : report->interface, interface);
    struct packet packet = packet_read(report->ethertype, report->bytes);
    struct session *session = find_sender(p, report, interface, &packet);

    struct buf *record = audit_event_begin(p->audit, "packet");
    if (session != NULL)
        session_describe(session, record);
    session_release(session);
    jw_string(record, "decision", "deny");
    jw_text(record, "reason", report->reason);
    if (interface[0] != '\0')
        jw_string(record, "interface", interface);
    jw_string(record, "protocol", packet.protocol);
    if (packet.has_addresses) {
        jw_string(record, "source", ip_text(packet.source.ip).text);
        jw_string(record, "destination", ip_text(packet.destination.ip).text);
    }
    if (packet.has_ports) {
        jw_number(record, "source_port", packet.source.port);
        jw_number(record, "port", packet.destination.port);
    }
    audit_event_end(p->audit);
}

static int on_report(const struct nlmsghdr *message, void *context)
{
    struct packets *p = context;
    struct report report = {0};
    if (NFNL_MSG_TYPE(message->nlmsg_type) != NFULNL_MSG_PACKET)
        return MNL_CB_OK;
    if (!audit_is_available(p->audit) || meter_add(&p->meter, clock_now()) > RECORDS_PER_SECOND) {
        if (p->unrecorded++ == 0)
            timer_start(&p->summary, SECOND);
    } else if (mnl_attr_parse(message, sizeof(struct nfgenmsg), read_attribute, &report) >= 0) {
        record_packet(p, &report);
    }
    return MNL_CB_OK;
}

static void record_summary(struct packets *p)
{
    struct buf *record = audit_event_begin(p->audit, "suppressed");
    jw_number(record, "count", p->unrecorded);
    jw_object(record, "reasons");
    jw_number(record, "packet", p->unrecorded);
    jw_object_end(record);
    audit_event_end(p->audit);
    p->unrecorded = 0;
}

static void on_summary_due(struct timer *timer)
{
    struct packets *p = CONTAINER_OF(timer, struct packets, summary);
    if (audit_is_available(p->audit))
        record_summary(p);
    else
        timer_start(timer, SECOND);
}

/* A few reads at a time, since signals and the operator's calls share this loop. */
static void on_readable(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    struct packets *p = context;
    for (int i = 0; i < READS_IN_A_TURN; i++) {
        ssize_t size = mnl_socket_recvfrom(p->netlink, p->buffer, sizeof p->buffer);
        if (size < 0)
            return;
        mnl_cb_run(p->buffer, (size_t)size, 0, 0, on_report, p);
    }
}

static bool subscribe(struct packets *p, uint16_t group)
{
    struct nlmsghdr *request = mnl_nlmsg_put_header(p->buffer);
    request->nlmsg_type = NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_CONFIG;
    request->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK;
    struct nfgenmsg *header = mnl_nlmsg_put_extra_header(request, sizeof *header);
    header->res_id = htons(group);
    struct nfulnl_msg_config_mode mode = {htonl(COPIED_BYTES), NFULNL_COPY_PACKET, 0};
    mnl_attr_put_u8(request, NFULA_CFG_CMD, NFULNL_CFG_CMD_BIND);
    mnl_attr_put(request, NFULA_CFG_MODE, sizeof mode, &mode);
    mnl_attr_put_u32(request, NFULA_CFG_QTHRESH, htonl(1)); /* no batches, so times are true */
    if (mnl_socket_sendto(p->netlink, request, request->nlmsg_len) < 0)
        return false;
    ssize_t size = mnl_socket_recvfrom(p->netlink, p->buffer, sizeof p->buffer);
    return size >= 0 && mnl_cb_run(p->buffer, (size_t)size, 0, 0, NULL, NULL) != MNL_CB_ERROR;
}

static void copy_bindings(struct packets *p, const struct sandbox_config *sandbox)
{
    p->bindings = mem_zalloc(sandbox->port_count + 1, sizeof *p->bindings);
    for (size_t i = 0; i < sandbox->port_count; i++) {
        struct binding *binding = &p->bindings[p->binding_count++];
        memcpy(binding->port, sandbox->ports[i].name, strlen(sandbox->ports[i].name));
        binding->address = sandbox->ports[i].addresses.items[0];
    }
}

struct packets *packets_open(const struct sandbox_config *sandbox)
{
    if (sandbox->interface_count == 0)
        return NULL;
    struct packets *p = mem_zalloc(1, sizeof *p);
    copy_bindings(p, sandbox);
    p->netlink = mnl_socket_open2(NETLINK_NETFILTER, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (p->netlink != NULL && subscribe(p, (uint16_t)sandbox->log_group))
        return p;
    if (errno == EPERM)
        say("warning: dropped packets will not be recorded: that needs CAP_NET_ADMIN at start-up, "
            "and a sandbox.log_group that no other program reads");
    else
        say("warning: dropped packets will not be recorded: cannot read the firewall's log: %m");
    packets_close(p);
    return NULL;
}

void packets_start(struct packets *p, struct loop *loop, struct audit_port *audit,
                   struct directory *directory)
{
    if (p == NULL)
        return;
    p->audit = audit;
    p->directory = directory;
    timer_init(&p->summary, loop, on_summary_due);
    event_assign(&p->readable, loop_base(loop), mnl_socket_get_fd(p->netlink), EV_READ | EV_PERSIST,
                 on_readable, p);
    if (event_add(&p->readable, NULL) != 0)
        fatal("cannot watch for dropped packets: %m");
}

void packets_close(struct packets *p)
{
    if (p == NULL)
        return;
    if (p->audit != NULL) {
        event_del(&p->readable);
        timer_stop(&p->summary);
    }
    if (p->unrecorded > 0)
        record_summary(p);
    if (p->netlink != NULL)
        mnl_socket_close(p->netlink);
    free(p->bindings);
    free(p);
}
