#include "proxy/audit/lookup.h"

#include <inttypes.h>

#include "proxy/audit/logfile.h"
#include "proxy/audit/reader.h"

static json_t **slot_for(struct logged_exchange *exchange, struct span line, struct span id)
{
    struct span event = record_word(line, "event");
    json_t **slot = NULL;
    if (span_equal(event, SPAN("request")))
        slot = &exchange->request;
    else if (span_equal(event, SPAN("response")))
        slot = &exchange->response;
    return slot != NULL && *slot == NULL && span_equal(record_word(line, "id"), id) ? slot : NULL;
}

static bool search_file(const char *path, struct span id, struct logged_exchange *exchange,
                        struct error *error)
{
    struct reader reader;
    reader_open(&reader, path);
    bool is_readable = true;
    for (struct span line; is_readable && reader_next_line(&reader, &line);) {
        json_t **slot = slot_for(exchange, line, id);
        if (slot != NULL && (*slot = record_parse(line, error)) == NULL)
            is_readable = fail(error, "%s:%" PRId64 ": %s", path, reader.line_number, error->text);
    }
    return reader_close(&reader, error) && is_readable;
}

static bool search_log(const char *log_dir, const char *id, struct logged_exchange *exchange,
                       struct error *error)
{
    *exchange = (struct logged_exchange){.log_dir = log_dir};
    struct arena *arena = arena_new();
    struct names files;
    bool searched = names_list(log_dir, LOG_FILE_SUFFIX, arena, &files, error);
    while (searched && exchange->request == NULL && files.count > 0) {
        const char *path = arena_printf(arena, "%s/%s", log_dir, files.items[--files.count]);
        searched = search_file(path, span_of(id), exchange, error);
    }
    arena_free(arena);
    return searched;
}

bool logged_exchange_find(struct names log_dirs, const char *id, struct logged_exchange *exchange,
                          struct error *error)
{
    for (size_t i = 0; i < log_dirs.count; i++) {
        if (!search_log(log_dirs.items[i], id, exchange, error))
            return false;
        if (exchange->request != NULL || exchange->response != NULL)
            return true;
    }
    return fail(error, "no request in %s%s has the id \"%s\"", log_dirs.items[0],
                log_dirs.count > 1 ? " or the other logs" : "", id);
}

void logged_exchange_free(struct logged_exchange *exchange)
{
    json_decref(exchange->request);
    json_decref(exchange->response);
}

const json_t *logged_body(const struct logged_exchange *exchange, enum side side)
{
    if (side == SIDE_RESPONSE)
        return json_object_get(exchange->response, "body");
    const json_t *early = json_object_get(exchange->request, "body");
    return early != NULL ? early : json_object_get(exchange->response, "request_body");
}

void logged_codings(const struct logged_exchange *exchange, enum side side, struct buf *codings)
{
    const json_t *record = side == SIDE_REQUEST ? exchange->request : exchange->response;
    const json_t *headers = json_object_get(record, "headers");
    for (size_t i = 0; i < json_array_size(headers); i++) {
        const json_t *header = json_array_get(headers, i);
        if (span_equal_nocase(json_span(json_array_get(header, 0)), SPAN("content-encoding"))) {
            buf_append(codings, json_span(json_array_get(header, 1)));
            buf_append_byte(codings, ',');
        }
    }
}
