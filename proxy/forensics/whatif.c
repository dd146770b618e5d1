#include "proxy/forensics/whatif.h"

#include "proxy/forensics/content.h"
#include "proxy/policy/guard.h"

const char *whatif_was(const struct item *item)
{
    struct span decision = item_get(item, "decision");
    if (jr_is(item_get(item, "host"), "postern.internal"))
        return NULL;
    if (jr_is(decision, "ask"))
        return "ask";
    if (item_was_refused_by_rules(item))
        return "deny";
    /* The log does not say which address was refused, so there is nothing to judge anew. */
    if (jr_is(item_get(item, "reason"), "address_not_allowed"))
        return NULL;
    return jr_is(decision, "allow") ? "allow" : NULL;
}

static struct verdict judge(const struct policy *policy, const struct item *item,
                            const struct url *url, struct arena *arena)
{
    if (url->scheme == SCHEME_NONE)
        return policy_judge_connect(policy, url);
    struct http_fields fields = item_headers(item, SIDE_REQUEST, arena);
    struct body_ref body = body_of(item, SIDE_REQUEST);
    return policy_judge(
        policy,
        &(struct policy_request){
            .method = bytes_of(item_get(item, "method"), arena),
            .url = url,
            .fields = &fields,
            .has_body = body_size(&body) > 0 || jr_get(body.described, "complete").len > 0,
            .is_websocket = http_fields_list_has(&fields, SPAN("upgrade"), SPAN("websocket")),
        });
}

static const char *decision_of(const struct verdict *verdict, const struct item *item)
{
    struct span mode = item_get(item, "mode");
    bool was_unread = mode.len > 0 && !jr_is(mode, "inspect");
    if (!verdict->allowed)
        return verdict_name(verdict);
    return was_unread && (verdict->rule == NULL || verdict->rule->mode == MODE_INSPECT) ? "inspect"
                                                                                        : "allow";
}

bool whatif_rule(const struct policy *policy, const struct item *item, struct ruling *ruling)
{
    struct arena *arena = arena_new();
    struct url url;
    bool has_url = item_parse_url(item, arena, &url);
    if (has_url) {
        struct verdict verdict = judge(policy, item, &url, arena);
        struct endpoint address = {url.host.ip, url.port};
        if (verdict.allowed && (url.host.is_ip || item_upstream(item, &address)) &&
            !guard_allows(verdict.rule, &(struct gateway){0}, address))
            verdict = (struct verdict){.reason = REASON_ADDRESS_NOT_ALLOWED, .rule = verdict.rule};
        *ruling = (struct ruling){
            .decision = decision_of(&verdict, item),
            .reason = verdict.reason != REASON_NONE ? reason_info(verdict.reason)->name : NULL,
            .rule = verdict.rule != NULL ? verdict.rule->name : NULL,
        };
    }
    arena_free(arena);
    return has_url;
}
