/* ws_reframer.h: one direction of a WebSocket, read and written anew.
 *
 * It yields pieces: a control frame, a message, or a part of a long message. Each comes with the
 * bytes to send for it, so that the owner can record the one before it sends the other. Frames keep
 * their sizes and get new masks. */
#ifndef POSTERN_HTTP_WS_REFRAMER_H
#define POSTERN_HTTP_WS_REFRAMER_H

#include "proxy/http/websocket.h"

#define WS_PIECE_MAX (16 * KIB)

/* Valid until the next call. */
struct ws_piece {
    enum ws_opcode opcode; /* the message's own, in every piece of it */
    bool is_final;
    struct span payload, frames;
};

/* Set `is_from_client`, and zero the rest. */
struct ws_reframer {
    bool is_from_client;
    const char *problem; /* a constant phrase, once it has yielded WS_BROKEN */

    struct buf input;
    struct ws_frame reading, writing;
    bool is_in_frame;
    enum ws_opcode message;     /* WS_CONTINUATION between messages */
    struct buf payload, frames; /* of the piece so far */
    bool frames_begin_midway;   /* in a frame whose start went with the last piece */
    bool was_yielded;
    struct buf control;
};

enum ws_yield {
    WS_NEEDS_MORE,
    WS_PIECE,
    WS_BROKEN,
};

/* Append what arrives to `input`, and call this until it yields no piece. */
enum ws_yield ws_reframer_next(struct ws_reframer *reframer, struct ws_piece *piece);
void ws_reframer_free(struct ws_reframer *reframer);

#endif
