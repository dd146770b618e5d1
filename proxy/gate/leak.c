#include "proxy/gate/leak.h"

#include "lib/encoding.h"
#include "proxy/gate/credential.h"
#include "proxy/secret/held_index.h"

/* One pass over a text. */
struct search {
    const struct exchange *x;
    size_t size; /* of the text */
    /* Where the stars go. It ends where the text does, and may be shorter or longer. */
    char *copy;
    size_t copy_size;
    bool has_any, has_foreign;
    const char *name; /* of the last foreign secret, if the session knows it by one */
};

static const struct secret *find_holder(const struct exchange *x, struct secrets secrets,
                                        const struct secret_value *value, bool *is_for_host)
{
    const struct secret *holder = NULL;
    for (size_t i = 0; i < secrets.count; i++) {
        const struct secret *secret = &secrets.items[i];
        if (secret_cell_has(secret->cell, value)) {
            holder = secret;
            *is_for_host |= secret_belongs_at_origin(x, secret);
        }
    }
    return holder;
}

static void on_match(void *owner, struct held_match match)
{
    struct search *search = owner;
    const struct session_spec *spec = search->x->latest_permissions->spec;
    bool is_for_host = false;
    const struct secret *own = find_holder(search->x, spec->secrets, match.value, &is_for_host);
    const struct secret *shared =
        find_holder(search->x, spec->config->secrets, match.value, &is_for_host);
    if (own == NULL && shared == NULL && !match.value->concerns_all)
        return;
    search->has_any = true;
    if (is_for_host)
        return;
    search->has_foreign = true;
    search->name = own != NULL ? own->name : shared != NULL ? shared->name : NULL;
    size_t from_end = MIN(search->size - match.start, search->copy_size);
    size_t after = search->size - match.start - match.size;
    if (from_end > after)
        memset(search->copy + search->copy_size - from_end, '*', from_end - after);
}

static struct search search_text(const struct exchange *x, struct span text, size_t known,
                                 struct span copy)
{
    struct search search = {
        .x = x, .size = text.len, .copy = (char *)copy.ptr, .copy_size = copy.len};
    held_find(text, known, on_match, &search);
    return search;
}

static void alert(struct exchange *x, const char *name, const char *place)
{
    const char *detail = arena_printf(
        x->request->arena, "%s%s in the %s; %s", name != NULL ? "the secret " : "a secret",
        name != NULL ? name : "", place, x->ending.is_set ? "stopped" : "starred");
    raise_alert(&EXCHANGE_ALERT_CONTEXT(x), &(struct alert){.kind = "secret",
                                                            .action = ALARM_ALERT,
                                                            .detail = detail,
                                                            .host = &x->url.host,
                                                            .finding = "held-secret",
                                                            .place = place});
}

static bool refuse(struct exchange *x, const char *place)
{
    return exchange_refuse(
        x, REASON_PAYLOAD_BLOCKED,
        arena_printf(x->request->arena, "its %s has a secret that postern holds", place));
}

/* Heads */

/* Returns `text` or a starred copy, and notes a foreign secret in `found`. */
static struct span star_text(struct exchange *x, struct span text, struct search *found)
{
    if (!held_is_in(text))
        return text;
    struct span copy = arena_copy(x->request->arena, text);
    struct search search = search_text(x, text, 0, copy);
    if (search.has_foreign)
        *found = search;
    return copy;
}

static struct http_fields star_fields(struct exchange *x, struct http_fields fields,
                                      const char *place)
{
    struct search found = {0};
    struct http_fields starred = {0};
    for (size_t i = 0; i < fields.count; i++)
        http_fields_add(&starred, x->request->arena, star_text(x, fields.items[i].name, &found),
                        star_text(x, fields.items[i].value, &found));
    if (found.has_foreign)
        alert(x, found.name, place);
    return starred;
}

/* For a part that cannot be starred. */
static bool check_for_foreign_secret(struct exchange *x, struct span text, const char *place)
{
    struct search search = search_text(x, text, 0, SPAN(""));
    if (!search.has_foreign)
        return true;
    refuse(x, place);
    alert(x, search.name, place);
    return false;
}

