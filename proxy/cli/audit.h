/* audit.h: the commands under `postern audit`, and what they share. */
#ifndef POSTERN_CLI_AUDIT_H
#define POSTERN_CLI_AUDIT_H

#include "proxy/audit/reader.h"
#include "proxy/cli/commands.h"

extern const struct command audit_verify_command;
extern const struct command audit_body_command;

/* Runs `run` on the logs that the call's flags lead to, or says why there is none. They are the
 * directories of the server's log, and then of each run's, oldest first. */
enum status cli_with_logs(const struct call *call,
                          enum status (*run)(const struct call *call, struct names logs));

#endif
