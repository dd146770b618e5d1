/* connection.h: the client's end of a connection to an origin, whichever codec speaks on it. */
#ifndef POSTERN_HTTP_CONNECTION_H
#define POSTERN_HTTP_CONNECTION_H

#include "proxy/http/channel.h"

struct http_connection_events {
    /* Its load has fallen, or its capacity has changed. The owner may close it if it is idle. */
    void (*changed)(void *owner);
    /* It has given up its stream and is gone. */
    void (*closed)(void *owner);
};

struct http_connection;

struct http_connection_ops {
    struct channel *(*open)(struct http_connection *connection);
    void (*close)(struct http_connection *connection, enum stream_closing how);
};

struct http_connection {
    const struct http_connection_ops *ops;
    const struct http_connection_events *events;
    void *owner;
    size_t load;     /* channels that are open and not yet released */
    size_t capacity; /* the most that there may be; 0 once it takes no more */
    bool is_settled; /* until then, the origin has yet to say what the capacity is */
};

static inline bool http_connection_has_room(const struct http_connection *connection)
{
    return connection->load < connection->capacity;
}

/* A channel for one exchange, on a connection that has room. */
static inline struct channel *http_connection_open(struct http_connection *connection)
{
    connection->load++;
    return connection->ops->open(connection);
}

/* Closes a connection with no load; `closed` is reported at once. */
static inline void http_connection_close(struct http_connection *connection,
                                         enum stream_closing how)
{
    connection->ops->close(connection, how);
}

#endif
