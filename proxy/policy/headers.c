#include "proxy/policy/headers.h"

#include <stdlib.h>

#include "proxy/policy/field.h"

/* These lists are in lower case, which is_listed() relies on. */

static const struct span framing[] = {
    SPAN_INIT("host"),
    SPAN_INIT("content-length"),
    SPAN_INIT("transfer-encoding"),
};

/* CGI would make `Proxy` the origin's own HTTP_PROXY. */
static const struct span hop_by_hop[] = {
    SPAN_INIT("connection"), SPAN_INIT("keep-alive"), SPAN_INIT("upgrade"),        SPAN_INIT("te"),
    SPAN_INIT("proxy-*"),    SPAN_INIT("proxy"),      SPAN_INIT("http2-settings"),
};

static const struct span revealing[] = {
    /* Who is calling, and from where. */
    SPAN_INIT("forwarded"),
    SPAN_INIT("forwarded-*"),
    SPAN_INIT("x-forwarded"),
    SPAN_INIT("x-forwarded-*"),
    SPAN_INIT("x-original-forwarded-*"),
    SPAN_INIT("x-real-ip"),
    SPAN_INIT("client-ip"),
    SPAN_INIT("x-client-ip"),
    SPAN_INIT("true-client-ip"),
    SPAN_INIT("x-true-client-ip"),
    SPAN_INIT("cf-connecting-*"),
    SPAN_INIT("fastly-client-ip"),
    SPAN_INIT("fly-client-ip"),
    SPAN_INIT("x-cluster-client-ip"),
    SPAN_INIT("x-originating-ip"),
    SPAN_INIT("x-remote-ip"),
    SPAN_INIT("x-remote-addr"),
    SPAN_INIT("x-proxyuser-ip"),
    SPAN_INIT("via"),
    SPAN_INIT("from"),
    SPAN_INIT("referer"),
    /* Tracing. */
    SPAN_INIT("traceparent"),
    SPAN_INIT("tracestate"),
    SPAN_INIT("baggage"),
    SPAN_INIT("b3"),
    SPAN_INIT("x-b3-*"),
    SPAN_INIT("x-amzn-trace-id"),
    SPAN_INIT("x-cloud-trace-context"),
    SPAN_INIT("sentry-trace"),
    SPAN_INIT("x-datadog-*"),
    SPAN_INIT("x-envoy-*"),
    /* What cloud metadata services ask for. */
    SPAN_INIT("metadata-flavor"),
    SPAN_INIT("x-google-metadata-request"),
    SPAN_INIT("x-aws-ec2-metadata-token*"),
    /* Another target than the one that was judged. */
    SPAN_INIT("x-original-url"),
    SPAN_INIT("x-rewrite-url"),
    SPAN_INIT("x-original-host"),
    SPAN_INIT("x-http-host-override"),
    SPAN_INIT("x-host"),
    /* Clients' reports on the machine. */
    SPAN_INIT("x-stainless-*"),
    SPAN_INIT("pacote-*"),
};

/* An origin that merges trailers into the head would take these as never edited or redacted. */
static const struct span head_only[] = {
    SPAN_INIT("user-agent"), SPAN_INIT("authorization"), SPAN_INIT("cookie"),
    SPAN_INIT("expect"),     SPAN_INIT("trailer"),
};

/* With these an origin could point around postern, or pose as it. */
static const struct span not_for_clients[] = {SPAN_INIT("alt-svc"), SPAN_INIT("postern-*")};

#define IS_LISTED(name, list) is_listed(name, list, COUNT_OF(list))

/* Inlined and unrolled, it compares the initial with constants, which turns most names away. */
static inline __attribute__((always_inline)) bool
is_listed(struct span name, const struct span *patterns, size_t count)
{
    if (name.len == 0)
        return false;
    char initial = ascii_lower(name.ptr[0]);
#pragma GCC unroll 64
    for (size_t i = 0; i < count; i++)
        if (patterns[i].ptr[0] == initial && field_name_matches(name, patterns[i]))
            return true;
    return false;
}

enum field_role field_role(struct span name)
{
    if (IS_LISTED(name, framing))
        return FIELD_FRAMING;
    if (IS_LISTED(name, hop_by_hop))
        return FIELD_HOP;
    return method_is_overridden_by(name) ? FIELD_OVERRIDE : FIELD_ORDINARY;
}

/* The names that Connection lists. They are sorted because a head may list thousands. */
struct hop_names {
    struct span *items;
    size_t count;
};

