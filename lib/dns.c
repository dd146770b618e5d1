#include "lib/dns.h"

#include <stdio.h>

#define HEADER_SIZE 12
#define LABEL_MAX 63
#define CLASS_INTERNET 1
#define FLAG_REPLY 0x8000
#define FLAG_OPCODE 0x7800
#define FLAG_AUTHORITATIVE 0x0400
#define FLAG_RECURSION_DESIRED 0x0100
#define FLAG_RECURSION_AVAILABLE 0x0080
#define POINTER_TO_QUESTION (0xc000 | HEADER_SIZE)
#define TTL_SECONDS 30

static void add_label(struct dns_query *query, struct span label)
{
    if (query->name_size > 0)
        query->name[query->name_size++] = '.';
    for (size_t i = 0; i < label.len; i++)
        query->name[query->name_size++] = (char)(label.ptr[i] == '.' ? ' ' : label.ptr[i]);
}

/* A question comes first, so there is nothing that a pointer in it could point to. */
static enum dns_code read_question(struct span bytes, struct dns_query *query)
{
    size_t at = HEADER_SIZE;
    while (at < bytes.len && bytes.ptr[at] != 0) {
        size_t size = (uint8_t)bytes.ptr[at++];
        if (size > LABEL_MAX || at + size > bytes.len || at + size >= HEADER_SIZE + DNS_NAME_MAX)
            return DNS_FORMAT_ERROR;
        add_label(query, (struct span){bytes.ptr + at, size});
        at += size;
    }
    if (at + 5 > bytes.len)
        return DNS_FORMAT_ERROR;
    if (span_u16_at(bytes, at + 3) != CLASS_INTERNET)
        return DNS_NOT_IMPLEMENTED;
    query->type = span_u16_at(bytes, at + 1);
    query->message = span_take(bytes, at + 5);
    return DNS_NO_ERROR;
}

bool dns_read_query(struct span bytes, struct dns_query *query)
{
    if (bytes.len < HEADER_SIZE || bytes.len > DNS_QUERY_MAX ||
        (span_u16_at(bytes, 2) & FLAG_REPLY) != 0)
        return false;
    *query = (struct dns_query){.message = span_take(bytes, HEADER_SIZE)};
    if ((span_u16_at(bytes, 2) & FLAG_OPCODE) != 0)
        query->flaw = DNS_NOT_IMPLEMENTED;
    else
        query->flaw = span_u16_at(bytes, 4) == 1 ? read_question(bytes, query) : DNS_FORMAT_ERROR;
    return true;
}

static void put_numbers(struct buf *out, const unsigned *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        buf_append_byte(out, (char)(numbers[i] >> 8));
        buf_append_byte(out, (char)numbers[i]);
    }
}

void dns_write_reply(struct buf *out, const struct dns_query *query, enum dns_code code,
                     const struct ip *address)
{
    unsigned echoed = span_u16_at(query->message, 2) & (FLAG_OPCODE | FLAG_RECURSION_DESIRED);
    const unsigned header[] = {
        span_u16_at(query->message, 0),
        FLAG_REPLY | FLAG_AUTHORITATIVE | FLAG_RECURSION_AVAILABLE | echoed | code,
        query->flaw == DNS_NO_ERROR, /* how many questions */
        address != NULL,             /* answers */
        0,
        0,
    };
    put_numbers(out, header, COUNT_OF(header));
    buf_append(out, span_skip(query->message, HEADER_SIZE));
    if (address == NULL)
        return;
    unsigned size = ip_is_v4(*address) ? 4 : sizeof address->bytes;
    const unsigned answer[] = {POINTER_TO_QUESTION, query->type, CLASS_INTERNET, 0,
                               TTL_SECONDS,         size};
    put_numbers(out, answer, COUNT_OF(answer));
    buf_append(out,
               (struct span){(const char *)address->bytes + sizeof address->bytes - size, size});
}

struct dns_type_name dns_type_name(uint16_t type)
{
    static const char *const names[] = {
        [DNS_A] = "A", [2] = "NS",    [5] = "CNAME",         [6] = "SOA",
        [12] = "PTR",  [15] = "MX",   [16] = "TXT",          [DNS_AAAA] = "AAAA",
        [33] = "SRV",  [64] = "SVCB", [DNS_HTTPS] = "HTTPS",
    };
    struct dns_type_name name;
    if (type < COUNT_OF(names) && names[type] != NULL)
        snprintf(name.text, sizeof name.text, "%s", names[type]);
    else
        snprintf(name.text, sizeof name.text, "TYPE%u", type);
    return name;
}
