/* connection.h: the client's end of a connection to an origin, whichever codec speaks on it. */
#ifndef POSTERN_HTTP_CONNECTION_H
#define POSTERN_HTTP_CONNECTION_H

#include "proxy/http/channel.h"

struct http_connection_events {
    /* Its last exchange ended cleanly, and it can carry another. */
    void (*idle)(void *owner);
    /* It has closed its stream and is gone. */
    void (*closed)(void *owner);
};

struct http_connection;

struct http_connection_ops {
    struct channel *(*open)(struct http_connection *connection);
    void (*close)(struct http_connection *connection);
};

struct http_connection {
    const struct http_connection_ops *ops;
    const struct http_connection_events *events;
    void *owner;
};

/* A channel for one exchange, on a connection that is new or idle. */
static inline struct channel *http_connection_open(struct http_connection *connection)
{
    return connection->ops->open(connection);
}

/* Closes an idle connection; `closed` is reported at once. */
static inline void http_connection_close(struct http_connection *connection)
{
    connection->ops->close(connection);
}

#endif
