#include "proxy/payload/mcp.h"

#include "lib/jw.h"

/* Where in a message the next value is. Keys are taken as loosely as any server takes them. */
enum {
    AT_OTHER,
    AT_METHOD,
    AT_PARAMS,
    AT_NAME, /* within the params */
};

/* A server that is strict would overlook a key that is spelt loosely, and call something else. */
static bool may_lead_to_name(struct mcp_message *m, struct span key, struct span expected)
{
    bool may_lead = may_be_name(key, expected);
    m->has_odd_name |= may_lead && !span_equal(key, expected);
    return may_lead;
}

static void see_key(struct mcp_message *m, const struct tokenizer *reader)
{
    bool is_in_params = m->place == AT_PARAMS || m->place == AT_NAME;
    if (reader->depth == m->depth + 1 && is_in_params)
        m->place = may_lead_to_name(m, reader->text, SPAN("name")) ? AT_NAME : AT_PARAMS;
    else if (reader->depth == m->depth && may_be_name(reader->text, SPAN("method")))
        m->place = AT_METHOD;
    else if (reader->depth == m->depth)
        m->place = may_lead_to_name(m, reader->text, SPAN("params")) ? AT_PARAMS : AT_OTHER;
}

static void see_method(struct mcp_trial *trial, struct span method)
{
    static const struct span call = SPAN_INIT("tools/call");
    static const struct span list = SPAN_INIT("tools/list");
    trial->message.is_call |= names_may_have((struct name_list){&call, 1}, method);
    trial->asks_for_list |= names_may_have((struct name_list){&list, 1}, method);
}

static void see_name(struct mcp_message *m, const struct tokenizer *reader, enum token token)
{
    bool is_text = token == TOKEN_STRING;
    m->has_odd_name |= m->has_name || !is_text || reader->text.len > MCP_TOOL_NAME_MAX;
    m->has_name = true;
    m->place = AT_PARAMS;
    if (is_text) {
        m->name_len = MIN(reader->text.len, MCP_TOOL_NAME_MAX);
        memcpy(m->name, reader->text.ptr, m->name_len);
    }
}

static void note_name(struct mcp_trial *trial, struct span name)
{
    struct buf shown = {0};
    buf_append(&shown, name);
    mask_in_place(trial->mask, &shown);
    jw_text(&trial->called, NULL, buf_peek(&shown));
    buf_free(&shown);
}

static const char *judge_call(struct mcp_trial *trial)
{
    const struct mcp_message *m = &trial->message;
    struct span name = {m->name, m->name_len};
    if (++trial->call_count > MCP_CALLS_MAX)
        return "the batch has too many calls";
    if (name.len > 0)
        note_name(trial, name);
    if (name.len == 0 || m->has_odd_name)
        return "the call does not name one tool";
    return names_surely_have(trial->rules->tools, name) ? NULL : "the rule does not list the tool";
}

bool mcp_trial_see(struct mcp_trial *trial, const struct tokenizer *reader, enum token token)
{
    struct mcp_message *m = &trial->message;
    if (m->depth == 0) {
        if (token == TOKEN_OBJECT)
            *m = (struct mcp_message){.depth = reader->depth};
    } else if (reader->depth < m->depth) {
        m->depth = 0;
        if (m->is_call)
            trial->problem = judge_call(trial);
    } else if (token == TOKEN_KEY) {
        see_key(m, reader);
    } else if (m->place == AT_NAME) {
        see_name(m, reader, token);
    } else if (m->place == AT_METHOD && token == TOKEN_STRING) {
        see_method(trial, reader->text); /* within an array too: JavaScript makes that a string */
    }
    return trial->problem == NULL;
}

void mcp_trial_free(struct mcp_trial *trial)
{
    buf_free(&trial->called);
    *trial = (struct mcp_trial){.rules = trial->rules, .mask = trial->mask};
}
