#include "proxy/cli/audit.h"

#include <stdlib.h>

#include "lib/file.h"

enum status cli_with_log(const struct call *call,
                         enum status (*run)(const struct call *call, const char *log_dir))
{
    struct config *config = cli_load_config(call, WITHOUT_TOKENS);
    if (config == NULL)
        return STATUS_USAGE;
    char *log_dir = file_join(config->state_dir, AUDIT_DIRECTORY);
    enum status status = STATUS_FAILED;
    if (file_is_missing(log_dir))
        say("there is no audit log in %s; name the state directory with --state-dir or --config",
            config->state_dir);
    else
        status = run(call, log_dir);
    free(log_dir);
    config_free(config);
    return status;
}

const struct command audit_command = {
    .name = "audit",
    .summary = "Check and read the audit log",
    .subcommands = SUBCOMMANDS(&audit_verify_command, &audit_body_command),
};
