/* listener.h: accepts connections on one address. */
#ifndef POSTERN_INGRESS_LISTENER_H
#define POSTERN_INGRESS_LISTENER_H

#include "lib/ip.h"
#include "lib/loop.h"
#include "proxy/config/config.h"

/* Takes `fd`, which is non-blocking. */
typedef void listener_accepted(void *context, enum door door, int fd, struct endpoint peer);

struct listener;

/* Binds at once; connections queue in the kernel until listener_start(). */
struct listener *listener_open(enum door door, struct endpoint address, struct error *error);
/* With the port that the kernel chose, if 0 was asked for. */
struct endpoint listener_address(const struct listener *listener);
/* From here on it belongs to the loop's thread. */
void listener_start(struct listener *listener, struct loop *loop, listener_accepted *accepted,
                    void *context);
void listener_close(struct listener *listener);

#endif
