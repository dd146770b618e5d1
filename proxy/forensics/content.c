#include "proxy/forensics/content.h"

#include <inttypes.h>
#include <stdlib.h>

#include "lib/encoding.h"
#include "lib/file.h"
#include "proxy/audit/reader.h"
#include "proxy/http/decoder.h"

struct body_ref body_of(const struct item *item, enum side side)
{
    const struct record *record = side == SIDE_REQUEST ? &item->record : &item->response;
    struct body_ref body = {.item = item,
                            .place = side == SIDE_REQUEST ? item->place : item->end_place,
                            .described = record_get(record, "body"),
                            .headers = record_get(record, "headers")};
    if (side == SIDE_REQUEST && body.described.len == 0) {
        body.described = record_get(&item->response, "request_body");
        body.place = item->end_place;
    }
    return body;
}

struct body_ref body_of_note(const struct item *item, const struct record *note)
{
    return (struct body_ref){
        .item = item, .place = item->place, .described = record_get(note, "body")};
}

int64_t body_size(const struct body_ref *body)
{
    return jr_number(jr_get(body->described, "size"));
}

static void append_codings(struct buf *codings, struct span headers)
{
    struct jr_cursor list = jr_items(headers);
    for (struct span pair, name, value; jr_next_item(&list, &pair);) {
        struct jr_cursor parts = jr_items(pair);
        if (jr_next_item(&parts, &name) &&
            span_equal_nocase(jr_word(name), SPAN("content-encoding")) &&
            jr_next_item(&parts, &value)) {
            jr_bytes(codings, value);
            buf_append_byte(codings, ',');
        }
    }
}

struct flow {
    struct decoder *decoder;
    content_sink *sink;
    void *context;
    struct error *why;
};

static enum content_end pour(const struct flow *flow, struct span encoded)
{
    decoder_feed(flow->decoder, encoded);
    for (struct span bytes;;) {
        enum decoded step = decoder_read(flow->decoder, &bytes, flow->why);
        if (step != DECODED_SOME)
            return step == DECODED_ALL ? CONTENT_WHOLE : CONTENT_UNDECODABLE;
        if (bytes.len > 0 && !flow->sink(flow->context, bytes))
            return CONTENT_ENOUGH;
    }
}

static enum content_end pour_blob(const struct flow *flow, const char *log_dir,
                                  const struct blob_name *name)
{
    char *path = file_join(log_dir, name->text);
    struct reader reader;
    reader_open(&reader, path);
    enum content_end end = CONTENT_WHOLE;
    for (struct span piece; end == CONTENT_WHOLE && reader_next_piece(&reader, &piece);)
        end = pour(flow, piece);
    if (!reader_close(&reader, flow->why))
        end = CONTENT_DAMAGED;
    free(path);
    return end;
}

static enum content_end judge_ending(const struct flow *flow, const struct stored_body *stored)
{
    if (stored->stored < stored->size)
        fail(flow->why, "the log holds only the first %" PRId64 " of this body's %" PRId64 " bytes",
             stored->stored, stored->size);
    else if (!stored->is_complete)
        fail(flow->why, "this body was cut short after %" PRId64 " bytes", stored->size);
    else
        return decoder_finish(flow->decoder, flow->why) ? CONTENT_WHOLE : CONTENT_UNDECODABLE;
    return CONTENT_PARTIAL;
}

static enum content_end decode(struct flow *flow, const struct body_ref *body,
                               const struct stored_body *stored, int64_t limit)
{
    if (stored->stored == 0 && stored->size > 0) {
        fail(flow->why, "the log holds the size%s of this body (%" PRId64 " bytes), not its bytes",
             stored->hash.hex[0] != '\0' ? " and hash" : "", stored->size);
        return CONTENT_NOT_KEPT;
    }
    struct buf codings = {0};
    append_codings(&codings, body->headers);
    flow->decoder = decoder_new(buf_peek(&codings), limit, flow->why);
    buf_free(&codings);
    if (flow->decoder == NULL)
        return CONTENT_UNDECODABLE;
    enum content_end end = stored->blob.text[0] != '\0'
                               ? pour_blob(flow, body->place.log_dir, &stored->blob)
                               : pour(flow, buf_peek(&stored->bytes));
    if (end == CONTENT_WHOLE)
        end = judge_ending(flow, stored);
    decoder_free(flow->decoder);
    return end;
}

enum content_end content_stream(const struct body_ref *body, int64_t limit, content_sink *sink,
                                void *context, struct error *why)
{
    if (body->described.len == 0 || span_equal(jr_get(body->described, "size"), SPAN("0")))
        return CONTENT_WHOLE;
    struct flow flow = {.sink = sink, .context = context, .why = why};
    struct digest *digest = digest_new();
    struct stored_body stored;
    bool is_intact = stored_body_parse(&stored, body->described, digest, why) &&
                     (stored.blob.text[0] == '\0' ||
                      stored_body_check_blob(&stored, body->place.log_dir, digest, why));
    enum content_end end = is_intact ? decode(&flow, body, &stored, limit) : CONTENT_DAMAGED;
    stored_body_free(&stored);
    digest_free(digest);
    return end;
}

