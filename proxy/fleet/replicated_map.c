#include "proxy/fleet/replicated_map.h"

#include <stdio.h>
#include <stdlib.h>

#include "proxy/registry/registry.h"

#define VERSION 1
#define FIRST_STAMP 1
/* The store's scripts compare stamps as doubles. */
#define STAMP_MAX (INT64_C(1) << 53)
/* A bound that moves with the clock leaves room for the later stamp that answers any it lets in. */
#define STAMP_LEAD_MAX (DAY * 365 * 100)
/* It leaves room in a key for any fact that this node may come to state. */
#define SUBJECT_MAX 160
#define MESSAGE_SIZE (128 * KIB) /* beyond which no further subject is added */

static const char *const kind_names[FACT_KINDS] = {
    "charter", "expires", "suspended", "revoked",   "reset",
    "vouched", "grant.",  "share.",    "question.", "taken.",
};

static struct subject *subject_of(struct list *link)
{
    return CONTAINER_OF(link, struct subject, link);
}

void facts_init(struct facts *facts)
{
    list_init(&facts->subjects);
    list_init(&facts->unsent);
}

void facts_drop(struct facts *facts, struct fact *fact)
{
    table_remove(&facts->by_key, span_of(fact->key));
    list_remove(&fact->link);
    list_remove(&fact->heard);
    free(fact->json);
    free(fact);
}

void facts_drop_subject(struct facts *facts, struct subject *subject)
{
    list_each (link, &subject->facts)
        facts_drop(facts, fact_of(link));
    table_remove(&facts->by_subject, span_of(subject->name));
    list_remove(&subject->link);
    list_remove(&subject->unsent);
    list_remove(&subject->changed);
    list_remove(&subject->arriving);
    free(subject);
}

void facts_free(struct facts *facts)
{
    list_each (link, &facts->subjects)
        facts_drop_subject(facts, subject_of(link));
    table_free(&facts->by_key);
    table_free(&facts->by_subject);
}

struct subject *facts_subject(struct facts *facts, struct span name)
{
    struct subject *subject = table_get(&facts->by_subject, name);
    if (subject != NULL)
        return subject;
    subject = mem_zalloc(1, sizeof *subject + name.len + 1);
    memcpy(subject->name, name.ptr, name.len);
    list_init(&subject->facts);
    list_append(&facts->subjects, &subject->link);
    table_put(&facts->by_subject, span_of(subject->name), subject);
    return subject;
}

struct key_text {
    char text[FACT_KEY_MAX + 1];
};

static struct key_text key_of(const struct subject *subject, enum fact_kind kind, const char *id)
{
    struct key_text key;
    snprintf(key.text, sizeof key.text, "%s/%s%s", subject->name, kind_names[kind], id);
    return key;
}

struct fact *facts_find(const struct facts *facts, const struct subject *subject,
                        enum fact_kind kind, const char *id)
{
    return table_get(&facts->by_key, span_of(key_of(subject, kind, id).text));
}

static struct fact *add_fact(struct facts *facts, struct subject *subject, enum fact_kind kind,
                             struct span key)
{
    struct fact *fact = mem_zalloc(1, sizeof *fact + key.len + 1);
    memcpy(fact->key, key.ptr, key.len);
    fact->subject = subject;
    fact->kind = kind;
    fact->id = fact->key + strlen(subject->name) + 1 + strlen(kind_names[kind]);
    list_append(&subject->facts, &fact->link);
    table_put(&facts->by_key, span_of(fact->key), fact);
    return fact;
}

json_t *fact_value(const struct fact *fact)
{
    return fact != NULL ? mem_must(json_loads(fact->json, 0, NULL)) : NULL;
}

int64_t fact_number(const struct fact *fact, const char *field, int64_t otherwise)
{
    json_t *value = fact_value(fact);
    json_t *item = json_object_get(value, field);
    int64_t number = item != NULL ? json_integer_value(item) + json_is_true(item) : otherwise;
    json_decref(value);
    return number;
}

void fact_write(const struct fact *fact, struct buf *out)
{
    buf_printf(out, "{\"v\":%d,\"stamp\":%lld,\"until\":%lld,\"value\":%s}", VERSION,
               (long long)fact->stamp, (long long)fact->until, fact->json);
}

/* This node's own */

