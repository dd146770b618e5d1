/* h1_client.h: the client's end of an HTTP/1.1 connection. It never pipelines. */
#ifndef POSTERN_HTTP_H1_CLIENT_H
#define POSTERN_HTTP_H1_CLIENT_H

#include "proxy/http/connection.h"

/* Takes `stream`. If the peer is a proxy that forwards the requests, `proxy_credentials` points to
 * the value of their Proxy-Authorization, which may be empty. */
struct http_connection *h1_connection_new(struct stream *stream, struct http_limits limits,
                                          const struct span *proxy_credentials);

#endif
