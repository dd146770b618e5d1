/* Members as facts, and facts as entries. */
#include <stdlib.h>

#include "lib/encoding.h"
#include "proxy/fleet/fleet_impl.h"

static bool is_from_api(const struct session_link *session_link)
{
    return session_link->entry->spec_json != NULL;
}

static struct grant *grant_with_id(const struct registry_entry *entry, const char *id)
{
    const struct permissions *permissions = registry_entry_permissions(entry);
    for (size_t i = 0; i < permissions->grant_count; i++)
        if (strcmp(permissions->grants[i]->id, id) == 0)
            return permissions->grants[i];
    return NULL;
}

/* From the entry. It is always in line with the facts, so any difference is a change. */

/* What a session is made with gives way to any later word that the store has. */
static void state(const struct session_link *session_link, bool is_new, enum fact_kind kind,
                  json_t *value)
{
    if (is_new ||
        (session_link->entry->ended == 0 && session_link_fact(session_link, kind, "") != NULL))
        session_link_assert(session_link,
                            (struct claim){kind, .value = value,
                                           .when = is_new ? CLAIM_IF_ABSENT : CLAIM_IF_CHANGED});
    else
        json_decref(value);
}

static void publish_spec(const struct session_link *session_link)
{
    const struct registry_entry *entry = session_link->entry;
    char token[2 * sizeof(struct token_hash) + 1] = "";
    hex_write(token, &registry_entry_permissions(entry)->token, sizeof(struct token_hash));
    bool is_new = session_link_fact(session_link, FACT_SPEC, "") == NULL;
    state(session_link, is_new, FACT_SPEC,
          json_pack("{s:s, s:s, s:I}", "charter", entry->spec_json, "token_sha256", token,
                    "created", (json_int_t)entry->created));
    state(session_link, is_new, FACT_EXPIRES, json_pack("{s:I}", "at", (json_int_t)entry->expires));
}

void session_sync_withdraw_grant(const struct session_link *session_link, const char *id)
{
    if (!fact_number(session_link_fact(session_link, FACT_GRANT, id), "withdrawn", false))
        session_link_assert(session_link,
                            (struct claim){FACT_GRANT, id, json_pack("{s:b}", "withdrawn", true),
                                           clock_wall() + ENDED_SESSION_MEMORY, CLAIM_ANEW});
}

static void publish_grants(const struct session_link *session_link)
{
    const struct permissions *permissions = registry_entry_permissions(session_link->entry);
    usec now = clock_wall();
    for (size_t i = 0; i < permissions->grant_count; i++) {
        const struct grant *grant = permissions->grants[i];
        if (session_link_fact(session_link, FACT_GRANT, grant->id) != NULL)
            continue;
        json_t *value =
            json_pack("{s:s, s:s, s:I, s:I}", "rule", grant->rule_json, "why", grant->why,
                      "expires", (json_int_t)grant->expires, "uses", (json_int_t)grant->uses);
        session_link_assert(session_link, (struct claim){FACT_GRANT, grant->id, value,
                                                         grant->expires, CLAIM_IF_ABSENT});
    }
    list_each (link, &session_link->subject->facts) {
        const struct fact *fact = fact_of(link);
        if (fact->kind == FACT_GRANT && fact->until > now &&
            grant_with_id(session_link->entry, fact->id) == NULL)
            session_sync_withdraw_grant(session_link, fact->id);
    }
}

static void publish_suspension(struct fleet *fleet, struct subject *subject, bool is_suspended)
{
    facts_assert(&fleet->facts, subject,
                 (struct claim){FACT_SUSPENDED, .value = json_pack("{s:b}", "is", is_suspended),
                                .when = CLAIM_ANEW});
    if (is_suspended)
        fleet_approvals_close(fleet, subject);
}

/* An expiry is no fact: a node that was away may have missed a longer ttl. */
static void publish(struct session_link *session_link)
{
    unsigned stops = session_link->entry->session->stops;
    if (is_from_api(session_link) && !session_link->subject->is_flawed)
        publish_spec(session_link);
    if (session_link->is_suspended != ((stops & STOP_SUSPENDED) != 0)) {
        session_link->is_suspended = !session_link->is_suspended;
        publish_suspension(session_link->fleet, session_link->subject, session_link->is_suspended);
    }
    if (stops & STOP_REVOKED)
        session_link_assert(
            session_link,
            (struct claim){FACT_REVOKED,
                           .value = json_pack("{s:I}", "at", (json_int_t)clock_wall()),
                           .when = CLAIM_IF_ABSENT});
    publish_grants(session_link);
    leases_look_soon(session_link);
}

