/* stream_impl.h: what a kind of stream provides, and what it gets from stream.c. */
#ifndef POSTERN_LIB_STREAM_IMPL_H
#define POSTERN_LIB_STREAM_IMPL_H

#include "lib/stream.h"

struct stream_ops {
    void (*write)(struct stream *stream, struct span bytes);
    size_t (*backlog)(const struct stream *stream);
    void (*shutdown)(struct stream *stream);
    /* At the end of a turn in which stream_wake() was called: send what is queued, and start or
     * stop reading as stream_wants_input() says. */
    void (*settle)(struct stream *stream);
    /* During stream_close(), perhaps under one of the stream's own events: must not free. */
    void (*close)(struct stream *stream, enum stream_closing how);
    /* In place of `settle` once closed. Calls stream_free() when there is no more to do. */
    void (*finish)(struct stream *stream);
};

/* The first member of each kind. */
struct stream {
    const struct stream_ops *ops;
    struct loop *loop;
    const struct stream_events *events;
    void *owner;
    struct task wake;
    struct buf unread;
    const char *problem;
    enum stream_end end;
    bool paused, unwritable, closed;
    struct {
        bool data, ended, drained, unwritable;
    } owed; /* events that the owner has yet to hear */
};

void stream_init(struct stream *stream, const struct stream_ops *ops, struct loop *loop);
void stream_free(struct stream *stream);
void stream_wake(struct stream *stream);
bool stream_wants_input(const struct stream *stream);

/* These two call the owner, who may close the stream. */
void stream_report_ready(struct stream *stream);
void stream_report_data(struct stream *stream, struct span bytes);
/* The owner hears these at the end of the turn. A broken stream is unwritable too. */
void stream_report_end(struct stream *stream, enum stream_end how, const char *problem);
void stream_report_drained(struct stream *stream);
void stream_report_unwritable(struct stream *stream);

#endif
