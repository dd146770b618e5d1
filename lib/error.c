#include "lib/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/buf.h"

bool fail(struct error *error, const char *format, ...)
{
    struct error made; /* an argument may be the old text */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(made.text, sizeof made.text, format, arguments);
    va_end(arguments);
    *error = made;
    return false;
}

/* C0, DEL, and the UTF-8 form of C1, which terminals obey too. */
static bool is_control(const unsigned char *at)
{
    return at[0] < 0x20 || at[0] == 0x7f || (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0);
}

void say(const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    struct buf line = {0};
    buf_append(&line, SPAN("postern: "));
    for (const unsigned char *at = (const unsigned char *)text; *at != '\0'; at++) {
        if (!is_control(at))
            buf_append_byte(&line, (char)*at);
        else
            buf_printf(&line, "\\x%02x", *at == 0xc2 ? *++at : *at);
    }
    buf_append_byte(&line, '\n');
    fputs(buf_text(&line), stderr);
    buf_free(&line);
}
