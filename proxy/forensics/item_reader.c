#include "proxy/forensics/item_reader.h"

#include <stdlib.h>

#include "lib/list.h"
#include "lib/progress.h"
#include "lib/table.h"
#include "proxy/forensics/mended_record.h"
#include "proxy/forensics/releases.h"
#include "proxy/log/file_labels.h"
#include "proxy/log/manifest.h"
#include "proxy/log/spooled_body.h"

#define QUEUED_MAX (16 * MIB)
#define OPEN_MAX (32 * MIB)  /* of those set aside; beyond it the oldest is given up */
#define NOTES_MAX (32 * MIB) /* of all exchanges together */
#define NOTES_EACH_MAX (8 * MIB)
#define SEEN_MAX 100000

enum awaits {
    AWAITS_NOTHING,
    AWAITS_RESPONSE, /* it is in `open`, by its id */
    AWAITS_REQUEST,  /* an inspected CONNECT; it is in `tunnels`, by its client */
};

/* An item whose turn has not come. */
struct held {
    struct list link;
    struct place place, end_place;
    enum awaits awaits;
    struct span key; /* inside `first` */
    bool is_exchange, is_aside, has_messages;
    bool was_spooled; /* its upload was in spool/ when the reading reached the log's end */
    struct buf response, notes;
    int64_t notes_left_out;
    struct findings findings;
    size_t size;
    char first[];
};

struct item_reader {
    const struct query *query;
    struct timeline *timeline;
    struct arena *arena;
    struct list queue, aside; /* of struct held, each in the order of beginning */
    size_t queued_size, aside_size, notes_size;
    struct table open, tunnels;
    struct table seen;    /* the logs that have given a line, and the unknown events */
    bool *has_met;        /* for each of the filter's sessions, whether a record was of it */
    bool has_skipped_one; /* an exchange was not wanted */
    bool has_ended;
    struct search search;
    struct releases releases;
    struct file_labels labels;
    struct record record;
    struct held *given;
    struct item item;
};

struct item_reader *item_reader_new(const struct query *query)
{
    struct item_reader *walk = mem_zalloc(1, sizeof *walk);
    walk->query = query;
    walk->arena = arena_new();
    walk->has_met = arena_alloc(walk->arena, query->filter.sessions.count + 1, sizeof(bool));
    list_init(&walk->queue);
    list_init(&walk->aside);

    /* A session's labels are recorded when it begins, however long ago that was. */
    struct timeline_options options = {.is_quiet = query->is_quiet};
    if (query->filter.labels.count == 0) {
        options.is_tail = query->is_tail;
        if (!stamp_parse(span_of(query->filter.since.text), &options.since))
            options.since = 0;
    }
    walk->timeline = timeline_new(&options);
    item_init(&walk->item, walk->timeline, walk->arena);
    int64_t size = 0;
    for (size_t i = 0; i < query->logs.count; i++)
        size += timeline_add(walk->timeline, query->logs.items[i]);
    progress_begin("reading the log", size);
    return walk;
}

void item_reader_add_log(struct item_reader *walk, const char *log_dir)
{
    timeline_add(walk->timeline, log_dir);
}

struct span item_reader_labels(const struct item_reader *walk, const struct item *item)
{
    return file_labels_get(&walk->labels, item_get(item, "session_id"));
}

static struct held *held_of(struct list *link)
{
    return CONTAINER_OF(link, struct held, link);
}

static size_t weight(const struct held *held)
{
    return sizeof *held + held->size + held->response.cap;
}

static void stop_waiting(struct item_reader *walk, struct held *held)
{
    if (held->awaits != AWAITS_NOTHING)
        table_remove(held->awaits == AWAITS_RESPONSE ? &walk->open : &walk->tunnels, held->key);
    held->awaits = AWAITS_NOTHING;
}

static void unlist(struct item_reader *walk, struct held *held)
{
    *(held->is_aside ? &walk->aside_size : &walk->queued_size) -= weight(held);
    list_remove(&held->link);
}

static void enlist(struct item_reader *walk, struct held *held, bool is_aside)
{
    held->is_aside = is_aside;
    *(is_aside ? &walk->aside_size : &walk->queued_size) += weight(held);
    list_append(is_aside ? &walk->aside : &walk->queue, &held->link);
}

static void drop(struct item_reader *walk, struct held *held)
{
    if (held == NULL)
        return;
    stop_waiting(walk, held);
    unlist(walk, held);
    walk->notes_size -= buf_len(&held->notes);
    findings_free(&held->findings);
    buf_free(&held->notes);
    buf_free(&held->response);
    free(held);
}

