/* ca.h: the certificate authority that sandboxes trust. */
#ifndef POSTERN_TLS_CA_H
#define POSTERN_TLS_CA_H

#include "lib/clock.h"
#include "lib/error.h"

struct ca_options {
    const char *cert, *key; /* the operator's own CA or intermediate; both NULL for our own */
    usec backdate;          /* how long before its making a certificate is valid */
    usec leaf_lifetime;     /* how long after its making a leaf is valid */
};

struct ca;

/* Loads the operator's CA, or the one in STATE/ca/, which it makes if there is none. Either way
 * STATE/ca/ca.pem then holds what a sandbox must trust. */
struct ca *ca_open(const char *state_dir, const struct ca_options *options, struct error *error);
void ca_free(struct ca *ca);

#endif
