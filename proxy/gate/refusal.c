#include "proxy/gate/refusal.h"

#include "lib/encoding.h"
#include "lib/jw.h"
#include "proxy/gate/credential.h"

#define LONGEST_PATH_SHOWN 200

/* Without the query, which may hold a credential that would end up on somebody's screen. */
void append_subject(struct buf *out, const struct exchange *x)
{
    if (!x->has_url) {
        buf_append(out, SPAN("this request"));
        return;
    }
    struct url shown = mask_url(x, x->url);
    shown.path = span_take(shown.path, LONGEST_PATH_SHOWN);
    shown.query = (struct span){0};
    struct span method = mask_text(&x->mask, x->request->method, x->request->arena);
    buf_printf(out, "%.*s ", SPAN_ARG(method));
    url_append(out, &shown);
}

static void append_sentence(struct buf *out, const struct exchange *x)
{
    const struct reason_info *reason = reason_info(x->ending.reason);
    buf_printf(out, "postern %s ", reason->status < 500 ? "refused" : "could not pass on");
    append_subject(out, x);
    buf_printf(out, ": %s", reason->sentence);
    if (x->ending.detail != NULL)
        buf_printf(out, " (%s)", x->ending.detail);
    buf_append_byte(out, '.');
}

static void append_body(struct buf *out, const struct exchange *x)
{
    struct buf sentence = {0};
    append_sentence(&sentence, x);
    jw_object(out, NULL);
    jw_text(out, "error", buf_peek(&sentence));
    jw_string(out, "reason", reason_info(x->ending.reason)->name);
    jw_string(out, "id", trail_id(x->trail));
    jw_object_end(out);
    buf_append_byte(out, '\n');
    buf_free(&sentence);
}

static bool is_grpc(const struct http_head *request)
{
    const struct http_field *type = http_fields_find(&request->fields, SPAN("Content-Type"));
    return type != NULL && (span_equal(type->value, SPAN("application/grpc")) ||
                            span_starts(type->value, SPAN("application/grpc+")));
}

/* git shows a body only if it is text/plain, and the others that show one do not mind. */
static const char *content_type_for(const struct http_head *request)
{
    if (is_grpc(request))
        return "application/grpc";
    const struct http_field *accept = http_fields_find(&request->fields, SPAN("Accept"));
    bool wants_json = accept != NULL && span_contains(accept->value, SPAN("json"));
    return wants_json ? "application/json" : "text/plain; charset=utf-8";
}

static void add_field(struct http_head *head, const char *name, const char *value)
{
    http_fields_add(&head->fields, head->arena, span_of(name), span_of(value));
}

static const char *grpc_status_for(int status)
{
    if (status == 403)
        return "7"; /* PERMISSION_DENIED */
    if (status == 429)
        return "8";                     /* RESOURCE_EXHAUSTED */
    return status >= 500 ? "14" : "13"; /* UNAVAILABLE, INTERNAL */
}

/* A gRPC client shows only these two fields, and reads them only from a head with no body. */
static void add_grpc_fields(struct http_head *head, const struct exchange *x)
{
    struct buf message = {0};
    buf_printf(&message, "%s: ", reason_info(x->ending.reason)->name);
    append_sentence(&message, x);
    buf_printf(&message, " Record: %s", trail_id(x->trail));
    struct buf encoded = {0};
    percent_encode(&encoded, buf_peek(&message));
    add_field(head, "grpc-status", grpc_status_for(head->status));
    add_field(head, "grpc-message", arena_text(head->arena, buf_peek(&encoded)));
    buf_free(&encoded);
    buf_free(&message);
}

static void add_fields(struct http_head *head, const struct exchange *x)
{
    const struct reason_info *reason = reason_info(x->ending.reason);
    add_field(head, "Content-Type", content_type_for(x->request));
    add_field(head, "Content-Length",
              arena_printf(head->arena, "%lld", (long long)head->body_length));
    add_field(head, "Cache-Control", "no-store");
    add_field(head, "X-Content-Type-Options", "nosniff");
    add_field(head, "Postern-Reason", reason->name);
    add_field(head, "Postern-Id", trail_id(x->trail));
    add_field(head, "Proxy-Status",
              arena_printf(head->arena, "postern; error=%s; details=\"%s\"", reason->proxy_error,
                           reason->name));
    if (is_grpc(x->request))
        add_grpc_fields(head, x);
    if (head->status == 407)
        add_field(head, "Proxy-Authenticate", "Basic realm=\"postern\"");
    if (head->status == 429) {
        long long seconds = MAX((x->ending.retry_after + SECOND - 1) / SECOND, 1);
        add_field(head, "Retry-After", arena_printf(head->arena, "%lld", seconds));
    }
}

static bool ends_connection(const struct exchange *x)
{
    enum reason reason = x->ending.reason;
    if (x->is_connect)
        return reason != REASON_NO_SESSION; /* git sends its credentials on the same connection */
    return reason == REASON_MALFORMED_REQUEST || reason == REASON_TOO_MANY_CONNECTIONS ||
           x->gate->is_draining;
}

void send_refusal(struct exchange *x)
{
    const struct reason_info *reason = reason_info(x->ending.reason);
    struct buf body = {0};
    if (!is_grpc(x->request))
        append_body(&body, x);
    struct http_head head = {
        .arena = x->request->arena,
        .status = x->ending.status != 0 ? x->ending.status : reason->status,
        .phrase = span_of(reason->name),
        .body_length = (int64_t)buf_len(&body),
        .ends_connection = ends_connection(x),
    };
    add_fields(&head, x);
    x->status = head.status;
    channel_send_head(x->client, &head);
    channel_send_body(x->client, buf_peek(&body));
    channel_send_end(x->client, &(struct http_fields){0});
    buf_free(&body);
}

struct stream *accept_connect(struct exchange *x)
{
    struct http_head head = {.status = 200, .phrase = SPAN("Connection established")};
    x->status = head.status;
    channel_send_head(x->client, &head);
    struct stream *stream = channel_detach(x->client);
    x->client = NULL;
    return stream;
}
