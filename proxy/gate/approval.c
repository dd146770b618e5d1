#include "proxy/gate/approval.h"

#include "proxy/gate/credential.h"

/* The method, with any other that a field or the query names and any upgrade: "GET+DELETE". An
 * answer covers one such text, so a yes to a plain GET lets none of those through. */
static struct span refused_method(const struct exchange *x)
{
    struct span own = x->request->method;
    method_set others =
        (methods_of_request(own, &x->request->fields) | methods_in_query(x->url.query)) &
        ~methods_of_request(own, NULL);
    const char *other = "*";
    for (size_t i = 0; method_names[i] != NULL; i++)
        if (others == UINT64_C(1) << i)
            other = method_names[i];
    return span_of(arena_printf(x->request->arena, "%.*s%s%s%s", SPAN_ARG(own),
                                others != 0 ? "+" : "", others != 0 ? other : "",
                                x->is_websocket ? "+websocket" : ""));
}

bool ask_for_approval(struct exchange *x)
{
    struct url url = mask_url(x, x->url);
    struct asking asking = {mask_text(&x->mask, refused_method(x), x->request->arena), &url,
                            .request_id = exchange_log_id(x->exchange_log)};
    x->approval.pending = approvals_ask(&x->session->approvals, &asking);
    if (x->approval.pending == NULL)
        return exchange_refuse(x, REASON_APPROVAL_PENDING, "too many others await an answer");
    session_tell(x->session, SESSION_EVENT_APPROVAL);
    memcpy(x->approval.id, x->approval.pending->id, sizeof x->approval.id);
    return true;
}

bool has_answer(const struct exchange *x)
{
    return approvals_peek(&x->session->approvals, x->approval.pending) != ANSWER_NONE_YET;
}

bool take_answer(struct exchange *x)
{
    enum answer answer =
        approvals_let_go(&x->session->approvals, x->approval.pending, &x->driver.waiter);
    x->approval.pending = NULL;
    return answer == ANSWER_ALLOW ||
           exchange_refuse(x,
                           answer == ANSWER_DENY ? REASON_APPROVAL_DENIED : REASON_APPROVAL_PENDING,
                           arena_printf(x->request->arena, "approval %s", x->approval.id));
}
