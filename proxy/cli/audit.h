/* audit.h: the commands under `postern audit`, and what they share. */
#ifndef POSTERN_CLI_AUDIT_H
#define POSTERN_CLI_AUDIT_H

#include "proxy/cli/commands.h"

extern const struct command audit_verify_command;
extern const struct command audit_body_command;

/* Runs `run` on the log that the call's flags lead to, or says why there is none. */
enum status cli_with_log(const struct call *call,
                         enum status (*run)(const struct call *call, const char *log_dir));

#endif