static void end_reading(struct item_reader *walk)
{
    progress_end();
    omissions_report(&walk->search.omissions, walk->query->is_quiet ? NULL : "searched");
}

bool item_reader_free(struct item_reader *walk)
{
    end_reading(walk);
    search_free(&walk->search);
    bool was_read = !timeline_has_failed(walk->timeline);
    list_each (link, &walk->queue)
        drop(walk, held_of(link));
    list_each (link, &walk->aside)
        drop(walk, held_of(link));
    table_free(&walk->open);
    table_free(&walk->tunnels);
    table_free(&walk->seen);
    releases_free(&walk->releases);
    file_labels_free(&walk->labels);
    item_free(&walk->item);
    timeline_free(walk->timeline);
    arena_free(walk->arena);
    free(walk);
    return was_read;
}

static bool add_if_new(struct item_reader *walk, struct table *set, struct span key)
{
    if (table_get(set, key) != NULL)
        return false;
    table_put(set, arena_copy(walk->arena, key), walk);
    return true;
}

/* Taking lines in */

static bool is_wanted(const struct item_reader *walk, const struct record *record, bool is_exchange)
{
    const struct filter *filter = &walk->query->filter;
    return filter_admits_start(filter, record, is_exchange) &&
           (filter->labels.count == 0 || concerns_every_session(record) ||
            filter_admits_labels(filter,
                                 file_labels_get(&walk->labels, record_get(record, "session_id"))));
}

static struct held *enqueue(struct item_reader *walk, struct span line, struct place place)
{
    struct held *held = mem_alloc(sizeof *held + line.len);
    *held = (struct held){.place = place, .end_place = place, .size = line.len};
    memcpy(held->first, line.ptr, held->size);
    enlist(walk, held, false);
    return held;
}

static void hold(struct item_reader *walk, struct place place, bool is_exchange, enum awaits awaits)
{
    const struct record *record = &walk->record;
    struct choices sessions = walk->query->filter.sessions;
    for (size_t i = 0; i < sessions.count; i++)
        walk->has_met[i] = walk->has_met[i] || record_is_of(record, sessions.items[i]);
    if (!is_wanted(walk, record, is_exchange)) {
        walk->has_skipped_one |= is_exchange;
        return;
    }
    struct held *held = enqueue(walk, record->line, place);
    held->is_exchange = is_exchange;

    struct span key = record_get(record, awaits == AWAITS_RESPONSE ? "id" : "client");
    struct table *table = awaits == AWAITS_RESPONSE ? &walk->open : &walk->tunnels;
    if (awaits == AWAITS_NOTHING || key.len == 0)
        return;
    struct held *earlier = table_get(table, key);
    if (earlier != NULL)
        stop_waiting(walk, earlier);
    held->awaits = awaits;
    held->key = (struct span){held->first + (key.ptr - record->line.ptr), key.len};
    table_put(table, held->key, held);
}

static void take_request(struct item_reader *walk, struct place place)
{
    const struct record *request = &walk->record;
    bool is_denied = json_view_is(record_get(request, "decision"), "deny");
    if (json_view_is(record_get(request, "mode"), "inspect")) {
        const struct filter *filter = &walk->query->filter;
        if (filter->id.len > 0 || filter->methods.count > 0 || (is_denied && walk->query->is_live))
            hold(walk, place, true, AWAITS_NOTHING);
        else if (!walk->query->is_live)
            hold(walk, place, true, AWAITS_REQUEST);
        return;
    }
    struct held *tunnel = table_get(&walk->tunnels, record_get(request, "client"));
    if (tunnel != NULL &&
        span_equal(json_view_get((struct span){tunnel->first, tunnel->size}, "connection"),
                   record_get(request, "connection")))
        drop(walk, tunnel);
    hold(walk, place, true, is_denied ? AWAITS_NOTHING : AWAITS_RESPONSE);
}

/* Its whole fields are kept, or the response would be lost with it. */
static void take_torn_request(struct item_reader *walk, struct span line, struct place place)
{
    struct buf mended = {0};
    mend_torn_record(&mended, line);
    if (record_split(&walk->record, buf_peek(&mended), &(struct error){0}) &&
        record_get(&walk->record, "id").len > 0)
        take_request(walk, place);
    buf_free(&mended);
}

