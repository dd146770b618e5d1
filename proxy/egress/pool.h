/* pool.h: one worker's connections to origins, kept for reuse by the same session, scheme, host
 * and port. */
#ifndef POSTERN_EGRESS_POOL_H
#define POSTERN_EGRESS_POOL_H

#include "proxy/egress/egress.h"
#include "proxy/policy/guard.h"

struct pool;

struct pool *pool_new(struct loop *loop, struct http_limits limits, usec idle_timeout,
                      size_t most_idle);
/* Every connection is idle by then. */
void pool_free(struct pool *pool);

/* Gives `call` a channel on an idle connection, if there is one whose address the call's own rule
 * may reach. */
bool pool_take(struct pool *pool, const struct gateway *gateway, struct call *call);
/* Takes `stream`, newly made for `call`, and gives the call the first channel on it. */
void pool_adopt(struct pool *pool, struct stream *stream, struct endpoint address,
                struct call *call);

#endif
