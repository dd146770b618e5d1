/* pki.h: certificates made to order, good and bad, by other code than the code under test. */
#ifndef POSTERN_TEST_UNIT_PKI_H
#define POSTERN_TEST_UNIT_PKI_H

#include <openssl/x509.h>

struct identity {
    EVP_PKEY *key;
    X509 *certificate;
};

/* What is left zeroed gives a sound P-256 CA, valid from a year ago for two years. Extensions are
 * in the syntax of x509v3_config(5), and "" leaves one out. */
struct order {
    const char *name;
    const char *key_kind; /* a curve such as "P-384", "ED25519", or "RSA-" and the bits */
    const char *digest;
    int from_day, until_day; /* counted from today */
    const char *constraints, *key_usage, *extended_usage, *key_id, *issuer_key_id;
    const char *alternative_names;
};

/* `issuer` is NULL for a self-signed one. */
struct identity pki_make(struct order order, const struct identity *issuer);
void pki_free(struct identity identity);

/* Each adds PEM to the end of the file. `passphrase` may be NULL. */
void pki_append_certificate(const char *path, const X509 *certificate);
void pki_append_key(const char *path, const EVP_PKEY *key, const char *passphrase);

/* The first certificate in the file. */
X509 *pki_read_certificate(const char *path);

#endif
