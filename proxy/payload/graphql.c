#include "proxy/payload/graphql.h"

#include "lib/encoding.h"
#include "proxy/payload/github_scope.h"
#include "proxy/payload/json_body.h"

#define DOCUMENT_BYTE_WORK 8
#define SCOPED_BYTE_WORK 256
#define NAME_SHOWN_MAX 100
#define STORED_NAMES "persistedQuery docId documentId queryId operationId queryHash"
#define STORED "it names a stored operation; send the query itself"

/* Whose value comes next in a JSON text. */
enum operation_key {
    KEY_OTHER,
    KEY_QUERY,
    KEY_VARIABLES,
    KEY_EXTENSIONS,
    KEY_MESSAGE_TYPE,
    KEY_MESSAGE_PAYLOAD,
};

struct graphql_matcher {
    bool is_message; /* of the graphql-ws protocols, where an operation is a `payload` */
    bool is_control; /* such a message, of a type that runs nothing */
    bool has_odd_key;
    bool is_typed, may_lack_document, has_document;
    bool is_bare; /* the body is a document, and not JSON */
    struct buf bare;
    struct json_body body;

    enum operation_key key;
    size_t depth; /* of the keys of the operation that is being read; else 0 */
    bool has_query;
    const char *flaw; /* of an operation; a message's type may yet say that it is none */

    /* Under a scope, an operation is kept until its end, since its variables may come last. */
    struct arena *arena;
    struct span document;
    struct graphql_value *variables, *awaited; /* the latter has its name, and no value yet */
    size_t variable_count, kept;
};

static enum check_answer judge(struct check *check, struct span document)
{
    const struct graphql_rules *rules = check->settings;
    struct graphql_verdict verdict = graphql_judge(document, rules->mutations);
    ((struct graphql_matcher *)check->state)->has_document = true;
    check->work += DOCUMENT_BYTE_WORK * (int64_t)document.len;
    if (verdict.problem != NULL)
        return check_refuse_unreadable(check->result, verdict.problem);
    if (verdict.mutation.len == 0)
        return CHECK_MORE;
    struct buf name = {0};
    struct error detail;
    buf_append(&name, verdict.mutation);
    mask_in_place(check->mask, &name);
    fail(&detail, "the rule does not list %.*s",
         SPAN_ARG(span_take(buf_peek(&name), NAME_SHOWN_MAX)));
    buf_free(&name);
    return check_refuse(check->result, REASON_OPERATION_NOT_ALLOWED, detail.text);
}

static enum check_answer judge_scope(struct check *check, struct span document,
                                     const struct graphql_value *variables)
{
    struct error why;
    if (check->github_scope == NULL)
        return CHECK_MORE;
    check->work += SCOPED_BYTE_WORK * (int64_t)document.len;
    if (github_scope_allows(check->github_scope, document, variables, &why))
        return CHECK_MORE;
    struct buf detail = {0};
    buf_append(&detail, span_of(why.text));
    mask_in_place(check->mask, &detail);
    check_refuse(check->result, REASON_REPOSITORY_NOT_ALLOWED, buf_text(&detail));
    buf_free(&detail);
    return CHECK_REFUSE;
}

/* The URL. Some servers prefer its parameters to the body's, whatever the method. */

/* Rails and Express read `[query]` as `query`, and `query[]` as a list of that name. */
static struct span without_brackets(struct span name)
{
    while (name.len > 0 && span_has(SPAN("[] "), name.ptr[0]))
        name = span_skip(name, 1);
    name = span_cut(&name, '[');
    return span_cut(&name, ']');
}

static enum check_answer judge_parameter(struct check *check, struct span name, struct span value)
{
    name = without_brackets(name);
    if (span_is_among_by(name, "query mutation", may_be_name))
        return judge(check, value);
    if (span_is_among_by(name, STORED_NAMES " id hash json operations", may_be_name) ||
        (may_be_name(name, SPAN("extensions")) && !span_equal(value, SPAN("{}"))))
        return check_refuse_unreadable(check->result, STORED);
    return CHECK_MORE;
}

static enum check_answer judge_url(struct check *check, struct span query)
{
    span_cut(&query, '?');
    if (check->github_scope != NULL && query.len > 0)
        return check_refuse(check->result, REASON_REPOSITORY_NOT_ALLOWED,
                            "its URL has a query; send all in the body");
    if (span_has(query, ';'))
        return check_refuse_unreadable(check->result,
                                       "its URL's query has a ; that is not escaped");
    struct buf text = {0};
    enum check_answer answer = CHECK_MORE;
    while (query.len > 0 && answer == CHECK_MORE) {
        struct span value = span_cut(&query, '&');
        buf_clear(&text);
        form_decode(&text, span_cut(&value, '='));
        size_t name_size = buf_len(&text);
        form_decode(&text, value);
        answer = judge_parameter(check, span_take(buf_peek(&text), name_size),
                                 span_skip(buf_peek(&text), name_size));
    }
    buf_free(&text);
    return answer;
}

