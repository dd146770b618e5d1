#include "proxy/gate/suppression.h"

#include <stdlib.h>

#include "lib/jw.h"

#define DELAY_FOR_EACH_EXCESS (5 * MILLISECOND)
#define LONGEST_DELAY SECOND

/* One worker's promise to record what all workers have counted. */
struct report {
    struct list link;
    struct timer timer;
    struct gate *gate;
    struct session *session; /* or else: */
    struct source *source;
};

static struct refusals *refusals_of(struct session *session, struct source *source)
{
    return session != NULL ? &session->refusals : &source->refusals;
}

int64_t count_refusal(struct session *session, struct source *source)
{
    int64_t count = meter_add(&refusals_of(session, source)->meter, clock_now());
    return MAX(count - REFUSALS_PER_SECOND, 0);
}

usec refusal_delay(int64_t excess)
{
    return MIN(excess * DELAY_FOR_EACH_EXCESS, LONGEST_DELAY);
}

bool log_has_room_for(const struct gate *gate, const struct session *session)
{
    return audit_is_available(gate->audit) &&
           (session == NULL || !audit_account_is_exhausted(session->account));
}

static const char *name_of(unsigned kind)
{
    if (kind == UNRECORDED_HANDSHAKE)
        return "handshake";
    if (kind == UNRECORDED_ALERT)
        return "alert";
    return kind == UNRECORDED_LOOKUP ? "dns" : reason_info(kind)->name;
}

static void record_counts(const struct report *report, const uint32_t counts[UNRECORDED_KINDS],
                          int64_t total)
{
    struct buf *record = audit_event_begin(report->gate->audit, "suppressed");
    if (report->session != NULL)
        session_describe(report->session, record);
    else if (!ip_is_unspecified(report->source->ip))
        jw_string(record, "source", ip_text(report->source->ip).text);
    jw_number(record, "count", total);
    jw_object(record, "reasons");
    for (unsigned kind = 0; kind < UNRECORDED_KINDS; kind++)
        if (counts[kind] > 0)
            jw_number(record, name_of(kind), counts[kind]);
    jw_object_end(record);
    audit_event_end(report->gate->audit);
}

static void deliver(struct report *report)
{
    struct refusals *refusals = refusals_of(report->session, report->source);
    /* First, so that a refusal counted from here on finds somebody else to report it. */
    atomic_store(&refusals->report_is_due, false);
    uint32_t counts[UNRECORDED_KINDS];
    int64_t total = 0;
    for (unsigned kind = 0; kind < UNRECORDED_KINDS; kind++) {
        counts[kind] = atomic_exchange(&refusals->unrecorded[kind], 0);
        total += counts[kind];
    }
    if (total > 0)
        record_counts(report, counts, total);
    if (report->session != NULL)
        session_release(report->session);
    else
        census_release_source(report->gate->census, report->source);
    timer_stop(&report->timer);
    list_remove(&report->link);
    free(report);
}

static void on_due(struct timer *timer)
{
    struct report *report = CONTAINER_OF(timer, struct report, timer);
    if (audit_is_available(report->gate->audit))
        deliver(report);
    else
        timer_start(timer, SECOND); /* counts cost no memory, and queued records would */
}

void suppress(struct gate *gate, struct session *session, struct source *source, unsigned kind)
{
    struct refusals *refusals = refusals_of(session, source);
    refusals->unrecorded[kind]++;
    if (atomic_exchange(&refusals->report_is_due, true))
        return;
    struct report *report = mem_alloc(sizeof *report);
    *report = (struct report){.gate = gate, .session = session, .source = source};
    if (session != NULL)
        session_hold(session);
    else
        census_hold_source(gate->census, source);
    list_append(&gate->reports, &report->link);
    timer_init(&report->timer, gate->loop, on_due);
    timer_start(&report->timer, SECOND);
}

void suppression_flush(struct gate *gate)
{
    list_each (link, &gate->reports)
        deliver(CONTAINER_OF(link, struct report, link));
}
