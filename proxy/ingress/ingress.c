#include "proxy/ingress/client.h"

#include <stdlib.h>

#include "lib/tcp.h"
#include "proxy/http/h1_server.h"
#include "proxy/ingress/socks.h"

static void on_request(void *owner, struct channel *channel, struct http_head *head)
{
    struct client *client = owner;
    gate_begin(&client->caller, channel, head);
}

void ingress_init(struct ingress *ingress, struct gate *gate, struct tls *tls)
{
    ingress->gate = gate;
    ingress->tls = tls;
    ingress->service = (struct http_service){
        .limits = gate->config->limits.http,
        .head_timeout = gate->config->timeouts.head,
        .keepalive_timeout = gate->config->timeouts.keepalive,
        .request = on_request,
    };
    list_init(&ingress->service.served);
    list_init(&ingress->clients);
}

static void on_closed(struct task *task)
{
    struct client *client = CONTAINER_OF(task, struct client, on_closed);
    caller_leave(&client->caller);
    list_remove(&client->link);
    client->ingress->load--;
    free(client);
}

void ingress_accept(struct ingress *ingress, enum door door, int fd, struct endpoint peer)
{
    struct client *client = mem_zalloc(1, sizeof *client);
    client->caller.gate = ingress->gate;
    client->caller.address = peer;
    client->caller.inspect = inspect_tunnel;
    client->ingress = ingress;
    client->socket = tcp_stream_new(ingress->gate->loop, fd);
    client->on_closed.run = on_closed;
    tcp_stream_when_freed(client->socket, &client->on_closed);
    list_append(&ingress->clients, &client->link);
    bool has_room = caller_enter(&client->caller);
    if (door == DOOR_SOCKS)
        socks_serve(client, has_room);
    else if (has_room)
        h1_serve(client->socket, &ingress->service, client);
    else
        h1_turn_away(client->socket, &ingress->service, client);
}

void ingress_interrupt_all(struct ingress *ingress)
{
    list_each (link, &ingress->clients)
        tcp_stream_interrupt(CONTAINER_OF(link, struct client, link)->socket);
}

bool ingress_is_empty(const struct ingress *ingress)
{
    return ingress->load == 0;
}