/* JSON */

static struct span keep(struct graphql_matcher *m, struct span text)
{
    m->arena = m->arena != NULL ? m->arena : arena_new();
    m->kept += text.len;
    return arena_copy(m->arena, text);
}

/* A name or a string that was cut could pass for another. */
static enum check_answer keep_variable(struct check *check, enum token token)
{
    struct graphql_matcher *m = check->state;
    const struct json_stream *reader = &m->body.reader;
    struct graphql_value *value = m->awaited;
    m->awaited = NULL;
    if (value != NULL && token == TOKEN_NULL) {
        value->kind = GRAPHQL_NULL;
    } else if (value != NULL && token == TOKEN_STRING && !reader->text_is_cut) {
        value->kind = GRAPHQL_STRING;
        value->text = keep(m, reader->text);
    } else if (value != NULL && token == TOKEN_OBJECT) {
        value->kind = GRAPHQL_OBJECT;
    }
    size_t level = reader->depth - m->depth;
    if (token != TOKEN_KEY || level > 2 || (level == 2 && m->variables == NULL))
        return CHECK_MORE;
    if (++m->variable_count > GRAPHQL_VALUES_MAX || reader->text_is_cut)
        return check_refuse_unreadable(check->result, "its variables have over 256 names, or a "
                                                      "name of over 1 KiB");
    struct graphql_value **list = level == 1 ? &m->variables : &m->variables->members;
    struct span name = keep(m, reader->text);
    m->awaited = arena_alloc(m->arena, 1, sizeof *m->awaited);
    *m->awaited = (struct graphql_value){.next = *list, .name = name};
    *list = m->awaited;
    return CHECK_MORE;
}

static enum check_answer end_operation(struct check *check)
{
    struct graphql_matcher *m = check->state;
    enum check_answer answer =
        m->has_query ? judge_scope(check, m->document, m->variables) : CHECK_MORE;
    m->flaw = m->has_query || m->flaw != NULL ? m->flaw : "it has no query";
    m->key = KEY_OTHER;
    m->depth = m->variable_count = m->kept = 0;
    arena_free(m->arena);
    m->arena = NULL;
    m->variables = NULL;
    return answer;
}

static void see_key(struct graphql_matcher *m, struct span key)
{
    size_t depth = m->body.reader.depth;
    if (m->is_message && depth == 1) {
        m->key = span_equal(key, SPAN("type"))      ? KEY_MESSAGE_TYPE
                 : span_equal(key, SPAN("payload")) ? KEY_MESSAGE_PAYLOAD
                                                    : KEY_OTHER;
        m->has_odd_key |= m->key == KEY_OTHER && !span_equal(key, SPAN("id"));
    } else if (depth == m->depth) {
        m->key = span_equal(key, SPAN("query"))        ? KEY_QUERY
                 : span_equal(key, SPAN("variables"))  ? KEY_VARIABLES
                 : span_equal(key, SPAN("extensions")) ? KEY_EXTENSIONS
                                                       : KEY_OTHER;
        if (m->key == KEY_OTHER && !span_equal(key, SPAN("operationName")))
            m->flaw = "it has a key other than query, operationName, variables and extensions";
    } else if (m->key == KEY_EXTENSIONS && span_is_among_by(key, STORED_NAMES, may_be_name)) {
        m->flaw = STORED;
    }
    m->body.reader.text_max = m->key == KEY_QUERY ? GRAPHQL_DOCUMENT_MAX + 1 : 0;
}

/* A value that is not within an operation: the whole text, an item of a batch, or a part of a
 * message. */
static void see_outer_value(struct graphql_matcher *m, enum token token)
{
    const struct json_stream *reader = &m->body.reader;
    if (token == TOKEN_OBJECT &&
        (!m->is_message || (m->key == KEY_MESSAGE_PAYLOAD && reader->depth == 2))) {
        m->depth = reader->depth;
        m->key = KEY_OTHER;
        m->has_query = false;
    } else if (!m->is_message && reader->depth > (token == TOKEN_ARRAY) &&
               token != TOKEN_ARRAY_END) {
        m->flaw = "an item of its batch is not an object";
    } else if (m->key == KEY_MESSAGE_TYPE && token == TOKEN_STRING && reader->depth == 1) {
        m->is_control = span_is_among(
            reader->text, "connection_init connection_terminate ping pong complete stop");
    }
}

