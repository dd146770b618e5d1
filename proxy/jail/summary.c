#include "proxy/jail/summary.h"

#include <inttypes.h>
#include <stdlib.h>

#include "lib/table.h"
#include "lib/url.h"
#include "proxy/audit/reader.h"
#include "proxy/forensics/timeline.h"

#define LINES_MAX 8 /* of each kind */
#define ENTRIES_MAX 4096

enum fate {
    FATE_REACHED,
    FATE_FAILED,
    FATE_REFUSED,
    FATE_COUNT
};

static const char *const fate_names[FATE_COUNT] = {"reached", "failed", "refused"};

struct entry {
    enum fate fate;
    const char *place, *reason;
    int64_t count;
};

struct summary {
    struct arena *arena;
    struct table by_key;
    struct entry *entries[ENTRIES_MAX]; /* in the order in which they first happened */
    size_t count;
    int64_t unlisted[FATE_COUNT];
};

static bool is(struct span word, const char *text)
{
    return span_equal(word, span_of(text));
}

/* As a rule would name it. Only what parses as a host is shown, since the jail chose these bytes
 * and the operator may paste them into a shell. */
static void append_place(struct buf *out, struct span line)
{
    struct span text = record_word(line, "url");
    struct url url = {.scheme = span_starts(text, SPAN("http:")) ? SCHEME_HTTP : SCHEME_HTTPS};
    if (span_starts(text, SPAN("http://")) || span_starts(text, SPAN("https://"))) {
        text = span_skip(text, strlen(url.scheme == SCHEME_HTTP ? "http://" : "https://"));
        text = span_cut(&text, '/');
    } else if (text.len == 0) {
        text = record_word(line, is(record_word(line, "event"), "dns") ? "name" : "host");
    }
    if (url_parse_authority(text, scheme_port(url.scheme), &url) != NULL)
        return;
    if (url.port == scheme_port(SCHEME_HTTP) || url.port == scheme_port(SCHEME_HTTPS))
        url.scheme = url.port == scheme_port(SCHEME_HTTP) ? SCHEME_HTTP : SCHEME_HTTPS;
    url_append_authority(out, &url);
}

static void tally(struct summary *s, enum fate fate, struct span line, struct span reason,
                  int64_t count)
{
    struct buf key = {0};
    append_place(&key, line);
    size_t place_len = buf_len(&key);
    buf_printf(&key, " %d %.*s", fate, SPAN_ARG(reason));
    struct entry *entry = table_get(&s->by_key, buf_peek(&key));
    if (entry == NULL && s->count < ENTRIES_MAX) {
        entry = s->entries[s->count++] = arena_alloc(s->arena, 1, sizeof *entry);
        *entry = (struct entry){fate, arena_text(s->arena, span_take(buf_peek(&key), place_len)),
                                arena_text(s->arena, reason), 0};
        table_put(&s->by_key, arena_copy(s->arena, buf_peek(&key)), entry);
    }
    *(entry != NULL ? &entry->count : &s->unlisted[fate]) += count;
    buf_free(&key);
}

static void read_response(struct summary *s, struct span line)
{
    struct span reason = record_word(line, "reason");
    struct span outcome = record_word(line, "outcome");
    if (is(outcome, "complete") || (jr_get(line, "upstream").len > 0 && !is(outcome, "failed")))
        tally(s, FATE_REACHED, line, SPAN(""), 1);
    else if (is(outcome, "refused"))
        tally(s, FATE_REFUSED, line, reason, 1);
    else
        tally(s, FATE_FAILED, line, reason.len > 0 ? reason : outcome, 1);
}

/* Not all that is only counted was refused. */
static void read_suppressed(struct summary *s, struct span line)
{
    struct span reasons = jr_get(line, "reasons");
    int64_t handshakes = jr_number(jr_get(reasons, "handshake"));
    s->unlisted[FATE_FAILED] += handshakes;
    s->unlisted[FATE_REFUSED] += jr_number(jr_get(line, "count")) - handshakes -
                                 jr_number(jr_get(reasons, "dns")) -
                                 jr_number(jr_get(reasons, "alert"));
}

static void read_record(struct summary *s, struct span line)
{
    struct span event = record_word(line, "event");
    if (is(event, "response"))
        read_response(s, line);
    else if (is(event, "handshake"))
        tally(s, FATE_FAILED, line, SPAN("the client gave up on TLS"), 1);
    else if (is(event, "suppressed"))
        read_suppressed(s, line);
    else if (is(record_word(line, "decision"), "deny"))
        /* A CONNECT that is refused inside is counted with the request that follows it. */
        tally(s, FATE_REFUSED, line, record_word(line, "reason"),
              is(record_word(line, "mode"), "inspect") ? 0 : 1);
}

/* False if a file could not be read, as has been said. */
static bool read_log(struct summary *s, const char *log_dir)
{
    struct timeline *timeline = timeline_new(&(struct timeline_options){0});
    timeline_add(timeline, log_dir);
    for (struct span line; timeline_next(timeline, &line, &(struct place){0});)
        read_record(s, line);
    bool is_read = !timeline_has_failed(timeline);
    timeline_free(timeline);
    return is_read;
}

static bool lacks_only_a_rule(const struct entry *entry)
{
    static const char *const reasons[] = {"host_not_allowed", "port_not_allowed",
                                          "method_not_allowed", "path_not_allowed"};
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (strcmp(entry->reason, reasons[i]) == 0)
            return entry->place[0] != '\0';
    return false;
}

static void say_entry(const struct entry *entry)
{
    struct buf line = {0};
    buf_printf(&line, "%s %s", fate_names[entry->fate],
               entry->place[0] != '\0' ? entry->place : "something with no valid host");
    if (entry->count > 1)
        buf_printf(&line, ", %" PRId64 " times", entry->count);
    if (entry->reason[0] != '\0')
        buf_printf(&line, " (%s)", entry->reason);
    const char *quote = entry->place[0] == '[' ? "'" : "";
    if (lacks_only_a_rule(entry))
        buf_printf(&line, "; to permit it: --allow %s%s%s", quote, entry->place, quote);
    say("%s", buf_text(&line));
    buf_free(&line);
}

static void say_fate(const struct summary *s, enum fate fate)
{
    size_t lines = 0;
    int64_t others = s->unlisted[fate];
    for (size_t i = 0; i < s->count; i++) {
        if (s->entries[i]->fate != fate)
            continue;
        if (lines++ < LINES_MAX)
            say_entry(s->entries[i]);
        else
            others += MAX(s->entries[i]->count, 1);
    }
    if (others > 0)
        say("%s %" PRId64 " more", fate_names[fate], others);
}

void summary_say(const char *log_dir)
{
    struct summary *s = mem_zalloc(1, sizeof *s);
    s->arena = arena_new();
    if (read_log(s, log_dir) && s->count == 0)
        say("nothing was asked of the network");
    for (enum fate fate = 0; fate < FATE_COUNT; fate++)
        say_fate(s, fate);
    say("the log is in %s", log_dir);
    table_free(&s->by_key);
    arena_free(s->arena);
    free(s);
}