/* To the entry. Each returns whether it changed anything. */

static bool follow_stop(struct session *session, enum stop stop, bool is_stopped)
{
    if (is_stopped)
        return !(session->stops & stop) && session_stop(session, stop);
    return (atomic_fetch_and(&session->stops, ~(unsigned)stop) & stop) != 0;
}

static bool follow_stops(struct session_link *session_link)
{
    struct session *session = session_link->entry->session;
    bool lacks_expiry = session_link_fact(session_link, FACT_SPEC, "") != NULL &&
                        session_link_fact(session_link, FACT_EXPIRES, "") == NULL;
    bool has_changed =
        follow_stop(session, STOP_DAMAGED, session_link->subject->is_flawed || lacks_expiry);
    if (session_link_fact(session_link, FACT_REVOKED, "") != NULL)
        has_changed |= follow_stop(session, STOP_REVOKED, true);
    bool is_suspended =
        fact_number(session_link_fact(session_link, FACT_SUSPENDED, ""), "is", false);
    if (is_suspended != session_link->is_suspended)
        has_changed |= follow_stop(session, STOP_SUSPENDED, is_suspended);
    /* The node that suspended it may not have heard of the latest questions. */
    if (is_suspended && !session_link->is_suspended)
        fleet_approvals_close(session_link->fleet, session_link->subject);
    session_link->is_suspended = is_suspended;
    return has_changed;
}

/* Only a node on which the session was live can have made its life longer. */
static bool follow_expiry(const struct session_link *session_link)
{
    struct registry_entry *entry = session_link->entry;
    struct session *session = entry->session;
    usec expires =
        fact_number(session_link_fact(session_link, FACT_EXPIRES, ""), "at", entry->expires);
    if (expires == entry->expires)
        return false;
    entry->expires = expires;
    if ((session->stops & (STOP_EXPIRED | STOP_REVOKED)) == STOP_EXPIRED &&
        expires > clock_wall()) {
        follow_stop(session, STOP_EXPIRED, false);
        entry->ended = 0;
        session_record(session, entry->registry->audit, "begin");
    }
    return true;
}

static bool take_spec(const struct session_link *session_link, const char *json)
{
    struct registry_entry *entry = session_link->entry;
    struct session_spec *spec =
        remote_sessions_read_spec(session_link->fleet, session_link->subject, json);
    bool is_taken = spec != NULL && strcmp(spec->session.name, entry->session->name) == 0;
    if (is_taken) {
        free(entry->spec_json);
        entry->spec_json = mem_strdup(json);
        session_spec_inherit_secrets(spec, registry_entry_permissions(entry)->spec);
        registry_entry_amend(entry, spec, registry_entry_permissions(entry)->grants,
                             registry_entry_permissions(entry)->grant_count);
        session_record(entry->session, entry->registry->audit, "change");
    } else if (spec != NULL) {
        session_sync_flaw(session_link->fleet, session_link->subject, SPAN("charter"),
                          "it has another session's name");
    }
    session_spec_release(spec);
    return is_taken;
}

static bool follow_spec(const struct session_link *session_link)
{
    json_t *value = fact_value(session_link_fact(session_link, FACT_SPEC, ""));
    const char *json = json_string_value(json_object_get(value, "charter"));
    bool has_changed = json != NULL && session_link->entry->ended == 0 &&
                       strcmp(json, session_link->entry->spec_json) != 0 &&
                       take_spec(session_link, json);
    json_decref(value);
    return has_changed;
}

