/* fleet_impl.h: what the files of this folder share.
 *
 * The registry stays the one keeper of sessions. When it saves an entry, session_sync.c states as
 * facts whatever differs from this node's copy; when facts come from the store, it changes the
 * entry as a call to the API would. */
#ifndef POSTERN_FLEET_FLEET_IMPL_H
#define POSTERN_FLEET_FLEET_IMPL_H

#include "proxy/fleet/fleet.h"
#include "proxy/fleet/peers.h"
#include "proxy/fleet/redis_store.h"
#include "proxy/fleet/replicated_map.h"
#include "proxy/registry/registry_impl.h"

/* Joins an entry to its subject. */
struct session_link {
    struct fleet *fleet;
    struct registry_entry *entry;
    struct subject *subject;
    bool is_suspended; /* as the facts say; a tripwire may be ahead of them */
    usec reset;
    struct list due;     /* linked while its shares must be looked at before the next message */
    struct list routine; /* the same, when there is time */
    bool is_asking, is_wanting;
};

struct fleet {
    struct loop *loop;
    struct registry *registry;
    struct fleet_hooks fleet_hooks;
    struct facts facts;
    struct subject *itself;
    struct fleet_store store;
    struct peer_list peer_list;
    const char *name;
    usec stale;
    int64_t run; /* tells this process from another with its name */

    /* readiness.c */
    enum phase phase;
    char epoch[SHORT_ID_SIZE]; /* in which it was last settled; "" if it never was */
    usec settled_at;           /* on the wall clock, as last saved */
    bool has_read_all, has_served, is_serving, has_failed;
    usec twin_until;
    usec heard_until; /* all that any node sent before then has been heard */
    struct error told;
    struct timer going_stale;

    /* messages.c */
    int64_t sent, echoed; /* counts of messages; one at a time is on its way */
    usec sent_at;
    bool must_speak, is_reviewing;
    struct task speak, reviewed;
    struct timer beat;
    struct list receipts;

    /* session_sync.c and remote_sessions.c */
    struct list changed, arriving;
    struct list heard_approvals; /* facts that are yet to be applied */
    bool remote_sessions_are_sorted;
    struct timer admit_more;

    /* leases.c */
    struct list due, routine;
    usec routine_at;
    bool is_leaving;
};

static inline struct shared_state *fleet_shared_state(const struct fleet *fleet)
{
    return &fleet->registry->session_index.shared_state;
}

static inline struct fact *session_link_fact(const struct session_link *session_link,
                                             enum fact_kind kind, const char *id)
{
    return facts_find(&session_link->fleet->facts, session_link->subject, kind, id);
}

static inline void session_link_assert(const struct session_link *session_link, struct claim claim)
{
    facts_assert(&session_link->fleet->facts, session_link->subject, claim);
}

/* Sends a message at the end of this turn, if there is anything to say. */
static inline void fleet_speak_soon(struct fleet *fleet)
{
    loop_defer(fleet->loop, &fleet->speak);
}

/* Says it on stderr and in a `store` record. `entry` may be NULL. */
void fleet_report(struct fleet *fleet, const char *action, const struct registry_entry *entry,
                  const char *format, ...) PRINTF_LIKE(4);

/* persistence.c: the facts and the list of peers in the journal, and the forgetting of old facts.
 */
MUST_USE bool persistence_restore(struct fleet *fleet, struct error *error);
void persistence_keep_fact(struct facts *facts, const struct fact *fact);
void persistence_keep_readiness(struct fleet *fleet);
void persistence_save_all(struct fleet_hooks *fleet_hooks, struct buf *out);
/* Looks at some subjects, others each time. */
void persistence_sweep(struct fleet *fleet);
/* Ends what a copy has and the store lacks, if the fleet could have forgotten its end by now. */
void persistence_distrust_if_old(struct fleet *fleet);
/* Ends the sessions that a store from an old backup has, and the fleet has forgotten. */
void persistence_distrust_old_store(struct fleet *fleet);

/* readiness.c: whether this node may serve. */
void readiness_init(struct fleet *fleet);
void readiness_met(struct fleet *fleet);
void readiness_lost(struct fleet *fleet, const char *problem);
/* After anything that could change it. */
void readiness_assess(struct fleet *fleet);
void readiness_count_nodes(struct fleet *fleet);
bool readiness_is_recovering(const struct fleet *fleet);
/* Whether facts may yet come that end sessions which the store shows as live. */
bool readiness_is_in_doubt(const struct fleet *fleet);

/* messages.c */
void messages_init(struct fleet *fleet);
void messages_read_header(struct fleet *fleet, struct span text);
void messages_sync(struct fleet_hooks *fleet_hooks, struct fleet_receipt *receipt);
void messages_settle_receipts(struct fleet *fleet);

/* session_sync.c */
void session_sync_tell(struct fleet_hooks *fleet_hooks, struct registry_entry *entry,
                       enum change change);
void session_sync_receive(struct fleet *fleet, struct span key, struct span text);
/* Brings entries in line with the facts that were heard. */
void session_sync_apply(struct fleet *fleet);
/* After the whole store is read. */
void session_sync_clear_flaws(struct fleet *fleet);
void session_sync_note_change(struct fleet *fleet, struct subject *subject);
/* Ties an entry, and brings it in line. Returns whether that changed it. */
bool session_sync_link(struct fleet *fleet, struct registry_entry *entry);
void session_sync_withdraw_grant(const struct session_link *session_link, const char *id);
void session_sync_flaw(struct fleet *fleet, struct subject *subject, struct span key,
                       const char *flaw);

/* remote_sessions.c: sessions that were made on other nodes. */
void remote_sessions_init(struct fleet *fleet);
void remote_sessions_expect(struct fleet *fleet, struct subject *subject);
/* Admits some, and the rest in later turns. */
void remote_sessions_admit(struct fleet *fleet);
/* NULL, and the subject is flawed, if it is no spec. */
struct session_spec *remote_sessions_read_spec(struct fleet *fleet, struct subject *subject,
                                               const char *json);
/* Of a session of the API's, on the wall clock; it may be yet to come. */
usec subject_end(const struct fleet *fleet, const struct subject *subject);

/* approvals.c */
void fleet_approvals_publish(struct session_link *session_link);
void fleet_approvals_answer(struct registry_entry *entry, const struct approval *approval,
                            enum answer answer, usec ttl);
/* At a suspension: those of `subject` that are open or, for the fleet itself, those of all. */
void fleet_approvals_close(struct fleet *fleet, struct subject *subject);
void fleet_approvals_apply(struct session_link *session_link, const char *id);

/* leases.c: budgets and grants' uses. */
void leases_begin(struct session_link *session_link);
void leases_reset(struct session_link *session_link, usec at);
void leases_look_soon(struct session_link *session_link);
void leases_look_at_all(struct fleet *fleet);
void leases_note_usage(struct session_link *session_link);
/* Once the store has this node's claim, and all that came before it. */
void leases_confirm(struct session_link *session_link);
/* Looks at some that are due, and adds their rates' reports to `rates`. */
void leases_renew(struct fleet *fleet, json_t *rates);

/* rates.c */
void rates_report(struct session_link *session_link, json_t *rates);
void rates_receive(struct fleet *fleet, json_t *rates, bool are_own);

#endif
