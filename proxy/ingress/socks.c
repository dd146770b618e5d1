#include "proxy/ingress/socks.h"

#include <stdlib.h>

#include "lib/encoding.h"

#define VERSION 5
#define LOGIN_VERSION 1
#define COMMAND_CONNECT 1

enum {
    METHOD_NONE = 0,
    METHOD_PASSWORD = 2,
    METHOD_UNACCEPTABLE = 0xff
};
enum {
    ADDRESS_V4 = 1,
    ADDRESS_NAME = 3,
    ADDRESS_V6 = 4
};
enum {
    REPLY_SUCCEEDED = 0,
    REPLY_NOT_ALLOWED = 2,
    REPLY_HOST_UNREACHABLE = 4,
    REPLY_COMMAND_UNSUPPORTED = 7,
    REPLY_ADDRESS_UNSUPPORTED = 8,
};

enum step {
    STEP_GREETING,
    STEP_LOGIN,
    STEP_REQUEST,
};

struct socks {
    struct channel channel;
    struct client *client;
    struct stream *stream;
    struct timer deadline;
    enum step step;
    struct http_head *head; /* NULL once the gate has it */
    bool has_spoken, has_room;
    char refusal;
};

/* Reads one message. Running short is not an error: more may come. */
struct cursor {
    struct span rest;
    bool is_short;
};

static struct span take(struct cursor *cursor, size_t size)
{
    struct span bytes = span_take(cursor->rest, size);
    cursor->is_short |= bytes.len < size;
    cursor->rest = span_skip(cursor->rest, size);
    return bytes;
}

static uint8_t take_byte(struct cursor *cursor)
{
    struct span byte = take(cursor, 1);
    return byte.len > 0 ? (uint8_t)byte.ptr[0] : 0;
}

static struct span take_counted(struct cursor *cursor)
{
    return take(cursor, take_byte(cursor));
}

static struct socks *socks_of(const struct channel *channel)
{
    return CONTAINER_OF(channel, struct socks, channel);
}

static void reply(struct socks *s, int version, int code)
{
    const char bytes[10] = {(char)version, (char)code, 0, ADDRESS_V4};
    stream_write(s->stream, (struct span){bytes, s->step == STEP_REQUEST ? sizeof bytes : 2});
}

static void hand_to_gate(struct socks *s)
{
    struct http_head *head = s->head;
    s->head = NULL;
    timer_stop(&s->deadline);
    stream_pause(s->stream, true);
    gate_begin(&s->client->caller, &s->channel, head);
}

static void fail_with(struct socks *s, enum fault fault, const char *detail)
{
    if (s->head != NULL)
        hand_to_gate(s);
    s->channel.events->failed(s->channel.owner, fault, detail);
}

static void read_greeting(struct socks *s, struct cursor *cursor)
{
    if (take_byte(cursor) != VERSION) {
        fail_with(s, FAULT_MALFORMED, "this listener speaks SOCKS5 only");
        return;
    }
    struct span methods = take_counted(cursor);
    if (cursor->is_short)
        return;
    bool has_password = span_has(methods, METHOD_PASSWORD);
    if (!has_password && !span_has(methods, METHOD_NONE)) {
        fail_with(s, FAULT_MALFORMED, "no SOCKS method in common");
        return;
    }
    reply(s, VERSION, has_password ? METHOD_PASSWORD : METHOD_NONE);
    s->step = has_password ? STEP_LOGIN : STEP_REQUEST;
}

static void add_credentials(struct http_head *head, struct span user, struct span password)
{
    struct buf pair = {0}, value = {0};
    buf_append(&pair, user);
    buf_append_byte(&pair, ':');
    buf_append(&pair, password);
    buf_append(&value, SPAN("Basic "));
    base64_encode(&value, buf_peek(&pair));
    http_fields_add(&head->fields, head->arena, SPAN("Proxy-Authorization"),
                    arena_copy(head->arena, buf_peek(&value)));
    buf_free(&pair);
    buf_free(&value);
}

/* Java offers a password even when it has none, and then sends its user's name with an empty one.
 */
static void read_login(struct socks *s, struct cursor *cursor)
{
    uint8_t version = take_byte(cursor);
    struct span user = take_counted(cursor);
    struct span password = take_counted(cursor);
    if (version != LOGIN_VERSION) {
        fail_with(s, FAULT_MALFORMED, "the SOCKS login is malformed");
        return;
    }
    if (cursor->is_short)
        return;
    if (password.len > 0)
        add_credentials(s->head, user, password);
    if (!caller_is_known(&s->client->caller, &s->head->fields)) {
        fail_with(s, FAULT_UNKNOWN_CLIENT, NULL);
        return;
    }
    reply(s, LOGIN_VERSION, REPLY_SUCCEEDED);
    s->step = STEP_REQUEST;
}

static struct span take_host(struct cursor *cursor, uint8_t type, struct ip_text *text)
{
    if (type == ADDRESS_NAME)
        return take_counted(cursor);
    struct ip ip = {{[10] = 0xff, 0xff}};
    struct span bytes = take(cursor, type == ADDRESS_V4 ? 4 : sizeof ip.bytes);
    if (bytes.len > 0)
        memcpy(ip.bytes + sizeof ip.bytes - bytes.len, bytes.ptr, bytes.len);
    *text = ip_text(ip);
    return span_of(text->text);
}

