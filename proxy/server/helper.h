/* helper.h: a process that stays outside the confinement, for the few requests that must.
 *
 * It takes the proxy for hostile. A request names no path and no command: what is read or run
 * follows from the command line and from the configuration as the helper itself reads it. */
#ifndef POSTERN_SERVER_HELPER_H
#define POSTERN_SERVER_HELPER_H

#include "proxy/broker/fetch_request.h"
#include "proxy/broker/fetched.h"
#include "proxy/config/load.h"

/* The longest that a request may take. */
#define HELPER_REQUEST_SECONDS 10

struct helper;

/* Forks, so call it before any thread is started. It borrows `source`, of which `config`
 * was loaded; that may be NULL. The helper reads nothing but rotated refresh tokens by
 * way of `state_dir`, which the proxy can write. It ends when the proxy does, however that ends. */
struct helper *helper_start(const struct config_source *source, const struct config *config,
                            const char *state_dir, struct error *error);
void helper_stop(struct helper *helper);

/* Like config_load(). It waits for the helper, and is for one thread at a time. */
struct config *helper_load_config(struct helper *helper, struct error *error);
/* Says, before the next load, that the last one is now in force. It does not wait. */
void helper_confirm_config(struct helper *helper);
/* Like source_fetch(). Many threads may call it at once. `out` is NULL for a revocation. */
MUST_USE bool helper_fetch_secret(struct helper *helper, const struct fetch_request *request,
                                  struct fetched *out, struct error *error);
/* Like nameservers_read(), from any thread. */
MUST_USE bool helper_read_nameservers(struct helper *helper, struct buf *list, struct error *error);

#endif