static enum check_answer on_token(struct check *check, enum token token)
{
    struct graphql_matcher *m = check->state;
    const struct json_stream *reader = &m->body.reader;
    if (check->github_scope != NULL && m->key == KEY_VARIABLES && reader->depth > m->depth)
        return keep_variable(check, token);
    if (token == TOKEN_KEY) {
        see_key(m, reader->text);
    } else if (m->depth == 0) {
        see_outer_value(m, token);
    } else if (reader->depth < m->depth) {
        return end_operation(check);
    } else if (token == TOKEN_STRING && reader->depth == m->depth && m->key == KEY_QUERY) {
        m->has_query = true;
        if (check->github_scope != NULL)
            m->document = keep(m, reader->text);
        return judge(check, reader->text);
    } else if (token == TOKEN_STRING && reader->depth == m->depth && m->key == KEY_EXTENSIONS) {
        m->flaw = "its extensions are text, and not an object";
    }
    return CHECK_MORE;
}

/* The check */

/* Without a type, or as plain text, a body is a form to some servers. */
static enum check_answer judge_type(struct check *check, const struct http_head *head)
{
    struct graphql_matcher *m = check->state;
    struct span type = {0};
    size_t count = 0;
    for (size_t i = 0; i < head->fields.count; i++) {
        if (may_be_name(head->fields.items[i].name, SPAN("Content-Type"))) {
            type = head->fields.items[i].value;
            count++;
        }
    }
    m->is_typed = count == 1 && http_fields_find(&head->fields, SPAN("Content-Type")) != NULL &&
                  span_starts_nocase(type, SPAN("application/"));
    m->is_bare = span_equal_nocase(type, SPAN("application/graphql")) ||
                 span_equal_nocase(type, SPAN("application/graphql; charset=utf-8"));
    return m->is_bare ? CHECK_MORE : json_body_begin(check, head, false);
}

/* Beside any other method, a query would only be a pass for a call of some other API. */
static enum check_answer judge_head(struct check *check, const struct http_head *head)
{
    struct span path = head->target;
    path = span_cut(&path, '?');
    method_set methods = methods_of_request(head->method, &head->fields) |
                         methods_in_query(span_skip(head->target, path.len));
    if (!methods_are_read_only(methods & ~method_named(SPAN("POST"))))
        return check_refuse(check->result, REASON_OPERATION_NOT_ALLOWED,
                            "its rule has graphql, so it may only read or POST");
    if (!is_plain_or_gzip(&head->fields))
        return check_refuse_unreadable(check->result, "its Content-Encoding is not gzip");
    return judge_url(check, head->target) == CHECK_MORE ? judge_type(check, head) : CHECK_REFUSE;
}

static enum check_answer on_begin(struct check *check, const struct http_head *head)
{
    struct graphql_matcher *m = check->state;
    m->is_message = m->is_typed = head == NULL;
    if (head == NULL)
        return CHECK_MORE;
    m->may_lack_document = is_read_only_request(head);
    return judge_head(check, head);
}

static enum check_answer on_feed(struct check *check, struct span bytes)
{
    struct graphql_matcher *m = check->state;
    if (!m->is_typed)
        return check_refuse_unreadable(check->result,
                                       "it needs one Content-Type; send application/json");
    m->may_lack_document = false;
    if (m->is_bare) {
        buf_append(&m->bare, span_take(bytes, GRAPHQL_DOCUMENT_MAX + 1 - buf_len(&m->bare)));
        check->memory = (int64_t)m->bare.cap;
        return CHECK_MORE;
    }
    enum check_answer answer = json_body_feed(check, &m->body, bytes, on_token);
    check->memory += (int64_t)(m->body.reader.value.cap + m->kept);
    return answer;
}

static enum check_answer on_end(struct check *check)
{
    struct graphql_matcher *m = check->state;
    struct span bare = buf_peek(&m->bare);
    if (json_body_end(check, &m->body) == CHECK_REFUSE ||
        (bare.len > 0 &&
         (judge(check, bare) == CHECK_REFUSE || judge_scope(check, bare, NULL) == CHECK_REFUSE)))
        return CHECK_REFUSE;
    if (m->has_odd_key)
        return check_refuse_unreadable(check->result,
                                       "it has a key other than id, type and payload");
    if (m->is_control)
        return CHECK_PASS;
    if (m->flaw != NULL || !(m->has_document || m->may_lack_document))
        return check_refuse_unreadable(check->result,
                                       m->flaw != NULL ? m->flaw : "it has no query");
    return CHECK_PASS;
}

static void on_free(struct check *check)
{
    struct graphql_matcher *m = check->state;
    json_stream_free(&m->body.reader);
    buf_free(&m->bare);
    arena_free(m->arena);
}

const struct check_type graphql_check = {
    .state_size = sizeof(struct graphql_matcher),
    .begin = on_begin,
    .feed = on_feed,
    .end = on_end,
    .free = on_free,
};
