/* What all kinds of stream share: the order of events, pauses, and input that waits. */
#include "lib/stream_impl.h"

#include <stdlib.h>

static const struct stream_events no_events;

static size_t offer(struct stream *s, struct span bytes)
{
    return s->events->data != NULL ? s->events->data(s->owner, bytes) : 0;
}

static void offer_unread(struct stream *s)
{
    s->owed.data = false;
    if (buf_len(&s->unread) > 0)
        buf_consume(&s->unread, offer(s, buf_peek(&s->unread)));
}

static void tell_owner(struct stream *s)
{
    if (s->owed.data && !s->paused)
        offer_unread(s);
    if (s->owed.drained) {
        s->owed.drained = false;
        if (s->events->drained != NULL && stream_backlog(s) == 0)
            s->events->drained(s->owner);
    }
    if (s->owed.ended && !s->paused && !s->owed.data && s->events->ended != NULL) {
        s->owed.ended = false;
        s->events->ended(s->owner, s->end);
    }
    if (s->owed.ended && s->paused && s->events->hung_up != NULL)
        s->events->hung_up(s->owner);
    if (s->owed.unwritable && s->events->unwritable != NULL) {
        s->owed.unwritable = false;
        s->events->unwritable(s->owner);
    }
}

static void on_wake(struct task *task)
{
    struct stream *s = CONTAINER_OF(task, struct stream, wake);
    if (s->closed) {
        s->ops->finish(s);
        return;
    }
    tell_owner(s);
    if (!s->closed)
        s->ops->settle(s);
}

void stream_init(struct stream *s, const struct stream_ops *ops, struct loop *loop)
{
    *s = (struct stream){
        .ops = ops,
        .loop = loop,
        .events = &no_events,
        .wake.run = on_wake,
        .problem = "the connection was closed",
    };
}

void stream_free(struct stream *s)
{
    task_cancel(&s->wake);
    buf_free(&s->unread);
    free(s);
}

void stream_wake(struct stream *s)
{
    loop_defer(s->loop, &s->wake);
}

bool stream_wants_input(const struct stream *s)
{
    return s->end == STREAM_OPEN && !(s->paused && stream_has_unread(s));
}

void stream_report_ready(struct stream *s)
{
    if (s->events->ready != NULL)
        s->events->ready(s->owner);
}

void stream_report_data(struct stream *s, struct span bytes)
{
    if (!s->paused && !stream_has_unread(s)) {
        s->owed.data = false;
        buf_append(&s->unread, span_skip(bytes, offer(s, bytes)));
    } else {
        buf_append(&s->unread, bytes);
        if (!s->paused)
            offer_unread(s);
    }
    if (stream_has_unread(s))
        stream_wake(s);
}

void stream_report_end(struct stream *s, enum stream_end how, const char *problem)
{
    if (s->end == STREAM_OPEN) {
        s->end = how;
        s->owed.ended = true;
        s->problem = problem != NULL ? problem : s->problem;
    }
    if (how == STREAM_BROKEN)
        stream_report_unwritable(s);
    stream_wake(s);
}

void stream_report_drained(struct stream *s)
{
    s->owed.drained = true;
    stream_wake(s);
}

void stream_report_unwritable(struct stream *s)
{
    if (s->unwritable)
        return;
    s->unwritable = s->owed.unwritable = true;
    stream_report_drained(s);
}

void stream_attach(struct stream *s, const struct stream_events *events, void *owner)
{
    s->events = events;
    s->owner = owner;
    s->paused = false;
    s->owed.data = true;
    s->owed.ended = s->end != STREAM_OPEN;
    s->owed.unwritable = s->unwritable;
    stream_wake(s);
}

void stream_pause(struct stream *s, bool paused)
{
    if (s->paused == paused)
        return;
    s->paused = paused;
    s->owed.data = !paused && stream_has_unread(s);
    if (s->owed.data || s->owed.ended)
        stream_wake(s);
}

bool stream_has_unread(const struct stream *s)
{
    return buf_len(&s->unread) > 0;
}

void stream_write(struct stream *s, struct span bytes)
{
    if (s->unwritable || bytes.len == 0)
        return;
    s->ops->write(s, bytes);
    stream_wake(s);
}

size_t stream_backlog(const struct stream *s)
{
    return s->unwritable ? 0 : s->ops->backlog(s);
}

void stream_shutdown(struct stream *s)
{
    s->ops->shutdown(s);
    stream_wake(s);
}

const char *stream_problem(const struct stream *s)
{
    return s->problem;
}

struct loop *stream_loop(const struct stream *s)
{
    return s->loop;
}

void stream_close(struct stream *s, enum stream_closing how)
{
    s->events = &no_events;
    s->closed = true;
    s->ops->close(s, how);
    stream_wake(s);
}
