/* Clients that do not know of the proxy. A ClientHello stands for a CONNECT to the name in it, and
 * plain HTTP goes by its Host. The address that the client dialled is never the one that postern
 * dials, unless the client gave no name. */
#include "lib/tcp.h"
#include "proxy/http/h1_server.h"
#include "proxy/ingress/preamble.h"
#include "proxy/tls/hello.h"

#define HTTPS_PORT 443

/* A client that was sent straight to the listener says nothing of a port by dialling it, unless the
 * listener stands on a port that the rules name. */
static uint16_t choose_port(struct preamble *p, const struct host *host, struct endpoint dialled)
{
    bool was_redirected = dialled.port != tcp_stream_local_address(p->stream).port;
    return was_redirected || caller_may_connect(&p->client->caller, host, dialled.port)
               ? dialled.port
               : HTTPS_PORT;
}

static void submit(struct preamble *p, const struct host *name)
{
    struct endpoint dialled = tcp_stream_dialled_address(p->stream);
    struct url target = {.host = {.is_ip = true, .ip = dialled.ip}};
    memcpy(target.host.name, ip_text(dialled.ip).text, sizeof(struct ip_text));
    if (name != NULL)
        target.host = *name;
    target.port = choose_port(p, &target.host, dialled);
    struct buf text = {0};
    url_append(&text, &target);
    p->head->target = arena_copy(p->head->arena, buf_peek(&text));
    buf_free(&text);
    preamble_submit(p);
}

/* It takes nothing: every byte is for the next owner too. */
static size_t read_opening(struct preamble *p, struct span bytes)
{
    struct client *client = p->client;
    if (bytes.ptr[0] != TLS_HANDSHAKE_RECORD) {
        h1_serve(preamble_dissolve(p), &client->ingress->service, client);
        return 0;
    }
    struct host name;
    enum hello_result result = hello_read_name(bytes, &name);
    if (result == HELLO_INVALID)
        preamble_fail(p, FAULT_MALFORMED, "the ClientHello is malformed or too large");
    else if (result != HELLO_INCOMPLETE)
        submit(p, result == HELLO_NAMED ? &name : NULL);
    return 0;
}

static void answer(struct preamble *p, int status)
{
    static const struct span access_denied_alert = SPAN_INIT("\x15\x03\x03\x00\x02\x02\x31");
    if (status != 200 && p->has_spoken)
        stream_write(p->stream, access_denied_alert);
}

void serve_transparently(struct client *client, bool has_room)
{
    static const struct preamble_kind kind = {HTTP_OVER_TLS, read_opening, answer};
    preamble_start(mem_alloc(sizeof(struct preamble)), &kind, client, has_room);
}
