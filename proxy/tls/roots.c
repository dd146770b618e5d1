#include "proxy/tls/roots.h"

#include <sys/stat.h>

#include "proxy/tls/pem.h"

const char *roots_system_file(void)
{
    const char *const places[] = {
        "/etc/ssl/certs/ca-certificates.crt", /* Debian, Alpine, Arch */
        "/etc/pki/tls/certs/ca-bundle.crt",   /* Fedora, RHEL */
        "/etc/ssl/ca-bundle.pem",             /* SUSE */
        X509_get_default_cert_file(),
    };
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        struct stat status;
        if (stat(places[i], &status) == 0 && status.st_size > 0)
            return places[i];
    }
    return NULL;
}

static bool add_file(X509_STORE *store, const char *path, const char *role, struct error *error)
{
    cert_list *roots = pem_read_certificates(path, error);
    if (roots == NULL)
        return fail(error, "%s: %s", role, error->text);
    for (int i = 0; i < sk_X509_num(roots); i++)
        if (X509_STORE_add_cert(store, sk_X509_value(roots, i)) != 1)
            fatal("out of memory");
    pem_free_certificates(roots);
    return true;
}

bool roots_load(X509_STORE *store, const char *extra_file, struct error *error)
{
    const char *system_file = roots_system_file();
    if (system_file == NULL && extra_file == NULL)
        say("warning: this system has no root certificates, so no origin can be verified; "
            "install ca-certificates or set upstream.ca_file");
    return (extra_file == NULL || add_file(store, extra_file, "upstream.ca_file", error)) &&
           (system_file == NULL || add_file(store, system_file, "the system's roots", error));
}
