/* One session's life: its making, its timer, and the saving of what changes. */
#include "proxy/registry/registry_impl.h"

#include <stdlib.h>

/* A crash forgets this much of a limited budget's spending, or else of any usage, and what waits
 * while the journal is synced. */
#define SPENDING_INTERVAL (10 * MILLISECOND)
#define USAGE_INTERVAL SECOND

static bool is_configured(const struct registry_entry *entry)
{
    return entry->spec_json == NULL;
}

static usec next_deadline(const struct registry_entry *entry)
{
    if (entry->ended != 0)
        return is_configured(entry) ? UNLIMITED
                                    : MAX(entry->ended, entry->kept_at) + ENDED_SESSION_MEMORY;
    const struct permissions *permissions = registry_entry_permissions(entry);
    usec deadline = entry->expires;
    for (size_t i = 0; i < permissions->grant_count; i++)
        deadline = MIN(deadline, permissions->grants[i]->expires);
    return deadline;
}

static void set_timer(struct registry_entry *entry)
{
    usec deadline = next_deadline(entry);
    timer_start(&entry->timer, deadline < UNLIMITED ? deadline - clock_wall() : UNLIMITED);
}

void registry_entry_save(struct registry_entry *entry)
{
    struct journal *journal = entry->registry->journal;
    entry->saved_usage = saved_usage_of(entry);
    if (journal != NULL)
        saved_write_entry(entry, journal_changes(journal));
    registry_share(entry->registry, entry, CHANGE_SAVED);
}

/* Those of its secrets whose values `successors` do not take over. */
static void retire_secrets(const struct registry_entry *entry, struct secrets successors)
{
    struct registry *registry = entry->registry;
    struct secrets own = registry_entry_permissions(entry)->spec->secrets;
    for (size_t i = 0; registry->retire != NULL && i < own.count; i++)
        if (!secret_lives_on(&own.items[i], successors))
            registry->retire(registry, &own.items[i]);
}

/* In a fleet, a session that has expired may come back. */
static void keep_secrets_in_use(const struct registry_entry *entry)
{
    struct secrets own = registry_entry_permissions(entry)->spec->secrets;
    for (size_t i = 0; i < own.count; i++)
        own.items[i].cell->is_retired = false;
}

void registry_entry_settle(struct registry_entry *entry)
{
    struct registry *registry = entry->registry;
    if (entry->ended == 0 && entry->expires <= clock_wall())
        session_stop(entry->session, STOP_EXPIRED);
    if (entry->ended == 0 && session_has_ended(entry->session)) {
        entry->ended = clock_wall();
        session_record(entry->session, registry->audit, "end");
    }
    if (entry->counts_as_ended != (entry->ended != 0))
        registry_entry_count_as_ended(entry, entry->ended != 0);
    if (entry->ended != 0) {
        retire_secrets(entry, (struct secrets){0});
        registry_entry_shrink(entry);
    } else {
        keep_secrets_in_use(entry);
    }
    set_timer(entry);
    registry_entry_save(entry);
}

static void on_timer(struct timer *timer)
{
    struct registry_entry *entry = CONTAINER_OF(timer, struct registry_entry, timer);
    if (next_deadline(entry) > clock_wall()) {
        set_timer(entry);
    } else if (entry->ended != 0) {
        registry_entry_forget_unless_needed(entry);
    } else {
        registry_entry_withdraw_grants(entry, SPAN(""), clock_wall());
        registry_entry_settle(entry);
        entry->registry->review(entry->registry->workers, NULL);
    }
}

struct registry_entry *registry_entry_new(struct registry *registry, struct session_spec *spec,
                                          char *json, const struct token_hash *token,
                                          const char *id)
{
    struct registry_entry *entry = mem_alloc(sizeof *entry);
    *entry = (struct registry_entry){
        .registry = registry,
        .session = session_new(&registry->session_index.shared_state,
                               permissions_new(spec, token, NULL, 0), id),
        .serial = ++registry->last_serial,
        .created = clock_wall(),
        .expires = UNLIMITED,
    };
    entry->spec_json = json;
    entry->session->keeper = entry;
    timer_init(&entry->timer, registry->loop, on_timer);
    list_append(&registry->entries, &entry->link);
    return entry;
}