/* A URL can escape any choice of its characters, and only the usual choices are spellings. */
static void star_request_line(struct exchange *x, struct http_head *head)
{
    struct search found = {0};
    bool is_path = span_starts(head->target, SPAN("/"));
    head->method = star_text(x, head->method, &found);
    head->target = star_text(x, head->target, &found);
    if (found.has_foreign && is_path && head->target.ptr[0] != '/')
        *(char *)head->target.ptr = '/';
    struct buf decoded = {0};
    percent_decode(&decoded, head->target);
    if (check_for_foreign_secret(x, buf_peek(&decoded), "URL") && found.has_foreign)
        alert(x, found.name, "URL");
    buf_free(&decoded);
}

bool leak_check_head(struct exchange *x)
{
    if (held_longest() == 0 || x->is_for_internal_api || x->admission.head_is_checked)
        return true;
    x->admission.head_is_checked = true;
    if (!check_for_foreign_secret(x, span_of(x->url.host.name), "host name") || x->is_connect)
        return !x->ending.is_set;
    struct http_head denied = *x->request;
    struct http_head *head = x->rewrite.head.target.len > 0 ? &x->rewrite.head : &denied;
    star_request_line(x, head);
    head->fields = star_fields(x, head->fields, "headers");
    return !x->ending.is_set;
}

struct http_fields leak_star_trailers(struct exchange *x, struct http_fields trailers)
{
    return held_longest() > 0 ? star_fields(x, trailers, "trailers") : trailers;
}

/* Streams */

static struct search search_stream(struct leak_stream *stream, struct exchange *x,
                                   struct span bytes)
{
    size_t known = buf_len(&stream->seen);
    buf_append(&stream->seen, bytes);
    struct span text = buf_peek(&stream->seen);
    struct search search = search_text(x, text, known, buf_peek(&stream->pending));
    buf_consume(&stream->seen, text.len - MIN(text.len, held_longest()));
    return search;
}

void leak_stream_feed(struct leak_stream *stream, struct exchange *x, struct span bytes,
                      const char *place)
{
    buf_append(&stream->pending, bytes);
    struct search search = search_stream(stream, x, bytes);
    if (search.has_foreign && !stream->has_alerted)
        alert(x, search.name, place);
    stream->has_alerted |= search.has_foreign;
}

/* Its own host may not have it either, since the log would keep it. */
void leak_search_encoded(struct leak_stream *stream, struct exchange *x, struct span bytes,
                         struct leak_finding *finding)
{
    struct search search = search_stream(stream, x, bytes);
    if (search.name != NULL && finding->name == NULL)
        finding->name = arena_text(x->request->arena, span_of(search.name));
    finding->is_found |= search.has_any;
}

bool leak_report_encoded(struct exchange *x, struct leak_finding finding, bool is_starred)
{
    if (!is_starred)
        refuse(x, "encoded body");
    alert(x, finding.name, "encoded body");
    return is_starred;
}

static void move_past(void *owner, struct held_match match)
{
    size_t *cut = owner;
    if (match.start < *cut)
        *cut = MAX(*cut, match.start + match.size);
}

size_t leak_stream_cut(const struct leak_stream *stream, size_t at)
{
    held_find(span_take(buf_peek(&stream->pending), at + held_longest()), at, move_past, &at);
    return at;
}

size_t leak_stream_settled(const struct leak_stream *stream)
{
    struct span text = buf_peek(&stream->pending);
    size_t end = text.len, earliest = text.len - MIN(text.len, held_longest());
    while (end > earliest && text.ptr[end - 1] >= ' ' && text.ptr[end - 1] <= '~')
        end--;
    return end == earliest ? leak_stream_cut(stream, end) : end;
}

void leak_stream_free(struct leak_stream *stream)
{
    buf_free(&stream->seen);
    buf_free(&stream->pending);
    *stream = (struct leak_stream){0};
}
