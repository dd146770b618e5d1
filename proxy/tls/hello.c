/* The layouts are those of RFC 8446, sections 4.1.2 and 5.1, and RFC 6066, section 3. */
#include "proxy/tls/hello.h"

#define RECORD_START SPAN("\x16\x03") /* a handshake record, of SSL 3 or any TLS */
#define RECORD_MAX (16 * KIB)
#define MESSAGE_CLIENT_HELLO 1
#define VERSION_AND_RANDOM_SIZE 34
#define EXTENSION_SERVER_NAME 0
#define NAME_IS_HOST 0

/* Reading past the end yields nothing and is remembered, so a parser checks once, at its end. */
struct cursor {
    struct span rest;
    bool overran;
};

static struct span read_bytes(struct cursor *cursor, size_t count)
{
    struct span bytes = span_take(cursor->rest, count);
    cursor->rest = span_skip(cursor->rest, count);
    cursor->overran |= bytes.len < count;
    return bytes;
}

static size_t read_number(struct cursor *cursor, size_t width)
{
    struct span bytes = read_bytes(cursor, width);
    size_t number = 0;
    for (size_t i = 0; i < bytes.len; i++)
        number = number << 8 | (uint8_t)bytes.ptr[i];
    return number;
}

/* Bytes that follow their own count, which takes `width` bytes. */
static struct span read_vector(struct cursor *cursor, size_t width)
{
    return read_bytes(cursor, read_number(cursor, width));
}

static bool ended_exactly(const struct cursor *cursor)
{
    return !cursor->overran && cursor->rest.len == 0;
}

bool hello_read_extension(struct span body, struct host *name)
{
    struct cursor extension = {.rest = body};
    struct cursor list = {.rest = read_vector(&extension, 2)};
    size_t kind = read_number(&list, 1);
    struct span text = read_vector(&list, 2);
    return ended_exactly(&extension) && ended_exactly(&list) && kind == NAME_IS_HOST &&
           host_parse(text, name) == NULL;
}

static enum hello_result read_extensions(struct span block, struct host *name)
{
    enum hello_result result = HELLO_UNNAMED;
    struct cursor extensions = {.rest = block};
    while (extensions.rest.len > 0) {
        size_t kind = read_number(&extensions, 2);
        struct span body = read_vector(&extensions, 2);
        if (kind != EXTENSION_SERVER_NAME)
            continue;
        /* Of two names, the origin might take the one that was not checked. */
        if (result == HELLO_NAMED || !hello_read_extension(body, name))
            return HELLO_INVALID;
        result = HELLO_NAMED;
    }
    return extensions.overran ? HELLO_INVALID : result;
}

static enum hello_result read_hello(struct span body, struct host *name)
{
    struct cursor hello = {.rest = body};
    read_bytes(&hello, VERSION_AND_RANDOM_SIZE);
    read_vector(&hello, 1); /* the session's id */
    read_vector(&hello, 2); /* cipher suites */
    read_vector(&hello, 1); /* compression methods */
    struct span extensions = hello.rest.len > 0 ? read_vector(&hello, 2) : SPAN("");
    return ended_exactly(&hello) ? read_extensions(extensions, name) : HELLO_INVALID;
}

/* `message` is what the whole records so far have carried. */
static enum hello_result read_message(struct span message, struct host *name)
{
    struct cursor cursor = {.rest = message};
    size_t kind = read_number(&cursor, 1);
    size_t size = read_number(&cursor, 3);
    if (kind != MESSAGE_CLIENT_HELLO || size > HELLO_MAX)
        return HELLO_INVALID;
    struct span body = read_bytes(&cursor, size);
    if (cursor.overran)
        return HELLO_INCOMPLETE;
    return ended_exactly(&cursor) ? read_hello(body, name) : HELLO_INVALID;
}

static enum hello_result read_records(struct span bytes, struct buf *message, struct host *name)
{
    enum hello_result result = HELLO_INCOMPLETE;
    struct cursor records = {.rest = bytes};
    while (result == HELLO_INCOMPLETE) {
        if (!span_starts(RECORD_START, read_bytes(&records, RECORD_START.len)))
            return HELLO_INVALID;
        read_bytes(&records, 1); /* the minor version */
        size_t size = read_number(&records, 2);
        if (!records.overran && (size == 0 || size > RECORD_MAX))
            return HELLO_INVALID;
        buf_append(message, read_bytes(&records, size));
        if (records.overran)
            return HELLO_INCOMPLETE;
        result = read_message(buf_peek(message), name);
    }
    return result;
}

enum hello_result hello_read_name(struct span bytes, struct host *name)
{
    struct buf message = {0};
    enum hello_result result = read_records(span_take(bytes, HELLO_MAX), &message, name);
    buf_free(&message);
    return result == HELLO_INCOMPLETE && bytes.len >= HELLO_MAX ? HELLO_INVALID : result;
}
