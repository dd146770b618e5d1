#include "proxy/forensics/item.h"

#include <inttypes.h>

struct span item_get(const struct item *item, const char *key)
{
    struct span value = record_get(&item->response, key);
    return value.len > 0 ? value : record_get(&item->record, key);
}

struct span item_stamp(const struct item *item)
{
    struct span time = record_get(&item->record, "time");
    return time.len > 0 ? time : record_get(&item->response, "time");
}

usec item_time(const struct item *item)
{
    usec time = 0;
    return stamp_parse(jr_word(item_stamp(item)), &time) ? time : 0;
}

struct span item_url(const struct item *item)
{
    struct span url = item_get(item, "url");
    return url.len > 0 ? url : item_get(item, "target");
}

int64_t item_bytes(const struct item *item, const char *key)
{
    struct span bytes = record_get(&item->response, "bytes");
    if (bytes.len > 0 || item->response.count == 0)
        return jr_number(jr_get(bytes, key));
    bool is_sent = strcmp(key, "sent") == 0;
    struct span body = record_get(&item->response, is_sent ? "request_body" : "body");
    if (is_sent && body.len == 0)
        body = record_get(&item->record, "body");
    return jr_number(jr_get(body, "size"));
}

usec item_timing(const struct item *item, const char *key)
{
    return jr_number(jr_get(record_get(&item->response, "timings"), key));
}

bool item_was_refused(const struct item *item)
{
    return jr_is(record_get(&item->record, "decision"), "deny") ||
           jr_is(record_get(&item->response, "outcome"), "refused");
}

bool item_was_refused_by_rules(const struct item *item)
{
    static const char *const reasons[] = {
        "host_not_allowed", "port_not_allowed",     "method_not_allowed",
        "path_not_allowed", "protocol_not_allowed", "denied_by_rule",
        "ambiguous_path",   "approval_denied",      "approval_pending",
    };
    struct span reason = item_get(item, "reason");
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (jr_is(reason, reasons[i]))
            return item_was_refused(item);
    return false;
}

struct span bytes_of(struct span string, struct arena *arena)
{
    if (!span_has(string, '\\'))
        return jr_word(string);
    struct buf bytes = {0};
    jr_bytes(&bytes, string);
    struct span copy = arena_copy(arena, buf_peek(&bytes));
    buf_free(&bytes);
    return copy;
}

bool item_parse_url(const struct item *item, struct arena *arena, struct url *url)
{
    struct span text = bytes_of(item_get(item, "url"), arena);
    *url = (struct url){0};
    if (jr_is(item_get(item, "method"), "CONNECT"))
        return url_parse_authority(text, 0, url) == NULL;
    return url_parse(text, url) == NULL;
}

bool item_upstream(const struct item *item, struct endpoint *address)
{
    struct span upstream = record_get(&item->response, "upstream");
    return jr_get(upstream, "parent").len == 0 &&
           endpoint_parse(jr_word(jr_get(upstream, "address")), address);
}

struct http_fields fields_of(struct span pairs, struct arena *arena)
{
    struct http_fields fields = {0};
    struct jr_cursor list = jr_items(pairs);
    for (struct span pair; jr_next_item(&list, &pair);) {
        struct span parts[3] = {0};
        struct jr_cursor cursor = jr_items(pair);
        for (size_t i = 0; i < COUNT_OF(parts) && jr_next_item(&cursor, &parts[i]);)
            i++;
        struct span value = bytes_of(parts[1], arena);
        if (parts[2].len > 0)
            value = span_of(arena_printf(arena, "REDACTED-%" PRId64 "-%.*s",
                                         jr_number(jr_get(parts[2], "size")),
                                         SPAN_ARG(jr_word(jr_get(parts[2], "fingerprint")))));
        http_fields_add(&fields, arena, bytes_of(parts[0], arena), value);
    }
    return fields;
}

struct http_fields item_headers(const struct item *item, enum side side, struct arena *arena)
{
    const struct record *record = side == SIDE_REQUEST ? &item->record : &item->response;
    return fields_of(record_get(record, "headers"), arena);
}

bool next_note(struct span *notes, struct record *note)
{
    struct error error;
    return notes->len > 0 && record_split(note, span_cut(notes, '\n'), &error);
}
