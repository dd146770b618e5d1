#include "lib/proxy_header.h"

#define LINE_MAX_SIZE 107
#define FIXED_SIZE 16 /* of version 2: the signature, two bytes of kinds, and the length */

enum {
    COMMAND_LOCAL = 0x20,
    COMMAND_PROXY = 0x21,
    TRANSPORT_UNSPECIFIED = 0x00,
    TRANSPORT_TCP_V4 = 0x11,
    TRANSPORT_TCP_V6 = 0x21,
};

static const struct proxy_header incomplete = {.result = PROXY_HEADER_INCOMPLETE};
static const struct proxy_header invalid = {.result = PROXY_HEADER_INVALID};

static bool read_address(struct span text, bool is_v6, struct ip *ip)
{
    return span_has(text, ':') == is_v6 && ip_parse(text, ip);
}

static bool read_port(struct span text, uint16_t *port)
{
    int64_t number = 0;
    if (!span_to_number(text, UINT16_MAX, &number) || (text.len > 1 && text.ptr[0] == '0'))
        return false;
    *port = (uint16_t)number;
    return true;
}

static struct proxy_header read_line(struct span bytes, size_t start)
{
    const char *end = memchr(bytes.ptr, '\n', MIN(bytes.len, LINE_MAX_SIZE));
    if (end == NULL)
        return bytes.len < LINE_MAX_SIZE ? incomplete : invalid;
    if (end[-1] != '\r')
        return invalid;
    struct proxy_header header = {PROXY_HEADER_LOCAL, .size = (size_t)(end - bytes.ptr) + 1};
    struct span rest = span_skip(span_take(bytes, header.size - 2), start);
    struct span family = span_cut(&rest, ' ');
    if (span_equal(family, SPAN("UNKNOWN")))
        return header;
    bool is_v6 = span_equal(family, SPAN("TCP6"));
    struct endpoint destination;
    header.result = PROXY_HEADER_RELAYED;
    bool is_sound = (is_v6 || span_equal(family, SPAN("TCP4"))) &&
                    read_address(span_cut(&rest, ' '), is_v6, &header.source.ip) &&
                    read_address(span_cut(&rest, ' '), is_v6, &destination.ip) &&
                    read_port(span_cut(&rest, ' '), &header.source.port) &&
                    read_port(rest, &destination.port);
    return is_sound ? header : invalid;
}

/* Extensions are skipped unread. */
static struct proxy_header read_block(struct span bytes)
{
    if (bytes.len < FIXED_SIZE)
        return incomplete;
    const uint8_t *block = (const uint8_t *)bytes.ptr;
    uint8_t command = block[12], transport = block[13];
    struct proxy_header header = {PROXY_HEADER_LOCAL,
                                  .size = FIXED_SIZE + (size_t)span_u16_at(bytes, 14)};
    bool names_client = command == COMMAND_PROXY && transport != TRANSPORT_UNSPECIFIED;
    size_t width = transport == TRANSPORT_TCP_V4 ? 4 : sizeof(struct ip);
    if ((command != COMMAND_LOCAL && command != COMMAND_PROXY) || header.size > PROXY_HEADER_MAX)
        return invalid;
    if (names_client && ((transport != TRANSPORT_TCP_V4 && transport != TRANSPORT_TCP_V6) ||
                         header.size < FIXED_SIZE + 2 * width + 4))
        return invalid;
    if (bytes.len < header.size)
        return incomplete;
    if (!names_client)
        return header;
    header.result = PROXY_HEADER_RELAYED;
    header.source.ip = ip_from_bytes(block + FIXED_SIZE, width);
    header.source.port = span_u16_at(bytes, FIXED_SIZE + 2 * width);
    return header;
}

struct proxy_header proxy_header_read(struct span bytes)
{
    static const struct span line = SPAN_INIT("PROXY ");
    static const struct span block = SPAN_INIT("\r\n\r\n\0\r\nQUIT\n");
    if (span_starts(bytes, line))
        return read_line(bytes, line.len);
    if (span_starts(bytes, block))
        return read_block(bytes);
    return span_starts(line, bytes) || span_starts(block, bytes) ? incomplete : invalid;
}
