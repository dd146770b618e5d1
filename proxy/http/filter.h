/* filter.h: a channel toward an origin that rewrites the response on its way in, so that the log
 * and the client both get the rewritten one. It undoes any Content-Encoding of a body that is
 * filtered, no faster than its owner takes the result. Such channels stack. */
#ifndef POSTERN_HTTP_FILTER_H
#define POSTERN_HTTP_FILTER_H

#include "proxy/http/channel.h"

/* The most that an encoded body may decode to. */
#define FILTER_DECODED_MAX (16 * GIB)

struct response_filter {
    /* Each head, interim ones too, which it may edit. Returns whether it wants the body. */
    bool (*head)(struct response_filter *filter, struct http_head *head);
    /* Appends what may pass to `out`. Returns NULL, or a constant phrase that fails the response.
     */
    const char *(*body)(struct response_filter *filter, struct span bytes, bool is_last,
                        struct buf *out);
    void (*trailers)(struct response_filter *filter, struct http_fields *trailers,
                     struct arena *arena); /* may be NULL */
    void (*free)(struct response_filter *filter);
    bool keeps_length;
};

/* Who pays for a decoder's memory. */
struct filter_payer {
    /* `more` is negative for what is given back. False if that is too much, though it counts. */
    bool (*charge)(void *owner, int64_t more);
    void *owner;
};

/* Removes the fields that no longer hold once the body's bytes have changed. */
void filter_drop_descriptions(struct http_head *head);

/* Takes `origin`, which has received nothing yet, and `filter`. */
struct channel *filter_channel_new(struct loop *loop, struct channel *origin,
                                   struct response_filter *filter, struct filter_payer payer);

#endif