static struct span take_target(struct cursor *cursor, uint8_t type, struct arena *arena)
{
    struct ip_text text;
    struct span host = take_host(cursor, type, &text);
    unsigned high = take_byte(cursor);
    unsigned port = high << 8 | take_byte(cursor);
    if (cursor->is_short)
        return (struct span){0};
    bool needs_brackets = span_has(host, ':');
    const char *end = arena_printf(arena, "%s:%u", needs_brackets ? "]" : "", port);
    struct span start = arena_extend(arena, needs_brackets ? SPAN("[") : SPAN(""), host);
    return arena_extend(arena, start, span_of(end));
}

static void read_request(struct socks *s, struct cursor *cursor)
{
    struct span start = take(cursor, 4);
    if (cursor->is_short)
        return;
    uint8_t type = (uint8_t)start.ptr[3];
    if (start.ptr[0] != VERSION ||
        (type != ADDRESS_V4 && type != ADDRESS_NAME && type != ADDRESS_V6)) {
        s->refusal = REPLY_ADDRESS_UNSUPPORTED;
        fail_with(s, FAULT_MALFORMED, "the SOCKS request is malformed");
        return;
    }
    s->head->target = take_target(cursor, type, s->head->arena);
    if (cursor->is_short)
        return;
    if (start.ptr[1] != COMMAND_CONNECT) {
        s->refusal = REPLY_COMMAND_UNSUPPORTED;
        fail_with(s, FAULT_MALFORMED, "the only SOCKS command served is CONNECT");
        return;
    }
    hand_to_gate(s);
    s->channel.events->end(s->channel.owner, (struct http_fields){0});
}

static size_t on_data(void *owner, struct span bytes)
{
    static void (*const readers[])(struct socks *, struct cursor *) = {
        [STEP_GREETING] = read_greeting,
        [STEP_LOGIN] = read_login,
        [STEP_REQUEST] = read_request,
    };
    struct socks *s = owner;
    struct span rest = bytes;
    s->has_spoken = true;
    while (s->head != NULL && rest.len > 0) {
        struct cursor cursor = {rest, false};
        readers[s->step](s, &cursor);
        if (cursor.is_short)
            break;
        rest = cursor.rest;
    }
    return bytes.len - rest.len;
}

static struct stream *socks_detach(struct channel *channel)
{
    struct socks *s = socks_of(channel);
    struct stream *stream = s->stream;
    timer_stop(&s->deadline);
    http_head_free(s->head);
    free(s);
    return stream;
}

static void socks_release(struct channel *channel)
{
    enum stream_closing how =
        socks_of(channel)->has_room ? STREAM_CLOSE_LINGER : STREAM_CLOSE_FLUSH;
    stream_close(socks_detach(channel), how);
}

static void give_up(struct socks *s, enum fault fault, const char *detail)
{
    if (s->has_spoken)
        fail_with(s, fault, detail);
    else
        socks_release(&s->channel);
}

static void on_ended(void *owner, enum stream_end how)
{
    (void)how;
    give_up(owner, FAULT_MALFORMED, "the client closed before the end of its request");
}

static void on_unwritable(void *owner)
{
    struct socks *s = owner;
    if (s->head == NULL)
        fail_with(s, FAULT_GONE, "the client went away");
}

static void on_drained(void *owner)
{
    struct socks *s = owner;
    if (s->head == NULL)
        s->channel.events->drained(s->channel.owner);
}

static void on_deadline(struct timer *timer)
{
    give_up(CONTAINER_OF(timer, struct socks, deadline), FAULT_TOO_SLOW,
            "the request took longer than timeouts.head");
}

/* A failure is told in the words of the step that the client has reached. */
static void socks_send_head(struct channel *channel, const struct http_head *head)
{
    struct socks *s = socks_of(channel);
    if (s->step == STEP_GREETING)
        reply(s, VERSION, METHOD_UNACCEPTABLE);
    else if (s->step == STEP_LOGIN)
        reply(s, LOGIN_VERSION, REPLY_NOT_ALLOWED);
    else if (head->status == 502 || head->status == 504)
        reply(s, VERSION, REPLY_HOST_UNREACHABLE);
    else
        reply(s, VERSION, head->status == 200 ? REPLY_SUCCEEDED : s->refusal);
}

static void socks_send_body(struct channel *channel, struct span bytes)
{
    (void)channel, (void)bytes; /* SOCKS has no room for the words of a refusal */
}

static void socks_send_end(struct channel *channel, const struct http_fields *trailers)
{
    (void)channel, (void)trailers;
}

static size_t socks_backlog(const struct channel *channel)
{
    return stream_backlog(socks_of(channel)->stream);
}

static void socks_pause(struct channel *channel, bool paused)
{
    (void)channel, (void)paused; /* it is paused for as long as the gate has it */
}

void socks_serve(struct client *client, bool has_room)
{
    static const struct channel_ops ops = {
        .send_head = socks_send_head,
        .send_body = socks_send_body,
        .send_end = socks_send_end,
        .backlog = socks_backlog,
        .pause = socks_pause,
        .release = socks_release,
        .detach = socks_detach,
    };
    static const struct stream_events events = {
        .data = on_data,
        .ended = on_ended,
        .drained = on_drained,
        .unwritable = on_unwritable,
    };
    struct socks *s = mem_alloc(sizeof *s);
    *s = (struct socks){
        .channel.ops = &ops,
        .client = client,
        .stream = client->socket,
        .head = http_head_new(),
        .has_room = has_room,
        .refusal = REPLY_NOT_ALLOWED,
    };
    s->head->version = HTTP_OVER_SOCKS;
    s->head->method = SPAN("CONNECT");
    timer_init(&s->deadline, stream_loop(s->stream), on_deadline);
    timer_start(&s->deadline, client->ingress->service.head_timeout);
    stream_attach(s->stream, &events, s);
    if (!has_room)
        fail_with(s, FAULT_NO_ROOM, "postern is at limits.connections");
}
