#include "proxy/egress/pool.h"

#include <stdlib.h>

#include "proxy/http/h1_client.h"

#define MOST_IDLE_FOR_A_ROUTE 256

/* The members have no padding between them, so their bytes can be the table's key. */
struct route_key {
    const struct session *session;
    uint16_t scheme, port;
    char host[HOST_MAX + 1];
};

/* The connections that could stand in for each other. It lives as long as any of them. */
struct route {
    struct route_key key;
    struct list idle; /* oldest first */
    size_t idle_count, count;
};

struct pooled {
    struct pool *pool;
    struct route *route;
    struct http_connection *connection;
    struct endpoint address;
    struct upstream_record record;
    struct list in_route, in_pool; /* linked while idle */
    usec idle_since;
};

struct pool {
    struct http_limits limits;
    usec idle_timeout;
    struct table routes;
    struct list idle; /* oldest first */
    size_t idle_count, most_idle;
    struct timer sweep;
};

static struct span make_key(struct route_key *key, const struct call *call)
{
    size_t size = strlen(call->url->host.name) + 1;
    key->session = call->session;
    key->scheme = (uint16_t)call->url->scheme;
    key->port = call->url->port;
    memcpy(key->host, call->url->host.name, size);
    return (struct span){(const char *)key, offsetof(struct route_key, host) + size};
}

static struct span key_of(const struct route *route)
{
    size_t size = offsetof(struct route_key, host) + strlen(route->key.host) + 1;
    return (struct span){(const char *)&route->key, size};
}

static void leave_idle(struct pooled *pooled)
{
    if (!list_is_linked(&pooled->in_pool))
        return;
    list_remove(&pooled->in_pool);
    list_remove(&pooled->in_route);
    pooled->pool->idle_count--;
    pooled->route->idle_count--;
}

static void on_closed(void *owner)
{
    struct pooled *pooled = owner;
    leave_idle(pooled);
    if (--pooled->route->count == 0) {
        table_remove(&pooled->pool->routes, key_of(pooled->route));
        free(pooled->route);
    }
    free(pooled);
}

static void on_idle(void *owner)
{
    struct pooled *pooled = owner;
    struct pool *pool = pooled->pool;
    struct route *route = pooled->route;
    pooled->idle_since = clock_now();
    list_append(&route->idle, &pooled->in_route);
    list_append(&pool->idle, &pooled->in_pool);
    pool->idle_count++;
    if (++route->idle_count > MOST_IDLE_FOR_A_ROUTE)
        http_connection_close(CONTAINER_OF(route->idle.next, struct pooled, in_route)->connection);
    else if (pool->idle_count > pool->most_idle)
        http_connection_close(CONTAINER_OF(pool->idle.next, struct pooled, in_pool)->connection);
    if (!timer_is_running(&pool->sweep))
        timer_start(&pool->sweep, pool->idle_timeout);
}

static void on_sweep(struct timer *timer)
{
    struct pool *pool = CONTAINER_OF(timer, struct pool, sweep);
    usec now = clock_now();
    list_each (link, &pool->idle) {
        struct pooled *pooled = CONTAINER_OF(link, struct pooled, in_pool);
        usec time_left = pooled->idle_since + pool->idle_timeout - now;
        if (time_left > 0) {
            timer_start(timer, time_left);
            return;
        }
        http_connection_close(pooled->connection);
    }
}

struct pool *pool_new(struct loop *loop, struct http_limits limits, usec idle_timeout,
                      size_t most_idle)
{
    struct pool *pool = mem_zalloc(1, sizeof *pool);
    pool->limits = limits;
    pool->most_idle = most_idle;
    pool->idle_timeout = idle_timeout;
    list_init(&pool->idle);
    timer_init(&pool->sweep, loop, on_sweep);
    return pool;
}

void pool_free(struct pool *pool)
{
    list_each (link, &pool->idle)
        http_connection_close(CONTAINER_OF(link, struct pooled, in_pool)->connection);
    timer_stop(&pool->sweep);
    table_free(&pool->routes);
    free(pool);
}

bool pool_take(struct pool *pool, const struct gateway *gateway, struct call *call)
{
    struct route_key key;
    struct route *route = table_get(&pool->routes, make_key(&key, call));
    if (route == NULL)
        return false;
    /* The newest is the least likely to have been closed by the origin. */
    for (struct list *link = route->idle.prev; link != &route->idle; link = link->prev) {
        struct pooled *pooled = CONTAINER_OF(link, struct pooled, in_route);
        if (!guard_allows(call->rule, gateway, pooled->address))
            continue;
        leave_idle(pooled);
        call->upstream = pooled->record;
        call->upstream.reused = true;
        call->channel = http_connection_open(pooled->connection);
        return true;
    }
    return false;
}

static struct route *route_for(struct pool *pool, const struct call *call)
{
    struct route_key key;
    struct route *route = table_get(&pool->routes, make_key(&key, call));
    if (route == NULL) {
        route = mem_zalloc(1, sizeof *route);
        list_init(&route->idle);
        table_put(&pool->routes, make_key(&route->key, call), route);
    }
    return route;
}

void pool_adopt(struct pool *pool, struct stream *stream, struct endpoint address,
                struct call *call)
{
    static const struct http_connection_events events = {.idle = on_idle, .closed = on_closed};
    struct pooled *pooled = mem_zalloc(1, sizeof *pooled);
    call->upstream.protocol = http_version_name(HTTP_1_1);
    pooled->pool = pool;
    pooled->route = route_for(pool, call);
    pooled->route->count++;
    pooled->address = address;
    pooled->record = call->upstream;
    pooled->connection = h1_connection_new(stream, pool->limits, &events, pooled);
    call->channel = http_connection_open(pooled->connection);
}
