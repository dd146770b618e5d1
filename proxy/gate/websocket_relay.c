#include "proxy/gate/websocket_relay.h"

#include <stdlib.h>

#include "proxy/gate/budget.h"
#include "proxy/gate/inspection.h"
#include "proxy/gate/leak.h"
#include "proxy/gate/model_budget.h"
#include "proxy/gate/model_meter.h"
#include "proxy/gate/outbound.h"
#include "proxy/gate/refusal.h"
#include "proxy/http/tunnel_channel.h"
#include "proxy/http/ws_reframer.h"
#include "proxy/secret/held_index.h"

#define WAITING_MAX (128 * KIB)
/* How long one side may be silent once the other has finished. */
#define FAREWELL_TIME (5 * SECOND)
#define CLOSE_POLICY_VIOLATION "\x03\xf0" /* 1008 */

struct flow {
    struct exchange *x;
    struct channel *from, *to;
    struct ws_reframer reframer;
    struct masker masker;
    struct leak_stream leaks;
    bool is_in_message;  /* of those that are framed anew */
    struct buf recorded; /* frames whose records have been handed over */
    size_t unpaid_size;  /* the last of those end a call to a model that is not admitted yet */
    int64_t last_note;
    /* The first `awaited_size` bytes of those may go once this note is written. */
    int64_t awaited_note;
    size_t awaited_size;
    /* Whether what is recorded, what is awaited and what is sent each stop inside a message. */
    bool recorded_is_partial, awaited_is_partial, sent_is_partial;
    bool has_closed;  /* a close frame has come */
    const char *loss; /* why `from` broke */
    bool has_ended, end_is_sent;
};

struct websocket_relay {
    struct flow up, down;
};

static bool is_upward(const struct flow *flow)
{
    return flow->reframer.is_from_client;
}

static bool has_one_finished(const struct websocket_relay *c)
{
    return c->up.end_is_sent || c->down.end_is_sent;
}

static void note_activity(struct exchange *x)
{
    usec idle = x->gate->config->timeouts.idle;
    bool is_farewell = has_one_finished(x->websocket_relay) && channel_backlog(x->client) == 0;
    if (x->stage == STAGE_WEBSOCKET)
        timer_start(&x->driver.timer, is_farewell ? MIN(idle, FAREWELL_TIME) : idle);
    exchange_wake(x);
}

static void on_bytes(void *owner, struct span bytes)
{
    struct flow *flow = owner;
    buf_append(&flow->reframer.input, bytes);
    channel_pause(flow->from, buf_len(&flow->reframer.input) >= WAITING_MAX);
    note_activity(flow->x);
}

static void on_end(void *owner, struct http_fields trailers)
{
    (void)trailers;
    struct flow *flow = owner;
    flow->has_ended = true;
    note_activity(flow->x);
}

static void on_drained(void *owner)
{
    note_activity(((struct flow *)owner)->x);
}

/* What it said before it went is still passed on. */
static void on_gone(void *owner, enum fault fault, const char *detail)
{
    (void)fault;
    struct flow *flow = owner;
    flow->loss = detail;
    flow->has_ended = true;
    note_activity(flow->x);
}

/* `shown` is the payload as the log gets it. */
static void record_piece(struct flow *flow, const struct ws_piece *piece, struct span shown)
{
    struct exchange *x = flow->x;
    if (!require_log_space(x, (int64_t)piece->payload.len + 1))
        return;
    struct message_record record = {
        .is_from_client = is_upward(flow),
        .opcode = (int)piece->opcode,
        .is_final = piece->is_final,
        .payload = shown,
        .usage = is_upward(flow) ? SPAN("") : model_meter_see_reply(x->model_meter, piece),
    };
    flow->last_note = exchange_log_note_message(x->exchange_log, &record);
    flow->has_closed |= piece->opcode == WS_CLOSE;
    if (!ws_is_control(piece->opcode))
        flow->recorded_is_partial = !piece->is_final;
    size_t before = buf_len(&flow->recorded);
    if (x->inspection != NULL && is_upward(flow))
        inspection_pass_piece(x->inspection, piece, &flow->recorded);
    else
        buf_append(&flow->recorded, piece->frames);
    if (is_upward(flow) && !x->ending.is_set && model_meter_see_request(x->model_meter, piece))
        flow->unpaid_size = buf_len(&flow->recorded) - before;
}

