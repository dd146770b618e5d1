#include "proxy/payload/names.h"

#define LONG_S "\xc5\xbf"
#define KELVIN "\xe2\x84\xaa"

/* Takes the next byte that no origin ignores. 0 at the end. */
static char next_folded(struct span *text)
{
    while (text->len > 0 && text->ptr[0] != '\0') {
        char byte = ascii_lower(text->ptr[0]);
        size_t size = 1;
        if (span_starts(*text, SPAN(LONG_S))) {
            byte = 's';
            size = strlen(LONG_S);
        } else if (span_starts(*text, SPAN(KELVIN))) {
            byte = 'k';
            size = strlen(KELVIN);
        }
        *text = span_skip(*text, size);
        if ((uint8_t)byte > ' ' && byte != '_' && byte != '-')
            return byte;
    }
    return 0;
}

static bool may_start_with(struct span *text, struct span prefix)
{
    for (char wanted = next_folded(&prefix); wanted != 0; wanted = next_folded(&prefix))
        if (next_folded(text) != wanted)
            return false;
    return true;
}

bool may_be_name(struct span text, struct span name)
{
    return may_start_with(&text, name) && next_folded(&text) == 0;
}

static bool cut_star(struct span *name)
{
    bool is_prefix = span_ends(*name, SPAN("*"));
    name->len -= is_prefix ? 1 : 0;
    return is_prefix;
}

bool names_surely_have(struct name_list names, struct span text)
{
    for (size_t i = 0; i < names.count; i++) {
        struct span name = names.items[i];
        if (cut_star(&name) ? span_starts(text, name) : span_equal(text, name))
            return true;
    }
    return false;
}

bool names_may_have(struct name_list names, struct span text)
{
    for (size_t i = 0; i < names.count; i++) {
        struct span name = names.items[i];
        struct span rest = text;
        bool is_prefix = cut_star(&name);
        bool starts = may_start_with(&rest, name);
        if (starts && (is_prefix || next_folded(&rest) == 0))
            return true;
        /* It was cut while it still could be the name, after much that origins ignore. */
        if (!starts && rest.len == 0 && text.len >= TOKENIZER_TEXT_MAX)
            return true;
    }
    return false;
}
