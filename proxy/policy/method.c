#include "proxy/policy/method.h"

#include "proxy/policy/field.h"

/* The read-only ones come first. */
const char *const method_names[] = {
    "GET",      "HEAD",     "OPTIONS", "POST",      "PUT",         "PATCH",      "DELETE",
    "TRACE",    "QUERY",    "PURGE",   "PROPFIND",  "PROPPATCH",   "MKCOL",      "COPY",
    "MOVE",     "LOCK",     "UNLOCK",  "SEARCH",    "REPORT",      "MKACTIVITY", "MKCALENDAR",
    "CHECKOUT", "MERGE",    "BIND",    "REBIND",    "UNBIND",      "ACL",        "LINK",
    "UNLINK",   "M-SEARCH", "NOTIFY",  "SUBSCRIBE", "UNSUBSCRIBE", "SOURCE",     NULL,
};

#define METHODS_READ_ONLY UINT64_C(7)
#define METHOD_OTHER (UINT64_C(1) << (COUNT_OF(method_names) - 1))

method_set method_named(struct span name)
{
    for (size_t i = 0; method_names[i] != NULL; i++)
        if (span_equal_nocase(name, span_of(method_names[i])))
            return UINT64_C(1) << i;
    return 0;
}

/* What is not even a token could be made into any method by a lenient origin. */
static method_set method_read_as(struct span text)
{
    method_set named = method_named(text);
    if (named != 0)
        return named;
    return http_is_token(text) ? METHOD_OTHER : METHODS_ANY;
}

static method_set methods_listed(struct span value)
{
    method_set methods = 0;
    while (value.len > 0) {
        struct span item = span_trim(span_cut(&value, ','));
        if (item.len > 0)
            methods |= method_read_as(item);
    }
    return methods;
}

method_set methods_of_request(struct span method, const struct http_fields *fields)
{
    method_set methods = method_read_as(method);
    for (size_t i = 0; fields != NULL && i < fields->count; i++)
        if (method_is_overridden_by(fields->items[i].name))
            methods |= methods_listed(fields->items[i].value);
    return methods;
}

bool methods_are_read_only(method_set methods)
{
    return (methods & ~METHODS_READ_ONLY) == 0;
}

bool method_is_overridden_by(struct span field_name)
{
    return field_name_is(field_name, SPAN("X-HTTP-Method-Override")) ||
           field_name_is(field_name, SPAN("X-HTTP-Method")) ||
           field_name_is(field_name, SPAN("X-Method-Override"));
}