static bool follow_grant(const struct session_link *session_link, const struct fact *fact,
                         bool withdrawals)
{
    struct grant *grant = grant_with_id(session_link->entry, fact->id);
    if (grant == NULL && (withdrawals || fact->until <= clock_wall()))
        return false;
    json_t *value = fact_value(fact);
    json_t *uses = json_object_get(value, "uses"); /* NULL if it is withdrawn */
    bool has_changed = (grant == NULL) == (uses != NULL);
    if (grant != NULL && uses != NULL) {
        grant->uses = json_integer_value(uses);
    } else if (grant != NULL) {
        registry_entry_withdraw_grants(session_link->entry, span_of(fact->id), 0);
    } else if (uses != NULL) {
        json_object_set_new(value, "id", json_string(fact->id));
        saved_restore_grant(value, json_integer_value(uses), session_link->entry);
    }
    json_decref(value);
    return has_changed;
}

/* Withdrawals come first, to make room. */
static bool follow_grants(const struct session_link *session_link)
{
    bool has_changed = false;
    for (int pass = 0; pass < 2; pass++)
        list_each (link, &session_link->subject->facts)
            if (fact_of(link)->kind == FACT_GRANT)
                has_changed |= follow_grant(session_link, fact_of(link), pass == 0);
    return has_changed;
}

static bool follow(struct session_link *session_link)
{
    bool has_changed = false;
    if (is_from_api(session_link)) {
        has_changed |= follow_expiry(session_link);
        has_changed |= follow_spec(session_link);
    }
    has_changed |= follow_stops(session_link);
    has_changed |= follow_grants(session_link);
    usec reset = fact_number(session_link_fact(session_link, FACT_RESET, ""), "at", 0);
    if (reset != session_link->reset)
        leases_reset(session_link, reset);
    return has_changed;
}

static bool follow_switch(struct fleet *fleet)
{
    struct shared_state *shared_state = fleet_shared_state(fleet);
    const struct fact *fact = facts_find(&fleet->facts, fleet->itself, FACT_SUSPENDED, "");
    bool is_suspended = fact_number(fact, "is", false);
    if (shared_state->all_are_suspended == is_suspended)
        return false;
    registry_switch(fleet->registry, is_suspended);
    if (is_suspended)
        fleet_approvals_close(fleet, fleet->itself);
    return true;
}

/* Ties */

bool session_sync_link(struct fleet *fleet, struct registry_entry *entry)
{
    struct subject_name name = registry_entry_subject(entry);
    struct session_link *session_link = entry->session_link = mem_alloc(sizeof *session_link);
    *session_link = (struct session_link){
        fleet, entry, .subject = facts_subject(&fleet->facts, span_of(name.text))};
    session_link->subject->session_link = session_link;
    list_remove(&session_link->subject->arriving);
    leases_begin(session_link);
    bool has_changed = follow(session_link);
    list_each (link, &session_link->subject->facts)
        if (fact_of(link)->kind == FACT_APPROVAL)
            fleet_approvals_apply(session_link, fact_of(link)->id);
    return has_changed;
}

/* An ended session that gives up its name is made anew before the old entry goes. */
static void unlink_session(struct session_link *session_link)
{
    if (session_link->subject->session_link == session_link)
        session_link->subject->session_link = NULL;
    session_link->entry->session_link = NULL;
    list_remove(&session_link->due);
    list_remove(&session_link->routine);
    free(session_link);
}

static void reset(struct session_link *session_link)
{
    leases_reset(session_link, MAX(clock_wall(), session_link->reset + 1));
    session_link_assert(
        session_link,
        (struct claim){FACT_RESET,
                       .value = json_pack("{s:I}", "at", (json_int_t)session_link->reset)});
}

static void on_saving(struct fleet *fleet, struct registry_entry *entry)
{
    if (entry->session_link == NULL && session_sync_link(fleet, entry))
        registry_entry_settle(entry); /* which saves it, and so comes back here */
    else
        publish(entry->session_link);
}

void session_sync_tell(struct fleet_hooks *fleet_hooks, struct registry_entry *entry,
                       enum change change)
{
    struct fleet *fleet = CONTAINER_OF(fleet_hooks, struct fleet, fleet_hooks);
    struct session_link *session_link = entry != NULL ? entry->session_link : NULL;
    if (change == CHANGE_SWITCH)
        publish_suspension(fleet, fleet->itself, fleet_shared_state(fleet)->all_are_suspended);
    else if (change == CHANGE_SAVED && entry != NULL)
        on_saving(fleet, entry);
    else if (session_link == NULL)
        return;
    else if (change == CHANGE_SUSPENDED)
        publish_suspension(fleet, session_link->subject, true);
    else if (change == CHANGE_RESET)
        reset(session_link);
    else if (change == CHANGE_USAGE)
        leases_note_usage(session_link);
    else if (change == CHANGE_SHARES)
        leases_look_soon(session_link);
    else if (change == CHANGE_APPROVALS)
        fleet_approvals_publish(session_link);
    else
        unlink_session(session_link);
}