static int compare_names(const void *left, const void *right)
{
    const struct span *a = left;
    const struct span *b = right;
    if (a->len != b->len)
        return a->len < b->len ? -1 : 1;
    for (size_t i = 0; i < a->len; i++)
        if (field_fold(a->ptr[i]) != field_fold(b->ptr[i]))
            return field_fold(a->ptr[i]) - field_fold(b->ptr[i]);
    return 0;
}

static struct hop_names hop_names_of(const struct http_fields *fields, struct arena *arena)
{
    struct hop_names names = {0};
    for (size_t i = 0; i < fields->count; i++) {
        if (!http_field_is(&fields->items[i], SPAN("Connection")))
            continue;
        for (struct span rest = fields->items[i].value; rest.len > 0;) {
            struct span name = span_trim(span_cut(&rest, ','));
            if (name.len == 0 || span_equal_nocase(name, SPAN("keep-alive")))
                continue;
            names.items = arena_grow(arena, names.items, names.count, sizeof *names.items);
            names.items[names.count++] = name;
        }
    }
    if (names.count > 1)
        qsort(names.items, names.count, sizeof *names.items, compare_names);
    return names;
}

/* Whether the field means the same beyond this hop, and is not one that postern writes. */
static bool is_end_to_end(struct span name, const struct hop_names *hop)
{
    if (IS_LISTED(name, framing) || IS_LISTED(name, hop_by_hop))
        return false;
    return hop->count == 0 ||
           bsearch(&name, hop->items, hop->count, sizeof *hop->items, compare_names) == NULL;
}

/* What header rules make of a field. */
enum choice {
    UNDECIDED,
    STRIP,
    PASS,
    KEEP, /* and leave its value whole */
};

#define EXACT_MATCH SIZE_MAX

/* 0 if no pattern matches; otherwise more for a more specific one. */
static size_t best_match(const struct field_names *patterns, struct span name)
{
    size_t best = 0;
    for (size_t i = 0; i < patterns->count; i++) {
        struct span pattern = patterns->items[i];
        if (!field_name_matches(name, pattern))
            continue;
        if (!field_pattern_is_prefix(pattern))
            return EXACT_MATCH;
        best = MAX(best, pattern.len);
    }
    return best;
}

static enum choice choice_of(const struct header_rules *rules, struct span name)
{
    if (rules->only.items != NULL) {
        size_t only = best_match(&rules->only, name);
        if (only == 0)
            return STRIP;
        /* `only: X-*` narrows what passes; it is no request for X-Forwarded-For. */
        return only == EXACT_MATCH ? PASS : UNDECIDED;
    }
    size_t strip = best_match(&rules->strip, name);
    if (best_match(&rules->keep, name) > strip)
        return KEEP;
    return strip > 0 ? STRIP : UNDECIDED;
}

static bool sets(const struct header_rules *rules, struct span name)
{
    for (size_t i = 0; i < rules->set.count; i++)
        if (field_name_is(rules->set.items[i].name, name))
            return true;
    return false;
}

/* Edits one request's fields. */
struct editor {
    const struct header_rules *of_rule, *of_policy;
    struct hop_names hop;
    struct arena *arena;
    struct header_edit edit;
};

static struct editor editor_for(const struct policy *policy, const struct rule *rule,
                                const struct http_fields *head, struct arena *arena)
{
    static const struct header_rules none;
    return (struct editor){
        .of_rule = rule != NULL ? &rule->headers : &none,
        .of_policy = &policy->headers,
        .hop = hop_names_of(head, arena),
        .arena = arena,
    };
}

/* The rule has the first word, then the policy, then the defaults. Never UNDECIDED. */
static enum choice choose(const struct editor *editor, struct span name)
{
    if (sets(editor->of_rule, name) || sets(editor->of_policy, name))
        return STRIP;
    enum choice choice = choice_of(editor->of_rule, name);
    if (choice == UNDECIDED)
        choice = choice_of(editor->of_policy, name);
    if (choice == UNDECIDED)
        choice = IS_LISTED(name, revealing) ? STRIP : PASS;
    return choice;
}

static void pass(struct editor *editor, const struct http_field *field)
{
    http_fields_add(&editor->edit.passed, editor->arena, field->name, field->value);
}

static void strip(struct editor *editor, const struct http_field *field)
{
    http_fields_add(&editor->edit.stripped, editor->arena, field->name, field->value);
}

static void add(struct editor *editor, struct span name, struct span value)
{
    http_fields_add(&editor->edit.passed, editor->arena, name, value);
    http_fields_add(&editor->edit.added, editor->arena, name, value);
}

