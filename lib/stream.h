/* stream.h: a two-way stream of bytes, whether TCP or TLS carries it.
 *
 * A stream belongs to one loop and has one owner. No call made by the owner calls back into it:
 * events come from the loop. An idle stream holds no buffer. */
#ifndef POSTERN_LIB_STREAM_H
#define POSTERN_LIB_STREAM_H

#include "lib/buf.h"
#include "lib/loop.h"

/* The most that is read at once. */
#define STREAM_READ_SIZE (64 * KIB)

enum stream_end {
    STREAM_OPEN,
    STREAM_FINISHED,  /* the peer said that it had no more */
    STREAM_TRUNCATED, /* TCP finished and TLS had not, so an attacker could have chosen the place */
    STREAM_BROKEN,
};

enum stream_closing {
    STREAM_CLOSE_FLUSH, /* send what is queued, then close */
    /* The same, and discard input until the peer closes too: closing with input unread sends a
     * reset, which can destroy a reply that the peer has not read yet. */
    STREAM_CLOSE_LINGER,
    STREAM_CLOSE_RESET, /* at once; nothing that is queued leaves, even from the kernel */
};

/* Any may be NULL. */
struct stream_events {
    /* The connection is made, or the handshake is done. If it fails, `ended` comes instead. */
    void (*ready)(void *owner);
    /* Returns how many bytes it took. The rest is offered again with the next to arrive, or after
     * a pause, or to the next owner. */
    size_t (*data)(void *owner, struct span bytes);
    /* Comes once, after all data has been offered, and not during a pause. */
    void (*ended)(void *owner, enum stream_end how);
    /* `ended` is on its way, and a pause holds it back. May come more than once. */
    void (*hung_up)(void *owner);
    /* All that was written has gone to the kernel. */
    void (*drained)(void *owner);
    /* The peer takes no more, and writes are discarded. There may still be data to read. */
    void (*unwritable)(void *owner);
};

struct stream;

/* Makes `owner` the one that hears events, and ends any pause. */
void stream_attach(struct stream *stream, const struct stream_events *events, void *owner);
/* A paused stream holds at most one read, and so still notices a peer that goes away. */
void stream_pause(struct stream *stream, bool paused);
/* Whether bytes have arrived that the owner has not taken. */
bool stream_has_unread(const struct stream *stream);

/* Takes all of `bytes`; the owner bounds the queue by watching stream_backlog(). Small writes of
 * one loop turn leave together. */
void stream_write(struct stream *stream, struct span bytes);
size_t stream_backlog(const struct stream *stream);
/* Tells the peer, after what is queued, that there is no more. Reading goes on. */
void stream_shutdown(struct stream *stream);

/* Why it broke, as a constant phrase. */
const char *stream_problem(const struct stream *stream);
struct loop *stream_loop(const struct stream *stream);

/* Gives up the stream, which frees itself. No event follows. */
void stream_close(struct stream *stream, enum stream_closing how);

#endif
