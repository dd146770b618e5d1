/* helper_secrets.h: the helper fetches a secret for the proxy. The proxy names it by a hash of its
 * definition, so it can ask only for one that a configuration which the helper loaded has, and only
 * with a scope that is within that one's. */
#ifndef POSTERN_SERVER_HELPER_SECRETS_H
#define POSTERN_SERVER_HELPER_SECRETS_H

#include "proxy/broker/fetch_request.h"
#include "proxy/session/permissions.h"

/* A fetch or a revocation may be left from an earlier one than that in force. */
#define CONFIGS_KNOWN 4

struct known_configs {
    /* The latest that were in force and had secrets to fetch, newest first. */
    const struct config *items[CONFIGS_KNOWN];
    /* The last one loaded, until the proxy says that it is in force. Its secrets may be asked for
     * just before that, but it may also have been refused, so it counts last. */
    const struct config *offered;
};

/* Holds `config` if it is of any use. */
void known_configs_add(struct known_configs *known, const struct config *config);

struct token_hash helper_secret_name(const struct secret *secret);
/* In the proxy: the rest of the request, which follows on the socket for the answer. */
void helper_secret_write_details(struct buf *out, const struct fetch_request *request);
/* In the helper: reads those from `fd`, and writes the value, or why there is none. It reads no
 * input by way of the directory `untrusted`. `state_dir` is for the request. */
void helper_secret_run(const struct known_configs *known, const struct token_hash *name,
                       const char *untrusted, const char *state_dir, int fd);
/* In the proxy: reads that. `request` is NULL for an answer that is no secret. */
MUST_USE bool helper_secret_read(int fd, const struct fetch_request *request, struct buf *out,
                                 struct error *error);
/* Writes what helper_secret_read() reads: `value`, or if that is NULL the error. */
void helper_secret_answer(int fd, const struct buf *value, const struct error *error);

#endif