/* A refusal ends the WebSocket, so the replies that have been paid for go out first. */
static bool admit_call(struct flow *flow)
{
    struct exchange *x = flow->x;
    if (flow->unpaid_size == 0)
        return true;
    if ((model_budget_applies(x) && buf_len(&x->websocket_relay->down.recorded) > 0) ||
        !model_meter_admit(x->model_meter))
        return false;
    flow->unpaid_size = 0;
    return true;
}

/* What is held back changes the pieces' sizes, so each becomes one frame, in `frames`. */
static struct ws_piece frame_piece(struct flow *flow, enum ws_opcode opcode, bool is_final,
                                   struct span payload, struct buf *frames)
{
    bool is_data = !ws_is_control(opcode);
    struct ws_frame frame = {is_data && flow->is_in_message ? WS_CONTINUATION : opcode, is_final,
                             .is_masked = is_upward(flow), .size = (int64_t)payload.len};
    if (frame.is_masked)
        random_fill(frame.mask, sizeof frame.mask);
    flow->is_in_message = is_data ? !is_final : flow->is_in_message;
    ws_write_header(frames, &frame);
    ws_pass_payload(frames, &frame, payload);
    return (struct ws_piece){opcode, is_final, payload, buf_peek(frames)};
}

static void frame_anew(struct flow *flow, enum ws_opcode opcode, bool is_final, struct span payload)
{
    struct buf frames = {0};
    struct ws_piece piece = frame_piece(flow, opcode, is_final, payload, &frames);
    record_piece(flow, &piece, payload);
    buf_free(&frames);
}

/* Secrets are masked in every record, and in what an origin that may have one sends. */
static void mask_and_record(struct flow *flow, struct ws_piece piece)
{
    struct masker of_control = {.mask = flow->masker.mask};
    struct buf masked = {0};
    masker_feed(ws_is_control(piece.opcode) ? &of_control : &flow->masker, piece.payload,
                piece.is_final, &masked);
    struct span rest = buf_peek(&masked);
    for (; rest.len > WS_PIECE_MAX; rest = span_skip(rest, WS_PIECE_MAX))
        frame_anew(flow, piece.opcode, false, span_take(rest, WS_PIECE_MAX));
    if (flow->masker.is_for_log)
        record_piece(flow, &piece, rest);
    else
        frame_anew(flow, piece.opcode, piece.is_final, rest);
    buf_free(&masked);
}

static void pass_pending(struct flow *flow, struct leak_stream *stream, enum ws_opcode opcode,
                         bool is_final, size_t size)
{
    struct buf frames = {0};
    struct span payload = span_take(buf_peek(&stream->pending), size);
    mask_and_record(flow, frame_piece(flow, opcode, is_final, payload, &frames));
    buf_consume(&stream->pending, size);
    buf_free(&frames);
}

/* Stars what the client sends. The end of a piece waits for the next piece of its message. */
static void star_and_record(struct flow *flow, struct ws_piece piece)
{
    struct leak_stream of_control = {0};
    struct leak_stream *stream = ws_is_control(piece.opcode) ? &of_control : &flow->leaks;
    bool is_whole = piece.is_final && (stream == &of_control || !flow->is_in_message);
    leak_stream_feed(stream, flow->x, piece.payload, "message");
    if (is_whole && span_equal(buf_peek(&stream->pending), piece.payload)) {
        mask_and_record(flow, piece);
    } else {
        /* What waited is ASCII, so a cut there is between characters. */
        while (buf_len(&stream->pending) > WS_PIECE_MAX) {
            size_t cut = leak_stream_cut(stream, buf_len(&stream->pending) - WS_PIECE_MAX);
            pass_pending(flow, stream, piece.opcode, false, MIN(cut, WS_PIECE_MAX));
        }
        pass_pending(flow, stream, piece.opcode, piece.is_final,
                     piece.is_final ? buf_len(&stream->pending) : leak_stream_settled(stream));
    }
    if (piece.is_final)
        leak_stream_free(stream);
}