static void take_response(struct item_reader *walk, struct held *held, struct place place)
{
    stop_waiting(walk, held);
    held->end_place = place;
    size_t size = walk->record.line.len;
    held->response = (struct buf){.data = mem_alloc(size), .tail = size, .cap = size};
    memcpy(held->response.data, walk->record.line.ptr, size);
    *(held->is_aside ? &walk->aside_size : &walk->queued_size) += size;
    if (held->is_aside) {
        unlist(walk, held);
        enlist(walk, held, false);
    }
}

static void take_note(struct item_reader *walk, struct held *held, struct place place)
{
    struct item *item = &walk->item;
    item->place = place;
    item->record.count = item->response.count = 0;
    filter_search_note(&walk->query->filter, &walk->search, item, &walk->record, &held->findings);

    size_t size = walk->record.line.len + 1;
    if (!walk->query->wants_notes || held->notes_left_out > 0 ||
        buf_len(&held->notes) + size > NOTES_EACH_MAX || walk->notes_size + size > NOTES_MAX) {
        held->notes_left_out++;
        return;
    }
    buf_append(&held->notes, walk->record.line);
    buf_append_byte(&held->notes, '\n');
    walk->notes_size += size;
}

static void take_sequel(struct item_reader *walk, struct held *held, struct place place)
{
    bool is_response = record_is(&walk->record, "response");
    bool is_message = record_is(&walk->record, "message");
    held->has_messages |= is_message;
    (is_response ? take_response : take_note)(walk, held, place);
    if (walk->query->wants_sequels && (is_message || (is_response && held->has_messages)))
        take_response(walk, enqueue(walk, (struct span){held->first, held->size}, place), place);
}

static void adopt_request(struct item_reader *walk, struct span listed, struct span time,
                          struct place place)
{
    struct item *item = &walk->item;
    struct error error;
    item->response.count = 0;
    if (!record_split(&item->record, listed, &error) ||
        table_get(&walk->open, record_get(&item->record, "id")) != NULL) /* from another copy */
        return;
    struct buf request = {0};
    mend_listed_request(&request, item, time);
    if (record_split(&walk->record, buf_peek(&request), &error))
        hold(walk, place, true, AWAITS_RESPONSE);
    buf_free(&request);
}

/* Where the reading of a log starts in its middle, its first line, or the manifest of an export,
 * says what was under way. */
static void adopt_open_requests(struct item_reader *walk, struct span first, struct place place)
{
    struct manifest manifest;
    bool is_export = manifest_read(&manifest, place.log_dir, &(struct error){0});
    struct json_view_cursor list = json_view_items(is_export ? record_get(&manifest.fields, "open")
                                                             : json_view_get(first, "open"));
    for (struct span request; json_view_next_item(&list, &request);)
        adopt_request(walk, request, json_view_word(json_view_get(first, "time")), place);
    manifest_free(&manifest);
}

static void take_event(struct item_reader *walk, struct span event, struct place place)
{
    if (!span_is_among(event, EVENTS_ALONE) && walk->seen.count < SEEN_MAX &&
        add_if_new(walk, &walk->seen, span_take(event, 64))) {
        struct error note;
        fail(&note, "this postern does not know the event \"%.*s\"",
             SPAN_ARG(span_take(event, 64)));
        timeline_flaw(walk->timeline, place, note.text);
    }
    releases_note(&walk->releases, &walk->record, walk->arena);
    hold(walk, place, false, AWAITS_NOTHING);
}

static void take_line(struct item_reader *walk, struct span line, struct place place)
{
    if (place.line == 1 && add_if_new(walk, &walk->seen, span_of(place.log_dir)))
        adopt_open_requests(walk, line, place);
    if (walk->query->wants_labels || walk->query->filter.labels.count > 0)
        file_labels_note(&walk->labels, line);
    struct span event = json_view_word(json_view_get(line, "event"));
    bool is_request = span_equal(event, SPAN("request"));
    bool is_response = span_equal(event, SPAN("response"));
    bool continues_exchange = is_response || (!is_request && span_is_among(event, EVENTS_WITHIN));
    struct held *held = NULL;
    if (continues_exchange) {
        /* Most lines may be of exchanges that are not wanted. One that ends as a record does, in
         * its `prev`, need not be read. */
        if (walk->open.count > 0)
            held = table_get(&walk->open, json_view_get(line, "id"));
        if (held == NULL && walk->has_skipped_one && span_ends(line, SPAN("\"}")))
            return;
    }
    if (held == NULL && walk->has_ended)
        return;
    struct error error;
    if (!record_split(&walk->record, line, &error)) {
        timeline_flaw(walk->timeline, place, error.text);
        if (is_request)
            take_torn_request(walk, line, place);
    } else if (is_request) {
        take_request(walk, place);
    } else if (held != NULL) {
        take_sequel(walk, held, place);
    } else if (!continues_exchange) {
        take_event(walk, event, place);
    }
}