static void pass_as(struct editor *editor, const struct http_field *field, struct span value)
{
    if (span_equal(field->value, value)) {
        pass(editor, field);
        return;
    }
    strip(editor, field);
    if (value.len > 0)
        add(editor, field->name, value);
}

/* Sites choose what to serve by the whole of a browser's string. */
static struct span first_product(struct span agent)
{
    if (span_starts(agent, SPAN("Mozilla/")))
        return agent;
    size_t len = 0;
    while (len < agent.len && !span_has(SPAN(" \t({[;,"), agent.ptr[len]))
        len++;
    return span_take(agent, len);
}

/* A client that sends TE must also list it in Connection, so that is no reason to strip it. */
static void edit_te(struct editor *editor, const struct http_field *field)
{
    struct http_field te = *field;
    bool wants_trailers =
        http_fields_list_has(&(struct http_fields){&te, 1}, te.name, SPAN("trailers"));
    if (wants_trailers && choose(editor, te.name) != STRIP)
        pass_as(editor, field, SPAN("trailers"));
    else
        strip(editor, field);
}

static void edit_field(struct editor *editor, const struct http_field *field)
{
    enum choice choice =
        is_end_to_end(field->name, &editor->hop) ? choose(editor, field->name) : STRIP;
    if (choice == STRIP)
        strip(editor, field);
    else if (choice == PASS && field_name_is(field->name, SPAN("User-Agent")))
        pass_as(editor, field, first_product(field->value));
    else
        pass(editor, field);
}

static void add_set_fields(struct editor *editor)
{
    const struct http_fields *of_policy = &editor->of_policy->set;
    const struct http_fields *of_rule = &editor->of_rule->set;
    for (size_t i = 0; i < of_policy->count; i++)
        if (!sets(editor->of_rule, of_policy->items[i].name))
            add(editor, of_policy->items[i].name, of_policy->items[i].value);
    for (size_t i = 0; i < of_rule->count; i++)
        add(editor, of_rule->items[i].name, of_rule->items[i].value);
}

struct header_edit headers_for_origin(const struct policy *policy, const struct rule *rule,
                                      const struct http_fields *received, struct span authority,
                                      struct arena *arena)
{
    struct editor editor = editor_for(policy, rule, received, arena);
    const struct http_field *host = http_fields_find(received, SPAN("Host"));
    if (host == NULL)
        add(&editor, SPAN("Host"), authority);
    for (size_t i = 0; i < received->count; i++) {
        const struct http_field *field = &received->items[i];
        if (host != NULL && field == host)
            pass_as(&editor, field, authority);
        else if (http_field_is(field, SPAN("Content-Length")))
            pass(&editor, field);
        else if (http_field_is(field, SPAN("TE")))
            edit_te(&editor, field);
        else if (!http_field_is(field, SPAN("Transfer-Encoding")))
            edit_field(&editor, field);
    }
    add_set_fields(&editor);
    return editor.edit;
}

struct http_fields trailers_for_origin(const struct policy *policy, const struct rule *rule,
                                       const struct http_fields *head,
                                       const struct http_fields *trailers, struct arena *arena)
{
    struct editor editor = editor_for(policy, rule, head, arena);
    for (size_t i = 0; i < trailers->count; i++) {
        const struct http_field *field = &trailers->items[i];
        if (!IS_LISTED(field->name, head_only) && !method_is_overridden_by(field->name))
            edit_field(&editor, field);
    }
    return editor.edit.passed;
}

static struct http_fields fields_for_client(const struct http_fields *head,
                                            const struct http_fields *received, struct arena *arena)
{
    struct hop_names hop = hop_names_of(head, arena);
    bool is_head = received == head;
    struct http_fields passed = {0};
    for (size_t i = 0; i < received->count; i++) {
        const struct http_field *field = &received->items[i];
        bool always_crosses = is_head && (http_field_is(field, SPAN("Content-Length")) ||
                                          http_field_is(field, SPAN("Host")));
        if (always_crosses ||
            (is_end_to_end(field->name, &hop) && !IS_LISTED(field->name, not_for_clients)))
            http_fields_add(&passed, arena, field->name, field->value);
    }
    return passed;
}

struct http_fields headers_for_client(const struct http_fields *received, struct arena *arena)
{
    return fields_for_client(received, received, arena);
}

struct http_fields trailers_for_client(const struct http_fields *head,
                                       const struct http_fields *trailers, struct arena *arena)
{
    return fields_for_client(head, trailers, arena);
}
