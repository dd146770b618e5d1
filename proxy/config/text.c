#include "proxy/config/text.h"

#include <iconv.h>

#include "lib/encoding.h"

static const struct {
    struct span from, to;
} replacements[] = {
    {SPAN_INIT(BYTE_ORDER_MARK), SPAN_INIT("")},
    {SPAN_INIT("\xe2\x80\x8b"), SPAN_INIT("")},  /* zero-width space */
    {SPAN_INIT("\xe2\x80\x8e"), SPAN_INIT("")},  /* left-to-right mark */
    {SPAN_INIT("\xe2\x81\xa0"), SPAN_INIT("")},  /* word joiner */
    {SPAN_INIT("\xc2\xad"), SPAN_INIT("")},      /* soft hyphen */
    {SPAN_INIT("\xc2\xa0"), SPAN_INIT(" ")},     /* no-break space */
    {SPAN_INIT("\xe2\x80\xaf"), SPAN_INIT(" ")}, /* narrow no-break space */
    {SPAN_INIT("\xe3\x80\x80"), SPAN_INIT(" ")}, /* ideographic space */
    /* YAML ends a line, and so a comment, at these, where an editor shows no break. */
    {SPAN_INIT("\xc2\x85"), SPAN_INIT(" ")},
    {SPAN_INIT("\xe2\x80\xa8"), SPAN_INIT(" ")},
    {SPAN_INIT("\xe2\x80\xa9"), SPAN_INIT(" ")},
};

/* The encoding's name, or NULL for UTF-8. Without a mark, the first character is ASCII. */
static const char *wide_encoding(struct span bytes)
{
    if (span_starts(bytes, SPAN("\xff\xfe\0\0")))
        return "UTF-32LE";
    if (span_starts(bytes, SPAN("\0\0\xfe\xff")))
        return "UTF-32BE";
    if (bytes.len < 2)
        return NULL;
    if (span_starts(bytes, SPAN("\xff\xfe")) || bytes.ptr[1] == '\0')
        return "UTF-16LE";
    return span_starts(bytes, SPAN("\xfe\xff")) || bytes.ptr[0] == '\0' ? "UTF-16BE" : NULL;
}

static bool convert(struct span bytes, const char *encoding, struct buf *out)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (converter == (iconv_t)-1)
        return false;
    char *from = (char *)bytes.ptr; /* iconv() does not write there */
    size_t room = 2 * bytes.len;
    size_t left = room;
    char *to = buf_reserve(out, room);
    bool is_whole = iconv(converter, &from, &bytes.len, &to, &left) != (size_t)-1;
    buf_commit(out, room - left);
    iconv_close(converter);
    return is_whole;
}

static size_t count_blanks(struct span text, struct span blanks)
{
    size_t count = 0;
    while (count < text.len && span_has(blanks, text.ptr[count]))
        count++;
    return count;
}

static bool check_line(struct span line, struct error *error)
{
    if (!utf8_is_valid(line))
        return fail(error, "this line is not UTF-8; save the file as UTF-8");
    for (size_t i = 0; i < line.len; i++) {
        uint8_t byte = (uint8_t)line.ptr[i];
        bool is_c1 = byte == 0xc2 && (uint8_t)line.ptr[i + 1] < 0xa0;
        if ((byte < ' ' && byte != '\t') || byte == 0x7f || is_c1)
            return fail(error, "this line has a control character; remove it, or save the file "
                               "as plain text");
    }
    return true;
}

static bool check_lines(struct span text, struct flaw *flaw)
{
    for (flaw->line = 1; text.len > 0; flaw->line++)
        if (!check_line(span_cut(&text, '\n'), &flaw->error))
            return false;
    return true;
}

/* libyaml refuses tabs in more places than they could mislead. Only those that indent YAML stay,
 * to be reported: their width is anyone's guess. */
static void soften_tabs(char *text, size_t len)
{
    bool is_json = span_starts(span_trim((struct span){text, len}), SPAN("{"));
    for (struct span rest = {text, len}; rest.len > 0;) {
        char *start = text + (len - rest.len);
        struct span line = span_cut(&rest, '\n');
        size_t indent = count_blanks(line, SPAN(" \t"));
        bool indent_matters = !is_json && indent < line.len && line.ptr[indent] != '#';
        for (size_t i = indent_matters ? indent : 0; i < line.len; i++)
            if (start[i] == '\t')
                start[i] = ' ';
    }
}

/* JSON escapes a character beyond U+FFFF as two surrogates, which libyaml refuses. Returns how many
 * bytes of `text`, which starts with a backslash, it used. */
static size_t append_escape(struct buf *out, struct span text)
{
    unsigned long high = (unsigned long)json_escaped_unit(text) - 0xd800;
    unsigned long low = (unsigned long)json_escaped_unit(span_skip(text, 6)) - 0xdc00;
    if (high < 0x400 && low < 0x400) {
        buf_printf(out, "\\U%08lx", 0x10000 + (high << 10 | low));
        return 12;
    }
    size_t len = span_starts(text, SPAN("\\\\")) ? 2 : 1;
    buf_append(out, span_take(text, len));
    return len;
}

/* Returns how many bytes of `text` it used. */
static size_t append_character(struct buf *out, struct span text)
{
    if (text.ptr[0] == '\\')
        return append_escape(out, text);
    for (size_t i = 0; (uint8_t)text.ptr[0] >= 0x80 && i < COUNT_OF(replacements); i++) {
        if (span_starts(text, replacements[i].from)) {
            buf_append(out, replacements[i].to);
            return replacements[i].from.len;
        }
    }
    buf_append_byte(out, (char)(text.ptr[0] == '\r' ? '\n' : text.ptr[0]));
    return span_starts(text, SPAN("\r\n")) ? 2 : 1;
}

bool text_clean(struct span bytes, struct buf *out, struct flaw *flaw)
{
    struct buf narrow = {0};
    const char *encoding = wide_encoding(bytes);
    if (encoding != NULL && !convert(bytes, encoding, &narrow)) {
        buf_free(&narrow);
        flaw->line = 1;
        return fail(&flaw->error, "the file is not valid %s; save it as UTF-8", encoding);
    }
    size_t start = buf_len(out);
    for (struct span rest = encoding != NULL ? buf_peek(&narrow) : bytes; rest.len > 0;)
        rest = span_skip(rest, append_character(out, rest));
    buf_append_byte(out, '\n');
    buf_free(&narrow);
    soften_tabs(out->data + out->head + start, buf_len(out) - start);
    return check_lines(span_skip(buf_peek(out), start), flaw);
}

struct span text_line(struct span text, unsigned number)
{
    for (unsigned i = 1; i < number; i++)
        span_cut(&text, '\n');
    return span_cut(&text, '\n');
}