static void mark_unsent(struct facts *facts, struct fact *fact)
{
    fact->sync_state = FACT_UNSENT;
    if (!list_is_linked(&fact->subject->unsent))
        list_append(&facts->unsent, &fact->subject->unsent);
}

void facts_assert(struct facts *facts, struct subject *subject, struct claim claim)
{
    struct key_text key = key_of(subject, claim.kind, claim.id != NULL ? claim.id : "");
    struct fact *fact = table_get(&facts->by_key, span_of(key.text));
    bool is_settled = fact != NULL && claim.when == CLAIM_IF_ABSENT;
    char *json = is_settled ? NULL : mem_must(json_dumps(mem_must(claim.value), JSON_COMPACT));
    json_decref(claim.value);
    if (is_settled ||
        (fact != NULL && claim.when == CLAIM_IF_CHANGED && strcmp(json, fact->json) == 0)) {
        free(json);
        return;
    }
    if (fact == NULL)
        fact = add_fact(facts, subject, claim.kind, span_of(key.text));
    free(fact->json);
    fact->json = json;
    /* It beats what this node knew, whatever the clocks say. */
    fact->stamp = claim.when == CLAIM_IF_ABSENT ? FIRST_STAMP : MAX(clock_wall(), fact->stamp + 1);
    /* It outlasts what it replaces, or a backup of the store could bring that back. */
    fact->until = claim.until > 0 ? MAX(fact->until, MIN(claim.until, UNLIMITED)) : UNLIMITED;
    mark_unsent(facts, fact);
    facts->keep(facts, fact);
}

void facts_doubt_all(struct facts *facts)
{
    list_each (link, &facts->subjects) {
        subject_of(link)->was_flawed_in_this_reading = false;
        list_each (inner, &subject_of(link)->facts)
            mark_unsent(facts, fact_of(inner));
    }
}

/* A subject's facts go together, so that nobody hears of a session and not of its end. */
void facts_take_unsent(struct facts *facts, struct buf *out)
{
    for (struct list *next;
         buf_len(out) < MESSAGE_SIZE && (next = list_shift(&facts->unsent)) != NULL;) {
        list_each (link, &CONTAINER_OF(next, struct subject, unsent)->facts) {
            struct fact *fact = fact_of(link);
            if (fact->sync_state != FACT_UNSENT)
                continue;
            fact->sync_state = FACT_SENT;
            buf_printf(out, "\n%s\n", fact->key);
            fact_write(fact, out);
        }
    }
}

/* The store's */

static bool is_plain(struct span key)
{
    for (size_t i = 0; i < key.len; i++)
        if (key.ptr[i] <= ' ' || key.ptr[i] > '~')
            return false;
    return key.len <= FACT_KEY_MAX;
}

/* FACT_KINDS if this version knows none such. */
static enum fact_kind kind_named(struct span name)
{
    enum fact_kind kind = 0;
    while (kind < FACT_KINDS &&
           !(kind >= FACT_GRANT ? span_starts : span_equal)(name, span_of(kind_names[kind])))
        kind++;
    return kind;
}

static bool is_amount(json_t *value)
{
    return json_is_integer(value) && json_integer_value(value) >= 0 &&
           json_integer_value(value) <= UNLIMITED;
}

static bool are_quotas(json_t *quotas)
{
    const char *name = NULL;
    json_t *quota = NULL;
    json_object_foreach (quotas, name, quota)
        for (size_t i = 0; i < MAX(json_array_size(quota), (size_t)SHARE_DEPOSITS); i++)
            if (!is_amount(json_array_get(quota, i)))
                return false;
    return true;
}

static bool is_hash(json_t *value, const char *field)
{
    return saved_read_token(json_string_value(json_object_get(value, field)),
                            &(struct token_hash){0});
}

#define HAS(value, ...) (json_unpack_ex(value, NULL, JSON_VALIDATE_ONLY, __VA_ARGS__) == 0)