/* News from the store */

void session_sync_note_change(struct fleet *fleet, struct subject *subject)
{
    if (!list_is_linked(&subject->changed))
        list_append(&fleet->changed, &subject->changed);
}

void session_sync_flaw(struct fleet *fleet, struct subject *subject, struct span key,
                       const char *flaw)
{
    key = span_take(key, FACT_KEY_MAX);
    if (subject == NULL) {
        fleet_report(fleet, "damaged", NULL, "the store's %.*s is ignored: %s", SPAN_ARG(key),
                     flaw);
        return;
    }
    subject->was_flawed_in_this_reading = true;
    if (subject->is_flawed)
        return; /* following a change can find the flaw again, so that must be no change */
    fleet_report(fleet, "damaged",
                 subject->session_link != NULL ? subject->session_link->entry : NULL,
                 "%s is refused, since the store's %.*s cannot be read: %s",
                 subject == fleet->itself ? "all traffic" : subject->name, SPAN_ARG(key), flaw);
    subject->is_flawed = true;
    session_sync_note_change(fleet, subject);
}

void session_sync_clear_flaws(struct fleet *fleet)
{
    list_each (link, &fleet->facts.subjects) {
        struct subject *subject = CONTAINER_OF(link, struct subject, link);
        if (subject->is_flawed && !subject->was_flawed_in_this_reading) {
            subject->is_flawed = false;
            session_sync_note_change(fleet, subject);
        }
    }
}

static void on_share(struct session_link *session_link, const struct merge_result *merge_result)
{
    if (strcmp(merge_result->fact->id, session_link->fleet->name) == 0)
        leases_confirm(session_link);
    leases_look_soon(session_link);
}

void session_sync_receive(struct fleet *fleet, struct span key, struct span text)
{
    struct merge_result merge_result = facts_merge(&fleet->facts, key, text);
    if (merge_result.result == MERGE_FLAW)
        session_sync_flaw(fleet, merge_result.subject, key, merge_result.flaw);
    if (merge_result.result == MERGE_FLAW || merge_result.result == MERGE_OLD)
        return;
    struct session_link *session_link = merge_result.subject->session_link;
    enum fact_kind kind = merge_result.fact->kind;
    if (kind < FACT_SHARE && merge_result.result == MERGE_NEW)
        session_sync_note_change(fleet, merge_result.subject);
    else if (session_link != NULL && kind == FACT_SHARE)
        on_share(session_link, &merge_result);
    else if (kind >= FACT_APPROVAL && !list_is_linked(&merge_result.fact->heard))
        list_append(&fleet->heard_approvals, &merge_result.fact->heard);
}

/* An answer wakes requests, which must then find the grant or the suspension that came with it. */
static void apply_heard_approvals(struct fleet *fleet)
{
    for (struct list *link; (link = list_shift(&fleet->heard_approvals)) != NULL;) {
        const struct fact *fact = CONTAINER_OF(link, struct fact, heard);
        if (fact->subject->session_link != NULL)
            fleet_approvals_apply(fact->subject->session_link, fact->id);
    }
}

void session_sync_apply(struct fleet *fleet)
{
    bool has_changed = false;
    for (struct list *link; (link = list_shift(&fleet->changed)) != NULL;) {
        struct subject *subject = CONTAINER_OF(link, struct subject, changed);
        if (subject == fleet->itself) {
            has_changed |= follow_switch(fleet);
        } else if (subject->session_link == NULL) {
            remote_sessions_expect(fleet, subject);
        } else if (follow(subject->session_link)) {
            registry_entry_settle(subject->session_link->entry);
            has_changed = true;
        }
    }
    apply_heard_approvals(fleet);
    if (has_changed)
        fleet->registry->review(fleet->registry->workers, NULL);
}
