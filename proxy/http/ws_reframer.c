#include "proxy/http/ws_reframer.h"

#define UTF8_TAIL_MAX 3

static enum ws_yield break_with(struct ws_reframer *r, const char *problem)
{
    r->problem = problem;
    return WS_BROKEN;
}

static enum ws_yield yield_data(struct ws_reframer *r, bool is_final, struct ws_piece *piece)
{
    *piece = (struct ws_piece){r->message, is_final, buf_peek(&r->payload), buf_peek(&r->frames)};
    r->was_yielded = true;
    r->frames_begin_midway = r->is_in_frame;
    if (is_final)
        r->message = WS_CONTINUATION;
    return WS_PIECE;
}

/* A mask is four bytes of the sender's choosing that no record shows, so it does not cross. */
static struct ws_frame with_new_mask(struct ws_frame frame)
{
    if (frame.is_masked)
        random_fill(frame.mask, sizeof frame.mask);
    return frame;
}

/* It overtakes the fragments that are being held, unless one of them is half sent. */
static enum ws_yield read_control(struct ws_reframer *r, struct ws_frame frame, size_t header_size,
                                  struct ws_piece *piece)
{
    size_t size = (size_t)frame.size;
    if (buf_len(&r->input) < header_size + size)
        return WS_NEEDS_MORE;
    if (r->frames_begin_midway || (frame.opcode == WS_CLOSE && buf_len(&r->frames) > 0))
        return yield_data(r, false, piece);
    struct ws_frame anew = with_new_mask(frame);
    buf_reserve(&r->control, 2 * size + WS_HEADER_MAX);
    ws_pass_payload(&r->control, &frame,
                    span_take(span_skip(buf_peek(&r->input), header_size), size));
    struct span payload = buf_peek(&r->control);
    ws_write_header(&r->control, &anew);
    ws_pass_payload(&r->control, &anew, payload);
    buf_consume(&r->input, header_size + size);
    *piece = (struct ws_piece){frame.opcode, true, payload, span_skip(buf_peek(&r->control), size)};
    return WS_PIECE;
}

static const char *check_order(const struct ws_reframer *r, const struct ws_frame *frame)
{
    if (frame->is_masked != r->is_from_client)
        return "a WebSocket frame is masked by the wrong side";
    bool continues = frame->opcode == WS_CONTINUATION;
    if (!ws_is_control(frame->opcode) && continues != (r->message != WS_CONTINUATION))
        return "WebSocket fragments are out of order";
    return NULL;
}

static void begin_frame(struct ws_reframer *r, struct ws_frame frame, size_t header_size)
{
    buf_consume(&r->input, header_size);
    if (frame.opcode != WS_CONTINUATION)
        r->message = frame.opcode;
    r->reading = frame;
    r->writing = with_new_mask(frame);
    r->is_in_frame = true;
    ws_write_header(&r->frames, &r->writing);
}

static bool next_byte_continues_a_character(const struct ws_reframer *r)
{
    uint8_t mask = r->reading.mask[(size_t)r->reading.done % sizeof r->reading.mask];
    return (((uint8_t)buf_peek(&r->input).ptr[0] ^ mask) & 0xc0) == 0x80;
}

/* How many of the bytes at hand fit in this piece. Text is cut between characters. */
static size_t room_in_piece(const struct ws_reframer *r)
{
    size_t room = WS_PIECE_MAX - buf_len(&r->payload);
    bool ends_in_room = r->reading.is_final && r->reading.size - r->reading.done <= (int64_t)room;
    if (r->message != WS_TEXT || ends_in_room || room == 0)
        return room;
    if (room > UTF8_TAIL_MAX)
        return room - UTF8_TAIL_MAX;
    return next_byte_continues_a_character(r) ? 1 : 0;
}

static void read_payload(struct ws_reframer *r, size_t room)
{
    size_t left = (size_t)(r->reading.size - r->reading.done);
    struct span bytes = span_take(buf_peek(&r->input), MIN(room, left));
    size_t before = buf_len(&r->payload);
    ws_pass_payload(&r->payload, &r->reading, bytes);
    ws_pass_payload(&r->frames, &r->writing, span_skip(buf_peek(&r->payload), before));
    buf_consume(&r->input, bytes.len);
}

/* Each of these two steps returns true if there is something to yield, or nothing more to do. */
static bool step_in_frame(struct ws_reframer *r, struct ws_piece *piece, enum ws_yield *yield)
{
    if (r->reading.done == r->reading.size) {
        r->is_in_frame = false;
        /* Fragments with little or nothing in them must not gather without end. */
        if (!r->reading.is_final && buf_len(&r->frames) < 2 * WS_PIECE_MAX)
            return false;
        *yield = yield_data(r, r->reading.is_final, piece);
        return true;
    }
    if (buf_len(&r->input) == 0)
        return true;
    size_t room = room_in_piece(r);
    if (room == 0)
        *yield = yield_data(r, false, piece);
    else
        read_payload(r, room);
    return room == 0;
}

static bool step_between_frames(struct ws_reframer *r, struct ws_piece *piece, enum ws_yield *yield)
{
    struct ws_frame frame;
    const char *problem = NULL;
    size_t header_size = ws_read_header(buf_peek(&r->input), &frame, &problem);
    if (header_size == 0)
        return true;
    if (problem == NULL)
        problem = check_order(r, &frame);
    if (problem != NULL)
        *yield = break_with(r, problem);
    else if (ws_is_control(frame.opcode))
        *yield = read_control(r, frame, header_size, piece);
    else
        begin_frame(r, frame, header_size);
    return !r->is_in_frame;
}

enum ws_yield ws_reframer_next(struct ws_reframer *r, struct ws_piece *piece)
{
    buf_free(&r->control);
    if (r->was_yielded) {
        buf_free(&r->payload);
        buf_free(&r->frames);
        r->was_yielded = false;
    }
    enum ws_yield yield = WS_NEEDS_MORE;
    for (bool is_done = false; !is_done;)
        is_done = r->is_in_frame ? step_in_frame(r, piece, &yield)
                                 : step_between_frames(r, piece, &yield);
    return yield;
}

void ws_reframer_free(struct ws_reframer *r)
{
    buf_free(&r->input);
    buf_free(&r->payload);
    buf_free(&r->frames);
    buf_free(&r->control);
}
