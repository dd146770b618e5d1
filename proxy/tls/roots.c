#include "proxy/tls/roots.h"

#include <sys/stat.h>

#include "proxy/tls/pem.h"
#include "proxy/tls/shelf.h"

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

static bool shelve(void *shelf, struct span der)
{
    return shelf_add(shelf, der);
}

/* The operator's are few, and a damaged one should be told of now. */
static bool check_and_shelve(void *shelf, struct span der)
{
    const unsigned char *at = (const unsigned char *)der.ptr;
    X509 *certificate = d2i_X509(NULL, &at, (long)der.len);
    bool is_sound = certificate != NULL;
    X509_free(certificate);
    return is_sound && shelf_add(shelf, der);
}

bool roots_load(X509_STORE *store, const char *extra_file, const char *setting, struct error *error)
{
    const char *system_file = roots_system_file();
    if (system_file == NULL && extra_file == NULL)
        say("warning: this system has no root certificates, so no origin can be verified; "
            "install ca-certificates or set %s",
            setting);
    struct shelf *shelf = shelf_new(store);
    if (extra_file != NULL && !pem_scan_certificates(extra_file, check_and_shelve, shelf, error))
        return fail(error, "%s: %s", setting, error->text);
    if (system_file != NULL && !pem_scan_certificates(system_file, shelve, shelf, error))
        return fail(error, "the system's roots: %s", error->text);
    return true;
}