/* Uploads that end during the reading. Their files leave spool/ once their responses are recorded,
 * so the log is read on after a look in spool/ that finds nothing. */

static void read_late_sequels(struct item_reader *walk)
{
    struct place place;
    for (struct span line; timeline_next(walk->timeline, &line, &place);)
        take_line(walk, line, place);
}

static void note_spooled_uploads(struct item_reader *walk)
{
    size_t cursor = 0;
    for (struct held *held; (held = table_next(&walk->open, &cursor)) != NULL;)
        held->was_spooled = spooled_find(held->place.log_dir, json_view_word(held->key),
                                         SIDE_REQUEST, &(struct blob_name){0});
    if (walk->open.count > 0)
        read_late_sequels(walk);
}

/* Giving items out */

static struct held *next_due(struct item_reader *walk)
{
    while (!list_is_empty(&walk->queue)) {
        struct held *held = held_of(walk->queue.next);
        if (held->awaits == AWAITS_NOTHING || walk->has_ended)
            return held;
        if (walk->queued_size <= QUEUED_MAX && !walk->query->is_live)
            break;
        if (held->awaits == AWAITS_REQUEST)
            return held;
        unlist(walk, held);
        enlist(walk, held, true);
    }
    if (walk->aside_size <= (walk->has_ended ? 0 : OPEN_MAX))
        return NULL;
    struct held *oldest = held_of(walk->aside.next);
    if (!walk->has_ended)
        timeline_flaw(walk->timeline, oldest->place,
                      "too many exchanges are open, so this one is taken without its response; a "
                      "narrower --session, --host or --since may find that");
    return oldest;
}

static bool fill_item(struct item_reader *walk, const struct held *held)
{
    struct item *item = &walk->item;
    struct error error;
    item->place = held->place;
    item->end_place = held->end_place;
    item->is_exchange = held->is_exchange;
    item->notes = buf_peek(&held->notes);
    item->notes_left_out = held->notes_left_out;
    item->response.count = 0;
    item->response.line = buf_peek(&held->response);
    if (!record_split(&item->record, (struct span){held->first, held->size}, &error) ||
        (item->response.line.len > 0 &&
         !record_split(&item->response, item->response.line, &error)))
        return false;
    item->may_be_released = json_view_is(record_get(&item->record, "decision"), "ask") &&
                            releases_cover(&walk->releases, &item->record);
    item_find_spooled(item);
    return true;
}

static bool make_item(struct item_reader *walk, struct held *held)
{
    struct item *item = &walk->item;
    if (!fill_item(walk, held))
        return false;
    if (held->was_spooled && held->awaits == AWAITS_RESPONSE &&
        item_body(item, SIDE_REQUEST).len == 0) {
        read_late_sequels(walk);
        if (!fill_item(walk, held))
            return false;
    }
    return filter_admits_end(&walk->query->filter, item) &&
           filter_search(&walk->query->filter, &walk->search, item, &held->findings);
}

/* A mistyped name must not pass for a session that did nothing. */
static void report_unmet_sessions(struct item_reader *walk)
{
    struct choices sessions = walk->query->filter.sessions;
    for (size_t i = 0; i < sessions.count; i++)
        if (!walk->has_met[i])
            timeline_flaw(walk->timeline, (struct place){0},
                          arena_printf(walk->arena, "no record that was read is of the session %s",
                                       sessions.items[i]));
}

const struct item *item_reader_next(struct item_reader *walk)
{
    if (walk->given != NULL && walk->query->filter.id.len == ID_DIGITS &&
        walk->given->is_exchange && !walk->query->wants_sequels)
        return NULL;
    for (;;) {
        drop(walk, walk->given);
        walk->given = next_due(walk);
        struct span line;
        struct place place;
        if (walk->given != NULL) {
            if (make_item(walk, walk->given))
                return &walk->item;
        } else if (!walk->has_ended && timeline_next(walk->timeline, &line, &place)) {
            take_line(walk, line, place);
        } else if (walk->has_ended || walk->query->is_live) {
            end_reading(walk);
            return NULL;
        } else {
            walk->has_ended = true;
            note_spooled_uploads(walk);
            timeline_report_torn_ends(walk->timeline);
            report_unmet_sessions(walk);
        }
    }
}
