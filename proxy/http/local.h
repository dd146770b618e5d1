/* local.h: a channel that answers by itself, in place of an origin. */
#ifndef POSTERN_HTTP_LOCAL_H
#define POSTERN_HTTP_LOCAL_H

#include "proxy/http/channel.h"

#define LOCAL_BODY_MAX (16 * KIB)

/* Called once the request has ended, with its body, or with more than LOCAL_BODY_MAX bytes of a
 * longer one. Fills in the response's status and fields, and appends its body. */
typedef void local_answer(void *context, struct span request_body, struct http_head *response,
                          struct buf *body);

struct channel *local_channel_new(struct loop *loop, local_answer *answer, void *context);

#endif
