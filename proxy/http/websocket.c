#include "proxy/http/websocket.h"

#define FINAL_BIT 0x80
#define RESERVED_BITS 0x70
#define OPCODE_BITS 0x0f
#define MASKED_BIT 0x80
#define SIZE_BITS 0x7f
#define SIZE_IN_2_BYTES 126
#define SIZE_IN_8_BYTES 127

static bool names_upgrade(const struct http_fields *fields)
{
    return http_fields_list_has(fields, SPAN("Upgrade"), SPAN("websocket"));
}

bool ws_is_requested(const struct http_head *request)
{
    return request->version == HTTP_1_1 && request->body_length == 0 &&
           names_upgrade(&request->fields) && span_equal(request->method, SPAN("GET")) &&
           http_fields_list_has(&request->fields, SPAN("Connection"), SPAN("upgrade"));
}

bool ws_is_accepted(const struct http_head *response)
{
    const struct http_field *extensions =
        http_fields_find(&response->fields, SPAN("Sec-WebSocket-Extensions"));
    return names_upgrade(&response->fields) && (extensions == NULL || extensions->value.len == 0);
}

void ws_add_upgrade(struct http_fields *fields, struct arena *arena)
{
    http_fields_add(fields, arena, SPAN("Upgrade"), SPAN("websocket"));
    http_fields_add(fields, arena, SPAN("Connection"), SPAN("Upgrade"));
}

static const char *check_header(uint8_t first, uint64_t size)
{
    unsigned opcode = first & OPCODE_BITS;
    if ((first & RESERVED_BITS) != 0)
        return "a WebSocket frame uses an extension";
    if ((opcode > WS_BINARY && opcode < WS_CLOSE) || opcode > WS_PONG)
        return "a WebSocket frame has an unknown opcode";
    if (ws_is_control(opcode) && (size > WS_CONTROL_MAX || (first & FINAL_BIT) == 0))
        return "a WebSocket control frame is too long or in fragments";
    return size >= UNLIMITED ? "a WebSocket frame's length is out of range" : NULL;
}

static size_t width_of_size(uint64_t code)
{
    if (code == SIZE_IN_8_BYTES)
        return 8;
    return code == SIZE_IN_2_BYTES ? 2 : 0;
}

size_t ws_read_header(struct span bytes, struct ws_frame *frame, const char **problem)
{
    const uint8_t *at = (const uint8_t *)bytes.ptr;
    *problem = NULL;
    if (bytes.len < 2)
        return 0;
    uint64_t size = at[1] & SIZE_BITS;
    size_t width = width_of_size(size);
    size_t mask_size = (at[1] & MASKED_BIT) != 0 ? sizeof frame->mask : 0;
    if (bytes.len < 2 + width + mask_size)
        return 0;
    for (size_t i = 0; i < width; i++)
        size = (i > 0 ? size << 8 : 0) | at[2 + i];
    *problem = check_header(at[0], size);
    *frame = (struct ws_frame){
        .opcode = at[0] & OPCODE_BITS,
        .is_final = (at[0] & FINAL_BIT) != 0,
        .is_masked = mask_size > 0,
        .size = *problem == NULL ? (int64_t)size : 0,
    };
    memcpy(frame->mask, at + 2 + width, mask_size);
    return 2 + width + mask_size;
}

void ws_write_header(struct buf *out, const struct ws_frame *frame)
{
    uint64_t size = (uint64_t)frame->size;
    uint64_t code = size > UINT16_MAX ? SIZE_IN_8_BYTES : MIN(size, SIZE_IN_2_BYTES);
    buf_append_byte(out, (char)(frame->opcode | (frame->is_final ? FINAL_BIT : 0)));
    buf_append_byte(out, (char)(code | (frame->is_masked ? MASKED_BIT : 0)));
    for (size_t i = width_of_size(code); i > 0; i--)
        buf_append_byte(out, (char)(size >> 8 * (i - 1)));
    if (frame->is_masked)
        buf_append(out, (struct span){(const char *)frame->mask, sizeof frame->mask});
}

void ws_pass_payload(struct buf *out, struct ws_frame *frame, struct span bytes)
{
    size_t done = (size_t)frame->done;
    frame->done += (int64_t)bytes.len;
    if (!frame->is_masked) {
        buf_append(out, bytes);
        return;
    }
    uint8_t *to = (uint8_t *)buf_reserve(out, bytes.len);
    for (size_t i = 0; i < bytes.len; i++)
        to[i] = (uint8_t)bytes.ptr[i] ^ frame->mask[(done + i) % sizeof frame->mask];
    buf_commit(out, bytes.len);
}