/* A message that began with the client's own framing must end with it. */
static bool must_star(const struct flow *flow)
{
    return is_upward(flow) &&
           (flow->is_in_message || (held_longest() > 0 && !flow->recorded_is_partial));
}

/* For the next piece in each direction, since the two share one reservation. */
static bool reserve_records(struct exchange *x)
{
    const struct websocket_relay *relay = x->websocket_relay;
    size_t size = MIN(buf_len(&relay->up.reframer.input), WS_PIECE_MAX) +
                  MIN(buf_len(&relay->down.reframer.input), WS_PIECE_MAX);
    return budget_reserve(x, BUDGET_AUDIT, (int64_t)size) != BUDGET_WAIT;
}

/* False if it stopped for want of input, and not of room. */
static bool record_pieces(struct flow *flow)
{
    struct exchange *x = flow->x;
    while (!x->ending.is_set && admit_call(flow) && buf_len(&flow->recorded) < WAITING_MAX &&
           !exchange_log_is_congested(x->exchange_log) && reserve_records(x)) {
        struct ws_piece piece;
        enum ws_yield yield = ws_reframer_next(&flow->reframer, &piece);
        if (yield == WS_NEEDS_MORE)
            return false;
        if (yield == WS_PIECE && must_star(flow))
            star_and_record(flow, piece);
        else if (yield == WS_PIECE && !mask_is_empty(&x->mask))
            mask_and_record(flow, piece);
        else if (yield == WS_PIECE)
            record_piece(flow, &piece, piece.payload);
        else if (is_upward(flow))
            exchange_refuse(x, REASON_MALFORMED_REQUEST, flow->reframer.problem);
        else
            exchange_end(x, OUTCOME_FAILED, REASON_UPSTREAM_INVALID, flow->reframer.problem);
    }
    return true;
}

static void send_written(struct flow *flow)
{
    struct exchange *x = flow->x;
    int64_t written = exchange_log_notes_written(x->exchange_log);
    if (flow->awaited_size == 0 || written >= flow->last_note) {
        flow->awaited_note = flow->last_note;
        flow->awaited_size = buf_len(&flow->recorded) - flow->unpaid_size;
        flow->awaited_is_partial = flow->recorded_is_partial;
    }
    size_t size = flow->awaited_size;
    if (size == 0 || written < flow->awaited_note || channel_backlog(flow->to) >= BACKLOG_MAX)
        return;
    enum budget_kind budget = is_upward(flow) ? BUDGET_UPLOAD : BUDGET_DOWNLOAD;
    if (budget_reserve(x, budget, (int64_t)size) == BUDGET_WAIT)
        return;
    size = MIN(size, (size_t)MAX(budget_remaining(x, budget), 1));
    if (!(is_upward(flow) ? spend_upload(x, (int64_t)size) : spend_download(x, (int64_t)size, 0)))
        return;
    struct span frames = span_take(buf_peek(&flow->recorded), size);
    if (is_upward(flow))
        outbound_send_frames(x, frames, flow->awaited_note);
    else
        channel_send_body(x->client, frames);
    buf_consume(&flow->recorded, size);
    flow->awaited_size -= size;
    flow->sent_is_partial = flow->awaited_size > 0 || flow->awaited_is_partial;
    exchange_wake(x);
}

static void advance(struct flow *flow)
{
    struct exchange *x = flow->x;
    bool has_more = record_pieces(flow);
    if (x->ending.is_set)
        return;
    send_written(flow);
    channel_pause(flow->from, buf_len(&flow->reframer.input) >= WAITING_MAX);
    if (!flow->has_ended || flow->end_is_sent || has_more || buf_len(&flow->recorded) > 0)
        return;
    if (flow->loss != NULL && !flow->has_closed) {
        exchange_end(x, is_upward(flow) ? OUTCOME_ABORTED : OUTCOME_FAILED, REASON_NONE,
                     flow->loss);
        return;
    }
    if (is_upward(flow))
        outbound_end_frames(x);
    else
        channel_send_end(x->client, &(struct http_fields){0});
    flow->end_is_sent = true;
    note_activity(x);
}

