/* service.h: what a codec needs in order to serve a client's connection. */
#ifndef POSTERN_HTTP_SERVICE_H
#define POSTERN_HTTP_SERVICE_H

#include "proxy/http/channel.h"

struct http_service {
    struct http_limits limits;
    usec head_timeout;      /* for a whole head, and for the first to begin */
    usec keepalive_timeout; /* between requests */
    /* Takes `head` and attaches to `channel`. A request that cannot be read comes here too, with
     * what there is of its head, and then its channel fails at once. */
    void (*request)(void *owner, struct channel *channel, struct http_head *head);
};

#endif
