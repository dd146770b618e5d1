#include "proxy/session/session.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/jw.h"

static void hash_token(struct span token, uint8_t hash[TOKEN_HASH_SIZE])
{
    mem_must(SHA256((const unsigned char *)token.ptr, token.len, hash));
}

struct session *session_new(const struct session_config *config)
{
    struct session *session = mem_zalloc(1, sizeof *session);
    session->config = config;
    session->policy = config->policy;
    uint64_t random[2];
    random_fill(random, sizeof random);
    snprintf(session->id, sizeof session->id, "%016" PRIx64 "%08" PRIx32, random[0],
             (uint32_t)random[1]);
    if (config->token != NULL)
        hash_token(span_of(config->token), session->token_hash);
    session->account = audit_account_new(config->name, session->id, config->policy->limits.audit);
    session->rule_rates = mem_zalloc(config->policy->rate_slots, sizeof *session->rule_rates);
    return session;
}

void session_free(struct session *session)
{
    audit_account_release(session->account);
    free(session->rule_rates);
    free(session);
}

bool session_has_token(const struct session *session, struct span token)
{
    if (session->config->token == NULL || token.len == 0)
        return false;
    uint8_t hash[TOKEN_HASH_SIZE];
    hash_token(token, hash);
    return CRYPTO_memcmp(hash, session->token_hash, sizeof hash) == 0;
}

bool session_has_source(const struct session *session, struct ip source)
{
    for (size_t i = 0; i < session->config->source_count; i++)
        if (cidr_contains(session->config->sources[i], source))
            return true;
    return false;
}

bool session_take_turn(struct session *session, const struct rule *rule, usec *wait)
{
    const struct policy_limits *limits = &session->policy->limits;
    usec now = clock_now();
    if (rule == NULL || rule->rate.count >= UNLIMITED)
        return bucket_take(&session->rate, &limits->rate, now, limits->wait, wait);

    struct bucket *rule_bucket = &session->rule_rates[rule->rate_slot];
    if (!bucket_take(rule_bucket, &rule->rate, now, limits->wait, wait))
        return false;
    usec policy_wait = 0;
    bool taken = bucket_take(&session->rate, &limits->rate, now, limits->wait, &policy_wait);
    if (!taken)
        bucket_give_back(rule_bucket, &rule->rate);
    *wait = MAX(*wait, policy_wait);
    return taken;
}

bool session_count_against_rate(struct session *session)
{
    usec wait = 0;
    return bucket_take(&session->rate, &session->policy->limits.rate, clock_now(), 0, &wait);
}

void session_describe(const struct session *session, struct buf *record)
{
    jw_string(record, "session", session->config->name);
    jw_string(record, "session_id", session->id);
}

void session_record(const struct session *session, struct audit_port *audit, const char *action)
{
    const struct session_config *config = session->config;
    struct buf *record = audit_event_begin(audit, "session");
    session_describe(session, record);
    jw_string(record, "action", action);
    jw_object(record, "labels");
    for (size_t i = 0; i < config->label_count; i++) {
        jw_key(record, span_of(config->labels[i].name));
        jw_string(record, NULL, config->labels[i].value);
    }
    jw_object_end(record);
    jw_array(record, "sources");
    for (size_t i = 0; i < config->source_count; i++)
        jw_string(record, NULL, cidr_text(config->sources[i]).text);
    jw_array_end(record);
    audit_event_end_with_policy(audit, session->policy->description);
}
