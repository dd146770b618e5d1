#include "proxy/tls/pem.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include "lib/file.h"

#define BYTE_ORDER_MARK SPAN("\xef\xbb\xbf")

const char *openssl_reason(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return reason != NULL ? reason : "unknown error";
}

/* The file's lines, each without what editors and pasting put around it. */
static BIO *read_tidied(const char *path, struct error *error)
{
    struct buf text = {0};
    BIO *tidied =
        file_read(path, PEM_FILE_MAX, &text, error) ? mem_must(BIO_new(BIO_s_mem())) : NULL;
    for (struct span rest = buf_peek(&text); tidied != NULL && rest.len > 0;) {
        struct span line = span_cut(&rest, '\n');
        if (span_starts(line, BYTE_ORDER_MARK))
            line = span_skip(line, BYTE_ORDER_MARK.len);
        line = span_trim(line);
        if (BIO_write(tidied, line.ptr, (int)line.len) < 0 || BIO_write(tidied, "\n", 1) < 0)
            fatal("out of memory");
    }
    buf_free(&text);
    return tidied;
}

static struct span contents(BIO *memory)
{
    char *data = NULL;
    long len = BIO_get_mem_data(memory, &data);
    return (struct span){data, (size_t)len};
}

/* OpenSSL would otherwise ask at the terminal. */
// NOLINTNEXTLINE(readability-non-const-parameter): the signature is OpenSSL's
static int give_no_passphrase(char *passphrase, int size, int writing, void *context)
{
    (void)passphrase, (void)size, (void)writing, (void)context;
    return -1;
}

void pem_free_certificates(cert_list *certificates)
{
    sk_X509_pop_free(certificates, X509_free);
}

static bool parse_certificates(BIO *text, const char *path, cert_list *found, struct error *error)
{
    ERR_clear_error();
    for (X509 *next; (next = PEM_read_bio_X509(text, NULL, give_no_passphrase, NULL)) != NULL;)
        if (sk_X509_push(found, next) == 0)
            fatal("out of memory");
    bool reached_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    const char *reason = openssl_reason();
    if (!reached_end)
        return fail(error, "certificate %d in %s is damaged (%s)", sk_X509_num(found) + 1, path,
                    reason);
    if (sk_X509_num(found) == 0)
        return fail(error,
                    "%s holds no certificate in PEM form (BEGIN CERTIFICATE); if it is DER, "
                    "convert it with `openssl x509 -inform der`",
                    path);
    return true;
}

cert_list *pem_read_certificates(const char *path, struct error *error)
{
    BIO *text = read_tidied(path, error);
    if (text == NULL)
        return NULL;
    cert_list *found = mem_must(sk_X509_new_null());
    if (!parse_certificates(text, path, found, error)) {
        pem_free_certificates(found);
        found = NULL;
    }
    BIO_free(text);
    return found;
}

EVP_PKEY *pem_read_key(const char *path, struct error *error)
{
    BIO *text = read_tidied(path, error);
    if (text == NULL)
        return NULL;
    bool has_key = span_contains(contents(text), SPAN("PRIVATE KEY-----"));
    bool is_encrypted = span_contains(contents(text), SPAN("ENCRYPTED"));
    EVP_PKEY *key = PEM_read_bio_PrivateKey(text, NULL, give_no_passphrase, NULL);
    BIO_free(text);
    ERR_clear_error();
    if (key != NULL)
        return key;
    if (!has_key)
        fail(error, "%s holds no private key in PEM form (BEGIN PRIVATE KEY)", path);
    else if (is_encrypted)
        fail(error,
             "the key in %s is encrypted, and postern asks for no passphrase; give it a copy "
             "decrypted with `openssl pkey`",
             path);
    else
        fail(error, "the key in %s is damaged", path);
    return NULL;
}

void pem_append_certificate(struct buf *out, const X509 *certificate)
{
    BIO *text = mem_must(BIO_new(BIO_s_mem()));
    if (PEM_write_bio_X509(text, certificate) != 1)
        fatal("cannot encode a certificate: %s", openssl_reason());
    buf_append(out, contents(text));
    BIO_free(text);
}

void pem_append_key(struct buf *out, const EVP_PKEY *key)
{
    BIO *text = mem_must(BIO_new(BIO_s_mem()));
    if (PEM_write_bio_PrivateKey(text, key, NULL, NULL, 0, NULL, NULL) != 1)
        fatal("cannot encode a key: %s", openssl_reason());
    buf_append(out, contents(text));
    BIO_free(text);
}