void registry_entry_amend(struct registry_entry *entry, struct session_spec *spec,
                          struct grant *const *grants, size_t grant_count)
{
    struct permissions *old = registry_entry_permissions(entry);
    struct token_hash token = old->token;
    bool has_token = old->has_token;
    if (is_configured(entry)) {
        has_token = spec->session.token != NULL;
        token = token_hash_of(span_of(has_token ? spec->session.token : ""));
    }
    struct permissions *permissions =
        permissions_new(spec, has_token ? &token : NULL, grants, grant_count);
    permissions_inherit_counts(permissions, old);
    retire_secrets(entry, spec->secrets);
    struct session_index *session_index = &entry->registry->session_index;
    if (session_index_named(session_index, span_of(entry->session->name)) == entry->session)
        session_index_set_permissions(session_index, entry->session, permissions);
    else
        session_set_permissions(entry->session, permissions);
    registry_share(entry->registry, entry, CHANGE_SHARES);
}

void registry_entry_free(struct registry_entry *entry)
{
    retire_secrets(entry, (struct secrets){0});
    registry_share(entry->registry, entry, CHANGE_GONE);
    session_index_remove(&entry->registry->session_index, entry->session);
    entry->session->keeper = NULL;
    session_release(entry->session);
    timer_stop(&entry->timer);
    list_remove(&entry->link);
    list_remove(&entry->spending);
    registry_entry_count_as_ended(entry, false);
    free(entry->spec_json);
    free(entry);
}

/* Usage */

static void save_usage(struct registry_entry *entry)
{
    struct journal *journal = entry->registry->journal;
    if (journal == NULL || saved_usage_of(entry) == entry->saved_usage)
        return;
    saved_write_usage(entry, journal_changes(journal));
    registry_share(entry->registry, entry, CHANGE_USAGE);
}

void registry_save_usage(struct registry *registry)
{
    list_each (link, &registry->entries)
        save_usage(registry_entry_of(link));
}

/* Expiries are on the wall clock, which jumps when it is set or the machine wakes; timers do not.
 */
static void catch_up_with_clock(struct registry *registry)
{
    usec now = clock_wall();
    list_each (link, &registry->entries)
        if (next_deadline(registry_entry_of(link)) <= now)
            set_timer(registry_entry_of(link));
}

static void on_save_all(struct timer *timer)
{
    struct registry *registry = CONTAINER_OF(timer, struct registry, save_all);
    catch_up_with_clock(registry);
    registry_save_usage(registry);
    timer_start(timer, USAGE_INTERVAL);
}

/* While a session waits here, its workers take it as told and do not tell again. */
static void on_save_spenders(struct timer *timer)
{
    struct registry *registry = CONTAINER_OF(timer, struct registry, save_spenders);
    if (!list_is_empty(&registry->spenders))
        timer_start(timer, SPENDING_INTERVAL);
    for (struct list *link; (link = list_shift(&registry->spenders)) != NULL;) {
        struct registry_entry *entry = CONTAINER_OF(link, struct registry_entry, spending);
        entry->session->spending_is_told = false;
        save_usage(entry);
    }
}

static void notify(struct shared_state *shared_state, struct session *session, unsigned events)
{
    struct registry *registry =
        CONTAINER_OF(shared_state, struct registry, session_index.shared_state);
    struct registry_entry *entry = session->keeper;
    if (entry == NULL)
        return;
    if (events & SESSION_EVENT_STOPPED) {
        registry->review(registry->workers, NULL);
        registry_entry_settle(entry);
        if (registry->journal != NULL)
            journal_sync(registry->journal, NULL);
    }
    if (events & SESSION_EVENT_SHARES)
        registry_share(registry, entry, CHANGE_SHARES);
    if (events & SESSION_EVENT_APPROVAL)
        registry_share(registry, entry, CHANGE_APPROVALS);
    if (events & SESSION_EVENT_SPENT)
        save_usage(entry);
    if ((events & SESSION_EVENT_SPENDING) && !list_is_linked(&entry->spending))
        list_append(&registry->spenders, &entry->spending);
    if (!timer_is_running(&registry->save_spenders))
        on_save_spenders(&registry->save_spenders);
}

void registry_watch(struct registry *registry)
{
    registry->session_index.shared_state.control = registry->loop;
    registry->session_index.shared_state.notify = notify;
    list_init(&registry->spenders);
    timer_init(&registry->save_spenders, registry->loop, on_save_spenders);
    timer_init(&registry->save_all, registry->loop, on_save_all);
    timer_start(&registry->save_all, USAGE_INTERVAL);
}
