#include <fcntl.h>
#include <jansson.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <unistd.h>

#include "proxy/cli/commands.h"

/* Were one of them closed, the next file opened would take its place, and messages would be
 * written into the audit log. Read-only, so that output with nowhere to go still fails. */
static bool fill_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) != fd)
            return false;
    return true;
}

static void *openssl_resize(void *block, size_t size, const char *file, int line)
{
    (void)file, (void)line;
    return mem_resize(block, 1, size);
}

static void *openssl_alloc(size_t size, const char *file, int line)
{
    (void)file, (void)line;
    return mem_alloc(size);
}

int main(int argc, char **argv)
{
    /* Short of memory, these would fail in ways that pass for bad input, or leave things out. */
    CRYPTO_set_mem_functions(openssl_alloc, openssl_resize, NULL);
    json_set_alloc_funcs(mem_alloc, free);
    if (argc < 1 || !fill_standard_descriptors())
        return STATUS_FAILED;
    return (int)cli_run(&postern_command, (size_t)argc - 1, argv + 1);
}
