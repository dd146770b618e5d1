/* websocket.h: WebSocket's handshake and frames (RFC 6455), with no extension. */
#ifndef POSTERN_HTTP_WEBSOCKET_H
#define POSTERN_HTTP_WEBSOCKET_H

#include "lib/buf.h"
#include "proxy/http/message.h"

#define WS_HEADER_MAX 14
#define WS_CONTROL_MAX 125

enum ws_opcode {
    WS_CONTINUATION = 0,
    WS_TEXT = 1,
    WS_BINARY = 2,
    WS_CLOSE = 8,
    WS_PING = 9,
    WS_PONG = 10,
};

/* A frame's header, and how far into its payload a reader or writer is. */
struct ws_frame {
    enum ws_opcode opcode;
    bool is_final, is_masked;
    uint8_t mask[4];
    int64_t size, done;
};

bool ws_is_requested(const struct http_head *request);
/* Whether a 101 agrees to WebSocket, and to no extension. */
bool ws_is_accepted(const struct http_head *response);
/* Adds the fields of one hop that ask for the upgrade, or that grant it. */
void ws_add_upgrade(struct http_fields *fields, struct arena *arena);

static inline bool ws_is_control(enum ws_opcode opcode)
{
    return opcode >= WS_CLOSE;
}

/* Returns the size of the header that starts `bytes`, or 0 if it is not all there yet. Sets
 * `problem` to NULL, or to a constant phrase if it is not valid. */
size_t ws_read_header(struct span bytes, struct ws_frame *frame, const char **problem);
void ws_write_header(struct buf *out, const struct ws_frame *frame);
/* Appends the next bytes of the frame's payload, masking or unmasking them, and counts them. */
void ws_pass_payload(struct buf *out, struct ws_frame *frame, struct span bytes);

#endif
