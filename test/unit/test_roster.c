#include "proxy/fleet/roster.h"

#include "test/unit/unit.h"

#define STALE (10 * SECOND)
#define MET HOUR

/* A letter for each other node: missing, back, still joining, or new to this one. */
static const struct {
    const char *peers;
    usec after;
    bool ran_through;
    enum quorum quorum;
} cases[] = {
    {"", 0, true, QUORUM_AWAITED},         {"", SECOND, false, QUORUM_REACHED},
    {"bb", 0, true, QUORUM_AWAITED},       {"bm", SECOND, false, QUORUM_REACHED},
    {"bj", STALE, true, QUORUM_AWAITED},   {"m", SECOND, true, QUORUM_REACHED},
    {"m", SECOND, false, QUORUM_AWAITED},  {"m", STALE, false, QUORUM_MISSED},
    {"mm", STALE, true, QUORUM_MISSED},    {"mmnnn", STALE, true, QUORUM_MISSED},
    {"bmm", SECOND, true, QUORUM_REACHED}, {"bmm", STALE, false, QUORUM_MISSED},
};

TEST_EACH(an_emptied_store_is_trusted_once_most_nodes_are_back, COUNT_OF(cases))
{
    struct roster roster;
    roster_init(&roster, STALE);
    roster.met = MET;
    usec now = MET + cases[row].after;
    for (const char *letter = cases[row].peers; *letter != '\0'; letter++) {
        struct peer *peer = roster_add(&roster, letter);
        peer->is_known = *letter != 'n';
        peer->heard = *letter == 'm' ? MET - MILLISECOND : now;
        peer->phase = *letter == 'j' ? PHASE_JOINING : PHASE_JOINED;
    }
    ck_assert_int_eq(roster_quorum(&roster, cases[row].ran_through, now), cases[row].quorum);
    roster_free(&roster);
}

TEST(silence_counts_only_while_this_node_could_hear)
{
    struct roster roster;
    roster_init(&roster, STALE);
    roster_add(&roster, "quiet")->heard = SECOND;
    roster.met = MET;
    ck_assert_uint_eq(roster_drop_silent(&roster, MET + STALE - 1), 0);
    ck_assert(!roster_has_lost(&roster, "stranger", MET + STALE - 1));
    ck_assert_uint_eq(roster_drop_silent(&roster, MET + STALE), 1);
    ck_assert(roster_has_lost(&roster, "quiet", MET + STALE));
    roster_free(&roster);
}
