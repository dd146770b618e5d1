#include "lib/encoding.h"

static const char base64_digits[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void hex_write(char *text, const void *bytes, size_t size)
{
    const unsigned char *in = bytes;
    for (size_t i = 0; i < size; i++) {
        text[2 * i] = "0123456789abcdef"[in[i] >> 4];
        text[2 * i + 1] = "0123456789abcdef"[in[i] & 15];
    }
}

void hex_encode(struct buf *out, struct span bytes)
{
    hex_write(buf_reserve(out, 2 * bytes.len), bytes.ptr, bytes.len);
    buf_commit(out, 2 * bytes.len);
}

static int hex_value(char digit)
{
    char lower = ascii_lower(digit);
    if (lower >= '0' && lower <= '9')
        return lower - '0';
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

/* The byte that two digits spell, or -1. */
static int hex_pair(const char *digits)
{
    int high = hex_value(digits[0]);
    int low = hex_value(digits[1]);
    return high < 0 || low < 0 ? -1 : high * 16 + low;
}

bool hex_decode(struct buf *out, struct span text)
{
    if (text.len % 2 != 0)
        return false;
    for (size_t i = 0; i < text.len; i += 2) {
        int byte = hex_pair(text.ptr + i);
        if (byte < 0)
            return false;
        buf_append_byte(out, (char)byte);
    }
    return true;
}

static inline void base64_group(char *restrict text, const unsigned char *restrict in)
{
    uint32_t bits = (uint32_t)in[0] << 16 | (uint32_t)in[1] << 8 | in[2];
    text[0] = base64_digits[bits >> 18];
    text[1] = base64_digits[bits >> 12 & 63];
    text[2] = base64_digits[bits >> 6 & 63];
    text[3] = base64_digits[bits & 63];
}

void base64_encode(struct buf *out, struct span bytes)
{
    const unsigned char *in = (const unsigned char *)bytes.ptr;
    size_t size = (bytes.len + 2) / 3 * 4;
    char *text = buf_reserve(out, size);
    size_t left = bytes.len;
    for (; left >= 3; left -= 3, in += 3, text += 4)
        base64_group(text, in);
    if (left > 0) {
        unsigned char last[3] = {in[0], left == 2 ? in[1] : 0, 0};
        base64_group(text, last);
        memset(text + left + 1, '=', 3 - left);
    }
    buf_commit(out, size);
}

static int base64_value(char digit)
{
    if (digit >= 'A' && digit <= 'Z')
        return digit - 'A';
    if (digit >= 'a' && digit <= 'z')
        return digit - 'a' + 26;
    if (digit >= '0' && digit <= '9')
        return digit - '0' + 52;
    if (digit == '+')
        return 62;
    return digit == '/' ? 63 : -1;
}

bool base64_decode(struct buf *out, struct span text)
{
    if (text.len > 0 && text.len % 4 == 0 && text.ptr[text.len - 1] == '=')
        text.len -= text.ptr[text.len - 2] == '=' ? 2 : 1;
    if (text.len % 4 == 1)
        return false;
    uint32_t bits = 0;
    unsigned count = 0;
    for (size_t i = 0; i < text.len; i++) {
        int value = base64_value(text.ptr[i]);
        if (value < 0)
            return false;
        bits = (bits & 0xff) << 6 | (uint32_t)value;
        count += 6;
        if (count >= 8) {
            count -= 8;
            buf_append_byte(out, (char)(bits >> count));
        }
    }
    return true;
}

bool is_unreserved(char byte)
{
    char c = ascii_lower(byte);
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || span_has(SPAN("-._~"), c);
}

void percent_encode(struct buf *out, struct span bytes)
{
    for (size_t i = 0; i < bytes.len; i++) {
        if (is_unreserved(bytes.ptr[i]))
            buf_append_byte(out, bytes.ptr[i]);
        else
            buf_printf(out, "%%%02X", (uint8_t)bytes.ptr[i]);
    }
}

void percent_decode(struct buf *out, struct span text)
{
    char *decoded = buf_reserve(out, text.len);
    size_t size = 0;
    for (size_t i = 0; i < text.len; i++) {
        int byte = text.ptr[i] == '%' && text.len - i > 2 ? hex_pair(text.ptr + i + 1) : -1;
        decoded[size++] = (char)(byte < 0 ? text.ptr[i] : byte);
        i += byte < 0 ? 0 : 2;
    }
    buf_commit(out, size);
}

size_t utf8_read(struct span bytes, uint32_t *code_point)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const unsigned char *in = (const unsigned char *)bytes.ptr;
    if (in[0] < 0x80) {
        *code_point = in[0];
        return 1;
    }
    size_t size = 2 + (size_t)(in[0] >= 0xe0) + (size_t)(in[0] >= 0xf0);
    if (in[0] < 0xc0 || in[0] > 0xf4 || size > bytes.len)
        return 0;
    uint32_t value = in[0] & (0x7FU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((in[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (in[i] & 0x3FU);
    }
    if (value < least[size] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *code_point = value;
    return size;
}

static bool starts_with_16_ascii(struct span bytes)
{
    uint64_t words[2];
    if (bytes.len < sizeof words)
        return false;
    memcpy(words, bytes.ptr, sizeof words);
    return ((words[0] | words[1]) & UINT64_C(0x8080808080808080)) == 0;
}

bool utf8_is_valid(struct span bytes)
{
    while (bytes.len > 0) {
        uint32_t ignored;
        size_t size = starts_with_16_ascii(bytes) ? 16 : utf8_read(bytes, &ignored);
        if (size == 0)
            return false;
        bytes = (struct span){bytes.ptr + size, bytes.len - size};
    }
    return true;
}

size_t utf8_write(char *out, uint32_t code_point)
{
    static const uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    size_t more = (size_t)(code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    for (size_t i = more; i > 0; i--, code_point >>= 6)
        out[i] = (char)(0x80 | (code_point & 0x3f));
    out[0] = (char)(leads[more] | code_point);
    return more + 1;
}

char json_escaped_byte(char letter)
{
    static const char bytes[256] = {['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
                                    ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};
    return bytes[(uint8_t)letter];
}
