/* credential.h: the secrets that an exchange has to do with: the one that it is given, and all that
 * must not show in its response or its records. */
#ifndef POSTERN_GATE_CREDENTIAL_H
#define POSTERN_GATE_CREDENTIAL_H

#include "proxy/gate/exchange.h"

/* Sets `mask` up, at first and whenever `latest_permissions` change. */
void gather_secrets(struct exchange *x);
/* `url` with those secrets masked, for a record or a message. */
struct url mask_url(const struct exchange *x, struct url url);
/* Whether the origin is one of the secret's `hosts` or, if it has none, is given it by the rule. */
bool secret_belongs_at_origin(const struct exchange *x, const struct secret *secret);
/* Sets `credential`, drops foreign ones from `rewrite.edit`, and returns the query without them. */
struct span prepare_credential(struct exchange *x);
/* False, and the exchange is refused, if it needs one that is neither here nor on its way. */
bool request_credential(struct exchange *x);
/* Puts its latest value into `rewrite.head`, in place of any earlier one. False if that is still on
 * its way, or if the exchange is now refused, as it is once the rule or the secret has been
 * withdrawn.
 */
bool add_credential(struct exchange *x);
/* Whether it has been given a credential that it would now be refused. */
bool credential_is_withdrawn(const struct exchange *x);
/* Hears the status of the origin's answer, by which a token may be due for renewal. */
void renew_credential_if_rejected(struct exchange *x, int status);
/* Without those that carry a credential of the sandbox's own. */
struct http_fields drop_foreign_trailers(const struct exchange *x, struct http_fields trailers);
/* If the origin may know a secret, asks it for a wider range than the client did, so that one
 * across an edge can be masked. Sets `rewrite.range`, and changes `rewrite.edit` to match. */
void prepare_masking(struct exchange *x);
/* A filter that masks secrets in the response, or NULL if the origin can know none. */
struct response_filter *secret_filter_new(struct exchange *x);

#endif
