#include <fcntl.h>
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

int main(int argc, char **argv)
{
    if (argc < 1 || !fill_standard_descriptors())
        return STATUS_FAILED;
    return (int)cli_run(&postern_command, (size_t)argc - 1, argv + 1);
}