/* Once a peer is gone, what flows toward it is not waited for. */
static bool is_last_to_end(const struct flow *flow, const struct flow *other)
{
    return flow->end_is_sent && (other->end_is_sent || flow->loss != NULL);
}

bool websocket_relay_advance(struct exchange *x)
{
    struct websocket_relay *c = x->websocket_relay;
    advance(&c->up);
    advance(&c->down);
    if (x->inspection != NULL)
        inspection_note_queue(x->inspection,
                              buf_len(&c->up.recorded) + channel_backlog(x->outbound.channel));
    if (x->driver.timer_has_fired && !has_one_finished(c))
        exchange_end(x, OUTCOME_CUT, REASON_UPSTREAM_TIMEOUT, "silent for timeouts.idle");
    return x->ending.is_set || x->driver.timer_has_fired || is_last_to_end(&c->up, &c->down) ||
           is_last_to_end(&c->down, &c->up);
}

static void send_frame(struct exchange *x, enum ws_opcode opcode, struct span payload)
{
    struct buf frame = {0};
    ws_write_header(&frame, &(struct ws_frame){opcode, true, .size = (int64_t)payload.len});
    buf_append(&frame, payload);
    channel_send_body(x->client, buf_peek(&frame));
    buf_free(&frame);
}

/* After a stop, a client with a backlog is cut, so that it gets no more of what the origin sent. */
static bool may_take_event(const struct flow *down)
{
    return !down->sent_is_partial && !down->has_closed && !down->end_is_sent &&
           !(down->x->client_is_cut && channel_backlog(down->to) > 0);
}

void websocket_relay_send_refusal(struct exchange *x)
{
    const struct reason_info *reason = reason_info(x->ending.reason);
    struct buf event = {0};
    bool is_fault = reason->status >= 500 && x->ending.reason != REASON_MODEL_BUDGET_RESERVED;
    if (is_fault || !may_take_event(&x->websocket_relay->down) || !append_refusal_event(&event, x))
        return;
    send_frame(x, WS_TEXT, buf_peek(&event));
    buf_free(&event);
    send_frame(
        x, WS_CLOSE,
        arena_extend(x->request->arena, SPAN(CLOSE_POLICY_VIOLATION), span_of(reason->name)));
    channel_send_end(x->client, &(struct http_fields){0});
    raw_channel_linger(x->client);
    if (!x->client_is_cut)
        x->ending.outcome = OUTCOME_REFUSED;
    x->client_is_cut = false;
}

static void begin_flow(struct flow *flow, struct exchange *x, struct channel *from,
                       struct channel *to)
{
    static const struct channel_events events = {
        .body = on_bytes,
        .end = on_end,
        .drained = on_drained,
        .failed = on_gone,
    };
    *flow =
        (struct flow){.x = x, .from = from, .to = to, .reframer.is_from_client = from == x->client};
    flow->masker = x->credential.masks_response && !is_upward(flow)
                       ? (struct masker){.mask = &x->mask}
                       : masker_for_log(&x->mask);
    channel_attach(from, &events, flow);
}

void websocket_relay_begin(struct exchange *x)
{
    struct websocket_relay *c = x->websocket_relay = mem_alloc(sizeof *c);
    x->client = raw_channel_new(channel_detach(x->client));
    outbound_begin_frames(x);
    begin_flow(&c->up, x, x->client, x->outbound.channel);
    begin_flow(&c->down, x, x->outbound.channel, x->client);
    note_activity(x);
}

void websocket_relay_free(struct websocket_relay *c)
{
    if (c == NULL)
        return;
    ws_reframer_free(&c->up.reframer);
    ws_reframer_free(&c->down.reframer);
    leak_stream_free(&c->up.leaks);
    masker_free(&c->up.masker);
    masker_free(&c->down.masker);
    buf_free(&c->up.recorded);
    buf_free(&c->down.recorded);
    free(c);
}
