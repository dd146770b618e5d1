#include "test/fuzz/wire.h"

#include "lib/stream_impl.h"

struct memory_stream {
    struct stream stream;
    struct wire *wire;
};

static struct loop *loop;
static struct timer nudge; /* keeps a turn from waiting */

static struct wire *wire_of(const struct stream *stream)
{
    return CONTAINER_OF(stream, struct memory_stream, stream)->wire;
}

static void on_write(struct stream *stream, struct span bytes)
{
    struct wire *wire = wire_of(stream);
    buf_append(wire->sent, bytes);
    wire->backlog += wire->is_stalled ? bytes.len : 0;
}

static size_t backlog_of(const struct stream *stream)
{
    return wire_of(stream)->backlog;
}

static void do_nothing(struct stream *stream)
{
    (void)stream;
}

static void on_close(struct stream *stream, enum stream_closing how)
{
    (void)how;
    wire_of(stream)->stream = NULL;
}

static void on_nudge(struct timer *timer)
{
    (void)timer;
}

struct wire *wire_new(void)
{
    static const struct stream_ops ops = {
        .write = on_write,
        .backlog = backlog_of,
        .shutdown = do_nothing,
        .settle = do_nothing,
        .close = on_close,
        .finish = stream_free,
    };
    if (loop == NULL) {
        loop = mem_must(loop_new(&(struct error){0}));
        timer_init(&nudge, loop, on_nudge);
    }
    struct memory_stream *memory = mem_alloc(sizeof *memory);
    stream_init(&memory->stream, &ops, loop);
    memory->wire = arena_alloc(rig_arena(), 1, sizeof *memory->wire);
    *memory->wire = (struct wire){.stream = &memory->stream, .sent = rig_buf()};
    return memory->wire;
}

void wire_settle(void)
{
    timer_start_next_turn(&nudge);
    loop_turn(loop);
}

void wire_deliver(struct wire *wire, struct span bytes)
{
    if (wire->stream != NULL)
        stream_report_data(wire->stream, bytes);
    wire_settle();
}

void wire_stall(struct wire *wire, bool is_stalled)
{
    wire->is_stalled = is_stalled;
    if (is_stalled || wire->backlog == 0 || wire->stream == NULL)
        return;
    wire->backlog = 0;
    stream_report_drained(wire->stream);
    wire_settle();
}

void wire_hang_up(struct wire *wire, enum stream_end how)
{
    if (wire->stream != NULL)
        stream_report_end(wire->stream, how, NULL);
    wire_settle();
}
