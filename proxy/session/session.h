/* session.h: one sandbox's identity, and all that changes while it calls. Any thread may use it. */
#ifndef POSTERN_SESSION_SESSION_H
#define POSTERN_SESSION_SESSION_H

#include "proxy/audit/trail.h"
#include "proxy/config/config.h"
#include "proxy/session/allowance.h"

#define TOKEN_HASH_SIZE 32

struct session {
    const struct session_config *config;
    const struct policy *policy;
    char id[33]; /* never reused */
    uint8_t token_hash[TOKEN_HASH_SIZE];
    struct audit_account *account;

    struct bucket rate;
    struct bucket *rule_rates; /* one for each of the policy's rate slots */
    struct budget upload, download;
    _Atomic int64_t connections;  /* from its sandbox */
    _Atomic int64_t sockets;      /* those and its connections to origins */
    _Atomic int64_t unidentified; /* connections from its sources that have no session yet */
    struct refusals refusals;
    struct meter lookups;
    struct meter unpaid_connects; /* that carried no request, with no rate left to count against */
};

/* Borrows `config`. */
struct session *session_new(const struct session_config *config);
void session_free(struct session *session);

/* Takes the same time wherever a wrong token differs. */
bool session_has_token(const struct session *session, struct span token);
bool session_has_source(const struct session *session, struct ip source);

/* Counts a request against the policy's rate and, if it has one, `rule`'s. The request must then
 * be held for `wait`. If that is longer than the policy allows, nothing is counted. */
MUST_USE bool session_take_turn(struct session *session, const struct rule *rule, usec *wait);
/* Counts something that is not held. False if no rate was left. */
bool session_count_against_rate(struct session *session);

/* Writes a `session` record; `action` is "begin" or "end". */
void session_record(const struct session *session, struct audit_port *audit, const char *action);
/* Adds the fields that name a session to a record. */
void session_describe(const struct session *session, struct buf *record);

#endif
