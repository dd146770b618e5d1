/* tcp.h: streams on TCP sockets. */
#ifndef POSTERN_LIB_TCP_H
#define POSTERN_LIB_TCP_H

#include "lib/ip.h"
#include "lib/stream.h"

/* A closed stream is given this long to flush and linger, and this long between signs of life. */
#define TCP_CLOSE_TIME (30 * SECOND)
#define TCP_CLOSE_SILENCE (5 * SECOND)

/* Returns a non-blocking listening socket, or -1 with errno set. */
int tcp_listen(struct endpoint address);
struct endpoint tcp_local_address(int fd);

/* Takes `fd`, which is connected and non-blocking. */
struct stream *tcp_stream_new(struct loop *loop, int fd);
/* The stream reports `ready`, or else `ended`. */
struct stream *tcp_stream_connect(struct loop *loop, struct endpoint address);

/* The rest take only a stream made here. */

struct endpoint tcp_stream_local_address(const struct stream *stream);
/* Of an accepted connection: where the client meant it to go, before any firewall redirected it. */
struct endpoint tcp_stream_dialled_address(const struct stream *stream);
/* Runs `task` as the stream is freed, which may be well after its owner closed it. */
void tcp_stream_when_freed(struct stream *stream, struct task *task);
/* Breaks the stream from outside, whoever owns it now, so that it is soon closed and freed. */
void tcp_stream_interrupt(struct stream *stream);

#endif
