/* A new connection to an origin: resolve, guard each address, connect, and verify TLS, all within
 * timeouts.connect. */
#include <stdlib.h>

#include "lib/tls_stream.h"
#include "proxy/egress/egress_impl.h"
#include "proxy/egress/race.h"
#include "proxy/http/raw.h"

/* A descriptor that the census has counted. It follows the socket, which may outlive its use. */
struct claim {
    struct task give_back;
    struct census *census;
    struct session *session;
};

struct dial {
    struct egress *egress;
    struct call *call;
    struct claim *claim; /* until there is a socket to hand it to */
    struct timer deadline;
    struct lookup lookup;
    struct race race;
    struct endpoint address;
    struct stream *stream; /* during the handshake */
    SSL *ssl;              /* the stream's */
};

static void give_back(struct task *task)
{
    struct claim *claim = CONTAINER_OF(task, struct claim, give_back);
    census_return_socket(claim->census, claim->session);
    free(claim);
}

void egress_cancel(struct call *call)
{
    struct dial *dial = call->dial;
    if (dial == NULL)
        return;
    timer_stop(&dial->deadline);
    lookup_cancel(&dial->lookup);
    race_cancel(&dial->race);
    if (dial->stream != NULL)
        stream_close(dial->stream, STREAM_CLOSE_RESET);
    if (dial->claim != NULL)
        give_back(&dial->claim->give_back);
    free(dial);
    call->dial = NULL;
}

static void finish(struct call *call, enum reason reason, const char *detail)
{
    egress_cancel(call);
    call->reason = reason;
    call->detail = detail;
    call->done(call);
}

static void succeed(struct dial *dial, struct stream *stream)
{
    struct call *call = dial->call;
    if (call->url->scheme == SCHEME_NONE)
        call->channel = raw_channel_new(stream);
    else
        pool_adopt(dial->egress->pool, stream, dial->address, call);
    finish(call, REASON_NONE, NULL);
}

static void on_verified(void *owner)
{
    struct dial *dial = owner;
    struct upstream_record *upstream = &dial->call->upstream;
    upstream->tls_version = SSL_get_version(dial->ssl);
    memcpy(upstream->certificate_sha256, tls_peer_fingerprint(dial->ssl).text,
           sizeof upstream->certificate_sha256);
    struct stream *stream = dial->stream;
    dial->stream = NULL;
    succeed(dial, stream);
}

static void on_handshake_failed(void *owner, enum stream_end how)
{
    (void)how;
    struct dial *dial = owner;
    finish(dial->call, REASON_UPSTREAM_TLS, stream_problem(dial->stream));
}

static void start_tls(struct dial *dial, struct stream *tcp)
{
    static const struct stream_events events = {.ready = on_verified, .ended = on_handshake_failed};
    dial->stream = tcp;
    dial->ssl = tls_connect_to(dial->egress->setup->tls, &dial->call->url->host);
    if (dial->ssl == NULL) {
        finish(dial->call, REASON_UPSTREAM_TLS, "TLS could not be set up");
        return;
    }
    dial->stream = tls_stream_new(tcp, dial->ssl);
    stream_attach(dial->stream, &events, dial);
}

static void on_connected(struct race *race, struct stream *tcp, struct endpoint address,
                         const char *problem)
{
    struct dial *dial = CONTAINER_OF(race, struct dial, race);
    struct call *call = dial->call;
    call->upstream.address = endpoint_text(address);
    if (tcp == NULL) {
        finish(call, REASON_CONNECT_FAILED, problem);
        return;
    }
    tcp_stream_when_freed(tcp, &dial->claim->give_back);
    dial->claim = NULL;
    dial->address = address;
    call->upstream.local = endpoint_text(tcp_stream_local_address(tcp));
    if (call->url->scheme == SCHEME_HTTPS)
        start_tls(dial, tcp);
    else
        succeed(dial, tcp);
}

static void on_resolved(struct lookup *lookup, struct ips addresses, const char *problem)
{
    struct dial *dial = CONTAINER_OF(lookup, struct dial, lookup);
    struct call *call = dial->call;
    if (addresses.count == 0) {
        finish(call, REASON_DNS_FAILED, problem);
        return;
    }
    const struct gateway *gateway = machine_gateway(&dial->egress->machine);
    for (size_t i = 0; i < addresses.count; i++) {
        struct endpoint address = {addresses.items[i], call->url->port};
        if (guard_allows(call->rule, gateway, address))
            race_enter(&dial->race, address);
    }
    if (dial->race.count > 0) {
        race_start(&dial->race, dial->egress->loop);
        return;
    }
    /* For the operator, who reads it in the log; the client is never told. */
    call->upstream.address = endpoint_text((struct endpoint){addresses.items[0], call->url->port});
    finish(call, REASON_ADDRESS_NOT_ALLOWED, NULL);
}

static void on_deadline(struct timer *timer)
{
    struct dial *dial = CONTAINER_OF(timer, struct dial, deadline);
    if (dial->race.count == 0)
        finish(dial->call, REASON_DNS_FAILED, "no answer within timeouts.connect");
    else
        finish(dial->call, REASON_UPSTREAM_TIMEOUT, "no connection within timeouts.connect");
}

void dial_start(struct egress *egress, struct call *call)
{
    struct census *census = egress->setup->census;
    if (!census_take_socket(census, call->session)) {
        finish(call, REASON_TOO_MANY_CONNECTIONS, "postern is short of descriptors");
        return;
    }
    struct dial *dial = call->dial = mem_zalloc(1, sizeof *dial);
    dial->egress = egress;
    dial->call = call;
    dial->claim = mem_alloc(sizeof *dial->claim);
    *dial->claim = (struct claim){{.run = give_back}, census, call->session};
    dial->lookup.done = on_resolved;
    dial->race.done = on_connected;
    timer_init(&dial->deadline, egress->loop, on_deadline);
    timer_start(&dial->deadline, egress->setup->config->timeouts.connect);
    resolver_look_up(egress->resolver, &call->url->host, &dial->lookup);
}