static bool has_fields_of(enum fact_kind kind, json_t *value)
{
    switch (kind) {
    case FACT_SPEC:
        return HAS(value, "{ss ss sI !}", "charter", "token_sha256", "created") &&
               is_hash(value, "token_sha256");
    case FACT_SUSPENDED:
        return HAS(value, "{sb !}", "is");
    case FACT_VOUCHED:
        return HAS(value, "{ss !}", "epoch");
    case FACT_GRANT:
        return HAS(value, "{ss ss sI sI !}", "rule", "why", "expires", "uses") ||
               HAS(value, "{sb !}", "withdrawn");
    case FACT_SHARE:
        return HAS(value, "{sI sI s{} !}", "reset", "audit", "quotas") &&
               are_quotas(json_object_get(value, "quotas"));
    case FACT_APPROVAL: /* with both parts of an answer, or neither */
        return HAS(value, "{ss ss ss sb ss sb ss ss sI s?b s?I !}", "key", "method", "url",
                   "url_is_cut", "place", "is_wish", "why", "request", "asked", "allows",
                   "lapses") &&
               HAS(value, "{so}", "allows") == HAS(value, "{so}", "lapses") &&
               is_hash(value, "key");
    case FACT_TAKEN:
        return HAS(value, "{ss !}", "node");
    default:
        return HAS(value, "{sI !}", "at");
    }
}

/* Whatever reads a fact relies on this. */
static bool value_is_sound(enum fact_kind kind, struct span id, json_t *value)
{
    const char *name = NULL;
    json_t *field = NULL;
    json_object_foreach (value, name, field)
        if (json_is_integer(field) && !is_amount(field))
            return false;
    bool has_short_id = kind >= FACT_GRANT && kind != FACT_SHARE;
    return (!has_short_id || id.len == SHORT_ID_SIZE - 1) && has_fields_of(kind, value);
}

struct envelope {
    json_int_t stamp, until;
    json_t *value;
};

static const char *open_envelope(json_t *whole, struct span name, struct envelope *envelope)
{
    json_int_t version = json_integer_value(json_object_get(whole, "v"));
    enum fact_kind kind = kind_named(name);
    if (version > VERSION || (version == VERSION && kind == FACT_KINDS))
        return "a newer postern wrote it";
    bool is_sound =
        json_unpack(whole, "{s:I, s:I, s:I, s:o !}", "v", &version, "stamp", &envelope->stamp,
                    "until", &envelope->until, "value", &envelope->value) == 0 &&
        version == VERSION && envelope->stamp >= FIRST_STAMP &&
        envelope->stamp < MIN(clock_wall() + STAMP_LEAD_MAX, STAMP_MAX) && envelope->until > 0 &&
        envelope->until <= UNLIMITED &&
        value_is_sound(kind, span_skip(name, strlen(kind_names[kind])), envelope->value);
    return is_sound ? NULL : "it is damaged";
}

static void merge(struct facts *facts, const struct envelope *envelope,
                  struct merge_result *merge_result)
{
    struct fact *fact = merge_result->fact;
    if (envelope->stamp < fact->stamp ||
        (envelope->stamp == fact->stamp && fact->sync_state == FACT_STORED))
        return;
    char *json = mem_must(json_dumps(envelope->value, JSON_COMPACT));
    bool is_known = envelope->stamp == fact->stamp && strcmp(json, fact->json) == 0;
    merge_result->result = is_known ? MERGE_CONFIRMATION : MERGE_NEW;
    free(fact->json);
    fact->json = json;
    fact->stamp = envelope->stamp;
    fact->until = envelope->until;
    fact->sync_state = FACT_STORED;
    if (!is_known)
        facts->keep(facts, fact);
}

struct merge_result facts_merge(struct facts *facts, struct span key, struct span text)
{
    struct span name = key;
    struct span subject = span_cut(&name, '/');
    if (!is_plain(key) || subject.len == 0 || subject.len > SUBJECT_MAX || name.len == 0)
        return (struct merge_result){MERGE_FLAW, .flaw = "its key names no session"};
    struct merge_result merge_result = {MERGE_OLD, .subject = facts_subject(facts, subject)};
    json_t *whole = json_loadb(text.ptr, text.len, JSON_REJECT_DUPLICATES, NULL);
    struct envelope envelope;
    merge_result.flaw = open_envelope(whole, name, &envelope);
    if (merge_result.flaw != NULL) {
        merge_result.result = MERGE_FLAW;
    } else {
        merge_result.fact = table_get(&facts->by_key, key);
        if (merge_result.fact == NULL)
            merge_result.fact = add_fact(facts, merge_result.subject, kind_named(name), key);
        merge(facts, &envelope, &merge_result);
    }
    json_decref(whole);
    return merge_result;
}
