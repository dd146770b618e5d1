/* Questions and their answers. Every node opens a copy of each question, so any can list it, take
 * the answer, and pass the retry. A yes for one request goes to the node that claims it first. */
#include <stdio.h>

#include "lib/encoding.h"
#include "lib/json_writer.h"
#include "proxy/fleet/fleet_impl.h"

/* So that a node which is behind still hears of an answer that lasts a moment. */
#define LEAST_ANSWER_MEMORY MINUTE

static json_t *text_of(const char *text)
{
    struct buf clean = {0};
    json_write_string(&clean, NULL, text); /* a question may have been cut within a character */
    json_t *value = mem_must(json_loads(buf_text(&clean), JSON_DECODE_ANY, NULL));
    buf_free(&clean);
    return value;
}

static json_t *value_of(const struct approval *q)
{
    char key[2 * sizeof q->key + 1] = "";
    hex_write(key, &q->key, sizeof q->key);
    return mem_must(json_pack("{s:s, s:o, s:o, s:b, s:s, s:b, s:o, s:s, s:I}", "key", key, "method",
                              text_of(q->method), "url", text_of(q->url), "url_is_cut",
                              q->url_is_cut, "place", q->place, "is_wish", q->is_access_request,
                              "why", text_of(q->why), "request", q->request_id, "asked",
                              (json_int_t)q->asked));
}

static void claim_offer(const struct session_link *session_link, const char *id)
{
    session_link_assert(session_link,
                        (struct claim){FACT_TAKEN, id,
                                       json_pack("{s:s}", "node", session_link->fleet->name),
                                       clock_wall() + 2 * APPROVAL_LIFETIME, CLAIM_IF_ABSENT});
}

static void publish(void *context, const struct approval *approval)
{
    const struct session_link *session_link = context;
    if (approval->is_wanted)
        claim_offer(session_link, approval->id);
    else if (session_link_fact(session_link, FACT_APPROVAL, approval->id) == NULL)
        session_link_assert(session_link,
                            (struct claim){FACT_APPROVAL, approval->id, value_of(approval),
                                           approval->asked + APPROVAL_LIFETIME, CLAIM_IF_ABSENT});
}

void fleet_approvals_publish(struct session_link *session_link)
{
    approvals_visit_unanswered(&session_link->entry->session->approvals, publish, session_link);
}

void fleet_approvals_answer(struct registry_entry *entry, const struct approval *approval,
                            enum answer answer, usec ttl)
{
    json_t *value = value_of(approval);
    usec now = clock_wall();
    json_object_set_new(value, "allows", json_boolean(answer == ANSWER_ALLOW));
    json_object_set_new(value, "lapses", json_integer(ttl > 0 ? MIN(now + ttl, UNLIMITED) : 0));
    usec until = now + (ttl > 0 ? MAX(ttl, LEAST_ANSWER_MEMORY) : APPROVAL_LIFETIME);
    session_link_assert(entry->session_link,
                        (struct claim){FACT_APPROVAL, approval->id, value, until, CLAIM_ANEW});
    fleet_approvals_apply(entry->session_link, approval->id);
}

/* An answer that lapsed long ago leaves nothing behind, and no node opens its question again. */
static void close_questions_of(struct facts *facts, struct subject *subject)
{
    list_each (link, &subject->facts) {
        const struct fact *fact = fact_of(link);
        if (fact->kind != FACT_APPROVAL || fact_number(fact, "lapses", -1) >= 0)
            continue;
        json_t *value = fact_value(fact);
        json_object_set_new(value, "allows", json_false());
        json_object_set_new(value, "lapses", json_integer(1));
        facts_assert(facts, subject,
                     (struct claim){FACT_APPROVAL, fact->id, value, fact->until, CLAIM_ANEW});
    }
}

void fleet_approvals_close(struct fleet *fleet, struct subject *subject)
{
    if (subject != fleet->itself) {
        close_questions_of(&fleet->facts, subject);
        return;
    }
    list_each (link, &fleet->facts.subjects)
        close_questions_of(&fleet->facts, CONTAINER_OF(link, struct subject, link));
}

#define COPY(to, value, field) \
    snprintf(to, sizeof(to), "%s", json_string_value(json_object_get(value, field)))

static void import(struct approvals *approvals, const struct fact *fact, json_t *value)
{
    struct approval approval = {
        .url_is_cut = json_is_true(json_object_get(value, "url_is_cut")),
        .is_access_request = json_is_true(json_object_get(value, "is_wish")),
        .asked = json_integer_value(json_object_get(value, "asked")),
        .lapses = clock_now() + fact->until - clock_wall(),
    };
    snprintf(approval.id, sizeof approval.id, "%s", fact->id);
    COPY(approval.method, value, "method");
    COPY(approval.url, value, "url");
    COPY(approval.place, value, "place");
    COPY(approval.why, value, "why");
    COPY(approval.request_id, value, "request");
    if (saved_read_token(json_string_value(json_object_get(value, "key")), &approval.key))
        approvals_import(approvals, &approval);
}

/* A claim in this node's name that no request here has made was used by an earlier process. */
static void apply_claim(const struct session_link *session_link, const struct fact *taken)
{
    struct approvals *approvals = &session_link->entry->session->approvals;
    json_t *value = fact_value(taken);
    const char *node = json_string_value(json_object_get(value, "node"));
    if (strcmp(node, session_link->fleet->name) == 0 &&
        approvals_offer(approvals, span_of(taken->id)))
        approvals_answer(approvals, span_of(taken->id), ANSWER_ALLOW, 0);
    else
        approvals_end_offer(approvals, span_of(taken->id));
    json_decref(value);
}

static void apply_approval(const struct session_link *session_link, const struct fact *fact)
{
    struct approvals *approvals = &session_link->entry->session->approvals;
    json_t *value = fact_value(fact);
    json_t *allows = json_object_get(value, "allows");
    usec lapses = json_integer_value(json_object_get(value, "lapses")), now = clock_wall();
    if (lapses == 0 || lapses > now)
        import(approvals, fact, value);
    if (lapses > 0)
        approvals_answer(approvals, span_of(fact->id),
                         json_is_true(allows) ? ANSWER_ALLOW : ANSWER_DENY, MAX(lapses - now, 1));
    else if (json_is_true(allows) && approvals_offer(approvals, span_of(fact->id)))
        claim_offer(session_link, fact->id);
    json_decref(value);
}

void fleet_approvals_apply(struct session_link *session_link, const char *id)
{
    const struct fact *approval = session_link_fact(session_link, FACT_APPROVAL, id);
    const struct fact *taken = session_link_fact(session_link, FACT_TAKEN, id);
    if (taken != NULL && taken->sync_state == FACT_STORED)
        apply_claim(session_link, taken);
    else if (taken == NULL && approval != NULL && approval->until > clock_wall())
        apply_approval(session_link, approval);
}
