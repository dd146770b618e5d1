#include "lib/span.h"

bool span_has(struct span s, char byte)
{
    return s.len > 0 && memchr(s.ptr, byte, s.len) != NULL;
}

bool span_contains(struct span s, struct span part)
{
    return part.len == 0 || (s.len > 0 && memmem(s.ptr, s.len, part.ptr, part.len) != NULL);
}

bool span_is_among_by(struct span word, const char *words, bool (*is)(struct span, struct span))
{
    for (struct span rest = span_of(words); rest.len > 0;)
        if (is(word, span_cut(&rest, ' ')))
            return true;
    return false;
}

bool span_is_among(struct span word, const char *words)
{
    return span_is_among_by(word, words, span_equal);
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

struct span span_trim(struct span s)
{
    while (s.len > 0 && is_blank(s.ptr[0]))
        s = span_skip(s, 1);
    while (s.len > 0 && is_blank(s.ptr[s.len - 1]))
        s.len--;
    return s;
}

struct span span_cut(struct span *rest, char separator)
{
    const char *found = rest->len > 0 ? memchr(rest->ptr, separator, rest->len) : NULL;
    struct span before = span_take(*rest, found != NULL ? (size_t)(found - rest->ptr) : rest->len);
    *rest = span_skip(*rest, before.len + 1);
    return before;
}

struct span span_without_end(struct span s, struct span suffix)
{
    return span_ends(s, suffix) ? span_take(s, s.len - suffix.len) : s;
}

struct span span_cut_line(struct span *rest)
{
    return span_without_end(span_cut(rest, '\n'), SPAN("\r"));
}

bool span_to_number(struct span digits, int64_t most, int64_t *number)
{
    int64_t value = 0;
    for (size_t i = 0; i < digits.len; i++) {
        int digit = digits.ptr[i] - '0';
        if (digit < 0 || digit > 9 || digit > most || value > (most - digit) / 10)
            return false;
        value = value * 10 + digit;
    }
    *number = value;
    return digits.len > 0;
}
