/* server.h: the running proxy, from start-up to shutdown. */
#ifndef POSTERN_SERVER_SERVER_H
#define POSTERN_SERVER_SERVER_H

#include "proxy/config/config.h"

enum server_result {
    SERVER_STOPPED,     /* by a signal, with everything recorded */
    SERVER_FAILED,      /* it ran, and the log could not be finished */
    SERVER_NOT_STARTED, /* and nothing was left half-done */
};

/* Serves until SIGTERM or SIGINT. Sets `error` unless the result is SERVER_STOPPED. */
enum server_result server_run(const struct config *config, struct error *error);

#endif
