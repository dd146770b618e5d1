/* unix_message.h: small messages on a Unix socket, each of which may carry a descriptor. */
#ifndef POSTERN_LIB_UNIX_MESSAGE_H
#define POSTERN_LIB_UNIX_MESSAGE_H

#include "lib/base.h"

/* `carried` is a descriptor to send a copy of, or -1. False if the other side has gone. */
bool unix_message_send(int link, const void *message, size_t size, int carried);
/* False unless all `size` bytes came. `carried` may be NULL, and is set to -1 if none came. */
MUST_USE bool unix_message_receive(int link, void *message, size_t size, int *carried);

#endif
