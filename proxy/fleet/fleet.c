/* The fleet's start and end, and the wiring of its parts. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/json_writer.h"
#include "proxy/fleet/fleet_impl.h"
#include "proxy/tls/tls.h"

#define JOINING_TIMEOUT (3 * SECOND)
#define LEAVING_TIMEOUT (5 * SECOND)

void fleet_report(struct fleet *fleet, const char *action, const struct registry_entry *entry,
                  const char *format, ...)
{
    struct error sentence;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence.text, sizeof sentence.text, format, arguments);
    va_end(arguments);
    say("%s", sentence.text);
    struct buf *record = audit_event_begin(fleet->registry->audit, "store");
    json_write_string(record, "action", action);
    if (entry != NULL)
        session_describe(entry->session, record);
    json_write_string(record, "detail", sentence.text);
    audit_event_end(fleet->registry->audit);
}

static struct fleet *fleet_of(struct fleet_store *store)
{
    return CONTAINER_OF(store, struct fleet, store);
}

static void on_met(struct fleet_store *store)
{
    struct fleet *fleet = fleet_of(store);
    facts_doubt_all(&fleet->facts);
    readiness_met(fleet);
    fleet->echoed = fleet->sent;
    fleet->must_speak = true;
    fleet_speak_soon(fleet);
}

static void on_fact(struct fleet_store *store, struct span key, struct span text)
{
    session_sync_receive(fleet_of(store), key, text);
}

static void on_read(struct fleet_store *store, bool has_read_all)
{
    struct fleet *fleet = fleet_of(store);
    if (has_read_all) {
        fleet->has_read_all = true;
        session_sync_clear_flaws(fleet);
        persistence_distrust_if_old(fleet);
        persistence_distrust_old_store(fleet);
        fleet->must_speak = true;
        fleet_speak_soon(fleet);
    }
    session_sync_apply(fleet);
}

static void on_message(struct fleet_store *store, struct span header)
{
    struct fleet *fleet = fleet_of(store);
    session_sync_apply(fleet);
    messages_read_header(fleet, header);
    messages_settle_receipts(fleet);
    fleet_speak_soon(fleet);
}

static void on_lost(struct fleet_store *store, const char *problem)
{
    readiness_lost(fleet_of(store), problem);
    messages_settle_receipts(fleet_of(store));
}

struct fleet *fleet_new(struct loop *loop, const struct config *config, const struct hosts *hosts,
                        struct error *error)
{
    static const struct store_events events = {on_met, on_fact, on_read, on_message, on_lost};
    const struct cluster_config *cluster = &config->cluster;
    struct fleet *fleet = mem_alloc(sizeof *fleet);
    *fleet = (struct fleet){
        .loop = loop,
        .fleet_hooks = {session_sync_tell, fleet_approvals_answer, messages_sync,
                        persistence_save_all, false},
        .facts.keep = persistence_keep_fact,
        .store = {.setup = {loop, cluster, NULL, NULL}, .events = &events},
        .stale = cluster->stale,
        .run = clock_wall(),
    };
    facts_init(&fleet->facts);
    peer_list_init(&fleet->peer_list, cluster->stale);
    list_init(&fleet->changed);
    list_init(&fleet->heard_approvals);
    list_init(&fleet->due);
    list_init(&fleet->routine);
    remote_sessions_init(fleet);
    messages_init(fleet);
    struct redis_connection_setup *setup = &fleet->store.setup;
    if (cluster->uses_tls)
        setup->tls = tls_client_context(cluster->ca_file, cluster->cert, cluster->key, error);
    if (!cluster->uses_tls || setup->tls != NULL)
        setup->resolver = resolver_new(loop, hosts, config->upstream.dns, error);
    if (setup->resolver != NULL)
        return fleet;
    fleet_free(fleet);
    return NULL;
}

void fleet_free(struct fleet *fleet)
{
    if (fleet == NULL)
        return;
    task_cancel(&fleet->speak);
    task_cancel(&fleet->reviewed);
    timer_stop(&fleet->admit_more);
    resolver_free(fleet->store.setup.resolver);
    SSL_CTX_free(fleet->store.setup.tls);
    facts_free(&fleet->facts);
    peer_list_free(&fleet->peer_list);
    free(fleet);
}

bool fleet_open(struct fleet *fleet, struct registry *registry, const char *node,
                struct error *error)
{
    fleet->registry = registry;
    fleet->name = node;
    fleet->itself = facts_subject(&fleet->facts, SPAN(FLEET_SUBJECT));
    if (!persistence_restore(fleet, error))
        return false;
    readiness_init(fleet);
    registry->fleet_hooks = &fleet->fleet_hooks;
    return true;
}

static void on_timeout(struct timer *timer)
{
    (void)timer; /* that it has stopped running is all that matters */
}

static void turn_while(struct fleet *fleet, bool (*is_busy)(const struct fleet *fleet), usec most)
{
    struct timer timeout;
    timer_init(&timeout, fleet->loop, on_timeout);
    timer_start(&timeout, most);
    while (is_busy(fleet) && timer_is_running(&timeout))
        loop_turn(fleet->loop);
    timer_stop(&timeout);
}

static bool is_joining(const struct fleet *fleet)
{
    bool awaits_others = fleet->phase == PHASE_JOINED && readiness_is_recovering(fleet) &&
                         clock_now() - fleet->peer_list.met > 2 * GATHERING_TIME;
    return !fleet->is_serving && !fleet->has_failed && !awaits_others;
}

/* A node that ran alone brings its suspension along, and does not undo the fleet's. */
void fleet_join(struct fleet *fleet)
{
    const struct fact *suspension = facts_find(&fleet->facts, fleet->itself, FACT_SUSPENDED, "");
    if (fleet_shared_state(fleet)->all_are_suspended && !fact_number(suspension, "is", false))
        session_sync_tell(&fleet->fleet_hooks, NULL, CHANGE_SWITCH);
    session_sync_note_change(fleet, fleet->itself);
    session_sync_apply(fleet);
    store_follow(&fleet->store);
    timer_start(&fleet->beat, 0);
    turn_while(fleet, is_joining, JOINING_TIMEOUT);
}

static bool is_leaving(const struct fleet *fleet)
{
    return store_is_met(&fleet->store) && fleet->fleet_hooks.is_available &&
           (fleet->phase != PHASE_LEFT || fleet->echoed < fleet->sent);
}

void fleet_leave(struct fleet *fleet)
{
    if (fleet->registry == NULL)
        return;
    fleet->is_leaving = fleet->must_speak = true;
    leases_look_at_all(fleet);
    turn_while(fleet, is_leaving, MIN(fleet->stale, LEAVING_TIMEOUT));
    store_leave(&fleet->store);
    timer_stop(&fleet->beat);
    timer_stop(&fleet->admit_more);
    timer_stop(&fleet->going_stale);
}
