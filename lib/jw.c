#include "lib/jw.h"

#include <stdio.h>
#include <time.h>

#include <endian.h>

#include "lib/encoding.h"

#define LONGEST_ESCAPE 6 /* \u00ff */
#define REPLACEMENT_CHARACTER 0xfffd

/* Signed, so that one comparison finds both control characters and bytes above 0x7f. */
typedef signed char block __attribute__((vector_size(16)));

static void begin_value(struct buf *out, const char *key)
{
    size_t key_len = key != NULL ? strlen(key) : 0;
    char *start = buf_reserve(out, key_len + sizeof ",\"\":");
    char *at = start;
    if (buf_len(out) > 0 && at[-1] != '{' && at[-1] != '[' && at[-1] != ':' && at[-1] != '\n')
        *at++ = ',';
    if (key != NULL) {
        *at++ = '"';
        at = mempcpy(at, key, key_len);
        *at++ = '"';
        *at++ = ':';
    }
    buf_commit(out, (size_t)(at - start));
}

static bool is_plain(char byte)
{
    return (signed char)byte >= ' ' && byte != 0x7f && byte != '"' && byte != '\\';
}

/* How many bytes at the start of `bytes` are is_plain(). */
static unsigned plain_prefix(block bytes)
{
    block special = (bytes < ' ') | (bytes == 0x7f) | (bytes == '"') | (bytes == '\\');
    uint64_t halves[2];
    memcpy(halves, &special, sizeof halves);
    if ((halves[0] | halves[1]) == 0)
        return sizeof bytes;
    if (halves[0] != 0)
        return (unsigned)__builtin_ctzll(le64toh(halves[0])) / 8;
    return 8 + (unsigned)__builtin_ctzll(le64toh(halves[1])) / 8;
}

/* Copies up to the first byte that is not plain, and returns how many that was. It may scribble
 * on `to` beyond them, though never beyond `from.len`. */
static size_t copy_plain(char *to, struct span from)
{
    size_t done = 0;
    while (from.len - done >= sizeof(block)) {
        block bytes;
        memcpy(&bytes, from.ptr + done, sizeof bytes);
        memcpy(to + done, &bytes, sizeof bytes);
        unsigned count = plain_prefix(bytes);
        if (count < sizeof bytes)
            return done + count;
        done += sizeof bytes;
    }
    for (; done < from.len && is_plain(from.ptr[done]); done++)
        to[done] = from.ptr[done];
    return done;
}

static char *put_escape(char *at, uint32_t code_point)
{
    static const char letters[] = {
        ['\t'] = 't', ['\n'] = 'n', ['\r'] = 'r', ['"'] = '"', ['\\'] = '\\',
    };
    *at++ = '\\';
    if (code_point < sizeof letters && letters[code_point] != 0) {
        *at++ = letters[code_point];
        return at;
    }
    uint16_t unit = htobe16((uint16_t)code_point);
    *at++ = 'u';
    hex_write(at, &unit, sizeof unit);
    return at + 2 * sizeof unit;
}

/* Beyond ASCII, all but the C1 controls and the separators that some readers take for newlines. */
static bool may_stand_unescaped(uint32_t code_point)
{
    return code_point >= 0xa0 && code_point != 0x2028 && code_point != 0x2029;
}

/* Writes the character that starts `rest`, and takes it off. */
static char *put_character(char *at, struct span *rest)
{
    uint32_t code_point = REPLACEMENT_CHARACTER;
    size_t size = utf8_read(*rest, &code_point);
    if (size > 0 && may_stand_unescaped(code_point))
        at = mempcpy(at, rest->ptr, size);
    else
        at = put_escape(at, code_point);
    *rest = span_skip(*rest, MAX(size, 1));
    return at;
}

static void put_string(struct buf *out, struct span rest, bool is_utf8)
{
    char *start = buf_reserve(out, rest.len * LONGEST_ESCAPE + 2);
    char *at = start;
    *at++ = '"';
    while (rest.len > 0) {
        size_t plain = copy_plain(at, rest);
        at += plain;
        if (plain == rest.len)
            break;
        rest = span_skip(rest, plain);
        unsigned char byte = (unsigned char)rest.ptr[0];
        if (is_utf8 && byte >= 0x80) {
            at = put_character(at, &rest);
        } else {
            at = put_escape(at, byte);
            rest = span_skip(rest, 1);
        }
    }
    *at++ = '"';
    buf_commit(out, (size_t)(at - start));
}

void jw_object(struct buf *out, const char *key)
{
    begin_value(out, key);
    buf_append_byte(out, '{');
}

void jw_object_end(struct buf *out)
{
    buf_append_byte(out, '}');
}

void jw_array(struct buf *out, const char *key)
{
    begin_value(out, key);
    buf_append_byte(out, '[');
}

void jw_array_end(struct buf *out)
{
    buf_append_byte(out, ']');
}

void jw_key(struct buf *out, struct span key)
{
    jw_text(out, NULL, key);
    buf_append_byte(out, ':');
}

void jw_text(struct buf *out, const char *key, struct span text)
{
    begin_value(out, key);
    put_string(out, text, true);
}

void jw_string(struct buf *out, const char *key, const char *text)
{
    jw_text(out, key, span_of(text));
}

void jw_bytes(struct buf *out, const char *key, struct span bytes)
{
    begin_value(out, key);
    put_string(out, bytes, false);
}

void jw_base64(struct buf *out, const char *key, struct span bytes)
{
    begin_value(out, key);
    buf_append_byte(out, '"');
    base64_encode(out, bytes);
    buf_append_byte(out, '"');
}

void jw_hex(struct buf *out, const char *key, struct span bytes)
{
    begin_value(out, key);
    buf_append_byte(out, '"');
    hex_encode(out, bytes);
    buf_append_byte(out, '"');
}

void jw_number(struct buf *out, const char *key, int64_t number)
{
    begin_value(out, key);
    buf_append_number(out, number);
}

void jw_time(struct buf *out, const char *key, int64_t time)
{
    const int64_t in_a_second = 1000000;
    time_t seconds = time / in_a_second;
    struct tm calendar;
    char text[64];
    size_t size = strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &calendar));
    snprintf(text + size, sizeof text - size, ".%06dZ", (int)(time % in_a_second));
    jw_string(out, key, text);
}

void jw_bool(struct buf *out, const char *key, bool value)
{
    jw_raw(out, key, value ? SPAN("true") : SPAN("false"));
}

void jw_null(struct buf *out, const char *key)
{
    jw_raw(out, key, SPAN("null"));
}

void jw_raw(struct buf *out, const char *key, struct span json)
{
    begin_value(out, key);
    buf_append(out, json);
}
