/* proxy_header.h: the line or block with which a load balancer opens a connection, to say whose it
 * is (the PROXY protocol, versions 1 and 2). */
#ifndef POSTERN_LIB_PROXY_HEADER_H
#define POSTERN_LIB_PROXY_HEADER_H

#include "lib/ip.h"

/* The most bytes that one of version 2 may take, with its extensions. */
#define PROXY_HEADER_MAX (4 * KIB)

struct proxy_header {
    enum {
        PROXY_HEADER_INCOMPLETE, /* call again with these bytes and more */
        PROXY_HEADER_INVALID,
        PROXY_HEADER_LOCAL, /* it names no TCP client: the connection is the balancer's own */
        PROXY_HEADER_RELAYED,
    } result;
    size_t size;            /* of one that is whole */
    struct endpoint source; /* of one that is relayed */
};

/* `bytes` is all that has arrived so far. */
struct proxy_header proxy_header_read(struct span bytes);

#endif
