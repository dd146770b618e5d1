/* dns.h: the server's side of a DNS message with one question (RFC 1035). */
#ifndef POSTERN_LIB_DNS_H
#define POSTERN_LIB_DNS_H

#include "lib/buf.h"
#include "lib/ip.h"

#define DNS_QUERY_MAX 1232
#define DNS_NAME_MAX 255

enum dns_type {
    DNS_A = 1,
    DNS_AAAA = 28,
    DNS_HTTPS = 65,
};

enum dns_code {
    DNS_NO_ERROR = 0,
    DNS_FORMAT_ERROR = 1,
    DNS_SERVER_FAILURE = 2,
    DNS_NO_SUCH_NAME = 3,
    DNS_NOT_IMPLEMENTED = 4,
    DNS_REFUSED = 5,
};

struct dns_query {
    struct span message; /* its header and, unless it has a flaw, its question */
    enum dns_code flaw;
    /* The labels with dots between. A dot within a label becomes a space, which no host has. */
    char name[DNS_NAME_MAX];
    size_t name_size;
    uint16_t type;
};

/* False if the bytes are no query at all, and deserve no reply. Borrows `bytes`. */
MUST_USE bool dns_read_query(struct span bytes, struct dns_query *query);
/* `address`, if not NULL, is of the family that was asked for. */
void dns_write_reply(struct buf *out, const struct dns_query *query, enum dns_code code,
                     const struct ip *address);

struct dns_type_name {
    char text[12];
};
struct dns_type_name dns_type_name(uint16_t type);

#endif
