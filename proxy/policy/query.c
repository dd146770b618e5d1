#include "proxy/policy/query.h"

#include "proxy/policy/escape.h"

/* Ways in which an origin may be more generous than a plain comparison. */
enum leniency {
    EXACTLY = 0,
    PLUS_IS_SPACE = 1,
    ANY_CASE = 2,
};

/* What the repeats of one parameter say. */
struct repeats {
    bool is_present; /* under exactly its name */
    bool some_may_match, some_may_differ;
};

static char next_byte(struct span *text, unsigned leniency)
{
    char byte = unescape_next(text).byte;
    if (byte == '+' && (leniency & PLUS_IS_SPACE) != 0)
        return ' ';
    return (char)((leniency & ANY_CASE) != 0 ? ascii_lower(byte) : byte);
}

static bool decode_alike(struct span a, struct span b, unsigned leniency)
{
    while (a.len > 0 && b.len > 0)
        if (next_byte(&a, leniency) != next_byte(&b, leniency))
            return false;
    return a.len == 0 && b.len == 0;
}

static bool has_value(const struct query_condition *condition, struct span value, unsigned leniency)
{
    for (size_t i = 0; i < condition->value_count; i++)
        if (span_equal(condition->values[i], SPAN("*")) ||
            decode_alike(condition->values[i], value, leniency))
            return true;
    return false;
}

/* Returns whether the parameter has exactly the condition's name. */
static bool count_parameter(struct repeats *repeats, const struct query_condition *condition,
                            struct span parameter)
{
    struct span value = parameter;
    struct span name = span_cut(&value, '=');
    if (!decode_alike(name, condition->name, PLUS_IS_SPACE | ANY_CASE))
        return false;
    repeats->some_may_match |= has_value(condition, value, PLUS_IS_SPACE);
    repeats->some_may_differ |= !has_value(condition, value, EXACTLY);
    return decode_alike(name, condition->name, EXACTLY);
}

static struct repeats count_repeats(struct span query, const struct query_condition *condition)
{
    struct repeats repeats = {0};
    for (struct span rest = span_skip(query, 1); rest.len > 0;) {
        struct span parameter = span_cut(&rest, '&');
        repeats.is_present |= count_parameter(&repeats, condition, parameter);
        if (!span_has(parameter, ';'))
            continue;
        while (parameter.len > 0)
            count_parameter(&repeats, condition, span_cut(&parameter, ';'));
    }
    return repeats;
}

bool query_surely_meets(struct span query, const struct query_condition *condition)
{
    struct repeats repeats = count_repeats(query, condition);
    return repeats.is_present && !repeats.some_may_differ;
}

bool query_may_meet(struct span query, const struct query_condition *condition)
{
    return count_repeats(query, condition).some_may_match;
}
