#include "test/unit/pki.h"

#include <fcntl.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <stdlib.h>

#include "test/unit/unit.h"

static EVP_PKEY *make_key(const char *kind)
{
    if (span_starts(span_of(kind), SPAN("RSA-")))
        return EVP_PKEY_Q_keygen(NULL, NULL, "RSA", (size_t)strtol(kind + 4, NULL, 10));
    if (strcmp(kind, "ED25519") == 0)
        return EVP_PKEY_Q_keygen(NULL, NULL, kind);
    return EVP_PKEY_Q_keygen(NULL, NULL, "EC", kind);
}

static const char *either(const char *given, const char *usual)
{
    return given != NULL ? given : usual;
}

static void extend(X509 *certificate, X509 *issuer, int kind, const char *value)
{
    if (value[0] == '\0')
        return;
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, kind, value);
    ck_assert_msg(extension != NULL && X509_add_ext(certificate, extension, -1), "%s", value);
    X509_EXTENSION_free(extension);
}

struct identity pki_make(struct order order, const struct identity *issuer)
{
    struct identity made = {make_key(either(order.key_kind, "P-256")), X509_new()};
    struct identity signer = issuer != NULL ? *issuer : made;
    X509 *x = made.certificate;
    X509_set_version(x, X509_VERSION_3);
    ASN1_INTEGER_set_uint64(X509_get_serialNumber(x), unit_random() | 1);
    X509_time_adj_ex(X509_getm_notBefore(x), order.from_day ? order.from_day : -365, 0, NULL);
    X509_time_adj_ex(X509_getm_notAfter(x), order.until_day ? order.until_day : 365, 0, NULL);
    X509_NAME_add_entry_by_NID(X509_get_subject_name(x), NID_commonName, MBSTRING_ASC,
                               (const unsigned char *)either(order.name, "Test CA"), -1, -1, 0);
    X509_set_issuer_name(x, X509_get_subject_name(signer.certificate));
    X509_set_pubkey(x, made.key);

    X509 *above = signer.certificate;
    extend(x, above, NID_basic_constraints, either(order.constraints, "critical,CA:TRUE"));
    extend(x, above, NID_key_usage, either(order.key_usage, "critical,keyCertSign"));
    extend(x, above, NID_ext_key_usage, either(order.extended_usage, ""));
    extend(x, above, NID_subject_key_identifier, either(order.key_id, "hash"));
    extend(x, above, NID_authority_key_identifier,
           either(order.issuer_key_id, issuer != NULL ? "keyid" : ""));
    extend(x, above, NID_subject_alt_name, either(order.alternative_names, ""));

    const EVP_MD *digest = EVP_get_digestbyname(either(order.digest, "SHA256"));
    ck_assert(X509_sign(x, signer.key, EVP_PKEY_is_a(signer.key, "ED25519") ? NULL : digest) > 0);
    return made;
}

void pki_free(struct identity identity)
{
    EVP_PKEY_free(identity.key);
    X509_free(identity.certificate);
}

static BIO *open_to_append(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    ck_assert_int_ge(fd, 0);
    return BIO_new_fd(fd, BIO_CLOSE);
}

void pki_append_certificate(const char *path, const X509 *certificate)
{
    BIO *file = open_to_append(path);
    ck_assert(PEM_write_bio_X509(file, certificate));
    BIO_free(file);
}

void pki_append_key(const char *path, const EVP_PKEY *key, const char *passphrase)
{
    BIO *file = open_to_append(path);
    ck_assert(PEM_write_bio_PrivateKey(file, key, passphrase != NULL ? EVP_aes_128_cbc() : NULL,
                                       NULL, 0, NULL, (void *)passphrase));
    BIO_free(file);
}

X509 *pki_read_certificate(const char *path)
{
    BIO *file = BIO_new_file(path, "r");
    X509 *certificate = PEM_read_bio_X509(file, NULL, NULL, NULL);
    BIO_free(file);
    ck_assert_msg(certificate != NULL, "%s holds no certificate", path);
    return certificate;
}