static struct body_ref as_sent(const struct body_ref *body)
{
    struct body_ref raw = *body;
    raw.headers = SPAN("");
    return raw;
}

/* Loading */

struct loading {
    struct buf *bytes;
    size_t limit;
};

static bool keep(void *context, struct span bytes)
{
    const struct loading *loading = context;
    size_t room = loading->limit - buf_len(loading->bytes);
    buf_append(loading->bytes, span_take(bytes, room));
    return bytes.len <= room;
}

void content_load(struct content *content, const struct body_ref *body, int64_t limit)
{
    *content = (struct content){0};
    struct loading loading = {&content->bytes, (size_t)limit};
    struct error *note = &content->note;
    enum content_end end = content_stream(body, CONTENT_SEARCHED_MAX, keep, &loading, note);
    if (end == CONTENT_ENOUGH) {
        fail(note, "only its first %" PRId64 " bytes are given here", limit);
    } else if (end == CONTENT_DAMAGED) {
        timeline_flaw(body->item->timeline, body->place, note->text);
    } else if (end == CONTENT_UNDECODABLE && buf_len(&content->bytes) == 0) {
        struct body_ref raw = as_sent(body);
        end = content_stream(&raw, UNLIMITED, keep, &loading, &(struct error){0});
        fail(note, "%s; %s as it was sent", note->text,
             end == CONTENT_ENOUGH ? "its start is given" : "it is given");
    }
}

bool content_make_text(struct content *content)
{
    struct span bytes = buf_peek(&content->bytes);
    size_t most = content->note.text[0] != '\0' && bytes.len > 3 ? 3 : 0;
    if (span_has(bytes, '\0'))
        return false;
    for (size_t dropped = 0; dropped <= most; dropped++) {
        if (utf8_is_valid(span_take(bytes, bytes.len - dropped))) {
            content->bytes.tail -= dropped;
            return true;
        }
    }
    return false;
}

/* Searching */

struct search {
    struct span text;
    struct buf *window; /* the end of what came before, in which a match may have begun */
};

static bool look(void *context, struct span bytes)
{
    struct search *search = context;
    buf_append(search->window, bytes);
    struct span window = buf_peek(search->window);
    if (span_contains(window, search->text))
        return false;
    buf_consume(search->window, window.len - MIN(window.len, search->text.len));
    return true;
}

static void report_unsearched(const struct body_ref *body, enum content_end end, struct error *why)
{
    bool is_unkept = end == CONTENT_NOT_KEPT ||
                     (end == CONTENT_PARTIAL && jr_get(body->described, "stored").len > 0);
    if (is_unkept)
        timeline_remark(body->item->timeline,
                        "some bodies were not searched whole, since the log did not keep them");
    if (end != CONTENT_DAMAGED && end != CONTENT_UNDECODABLE)
        return;
    fail(why, "%s, so a body of %.*s was not searched whole", why->text,
         SPAN_ARG(jr_word(item_get(body->item, "id"))));
    timeline_flaw(body->item->timeline, body->place, why->text);
}

bool content_contains(const struct body_ref *body, struct span text, struct buf *window)
{
    struct search search = {text, window};
    struct error why;
    enum content_end end = content_stream(body, CONTENT_SEARCHED_MAX, look, &search, &why);
    report_unsearched(body, end, &why);
    /* Or a sandbox could hide plain text by calling it gzip. */
    if (end == CONTENT_UNDECODABLE) {
        struct body_ref raw = as_sent(body);
        buf_clear(window);
        end = content_stream(&raw, UNLIMITED, look, &search, &why);
    }
    return end == CONTENT_ENOUGH;
}

static bool add_to_digest(void *context, struct span bytes)
{
    digest_add(context, bytes);
    return true;
}

bool content_add_to(struct digest *digest, const struct body_ref *body)
{
    struct error why;
    enum content_end end = content_stream(body, CONTENT_SEARCHED_MAX, add_to_digest, digest, &why);
    report_unsearched(body, end, &why);
    return end == CONTENT_WHOLE;
}

bool content_has_hash(const struct body_ref *body, struct span hex)
{
    struct span recorded = jr_word(jr_get(body->described, "sha256"));
    if (span_equal_nocase(recorded, hex))
        return true;
    struct buf codings = {0};
    append_codings(&codings, body->headers);
    bool is_encoded = buf_len(&codings) > 0;
    buf_free(&codings);
    if ((!is_encoded && recorded.len > 0) || body->described.len == 0)
        return false;
    struct digest *digest = digest_new();
    bool is_whole = content_add_to(digest, body);
    struct sha256 hash = digest_peek(digest);
    digest_free(digest);
    return is_whole && span_equal_nocase(sha256_span(&hash), hex);
}
