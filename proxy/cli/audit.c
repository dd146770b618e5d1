#include "proxy/cli/audit.h"

#include "lib/file.h"

static void add_if_there(struct names *logs, const char *state_dir, struct arena *arena)
{
    const char *log_dir = arena_printf(arena, "%s/" AUDIT_DIRECTORY, state_dir);
    if (file_is_missing(log_dir))
        return;
    logs->items = arena_grow(arena, (void *)logs->items, logs->count, sizeof *logs->items);
    logs->items[logs->count++] = log_dir;
}

static bool find_logs(const char *state_dir, struct arena *arena, struct names *logs,
                      struct error *error)
{
    const char *runs_dir = arena_printf(arena, "%s/" RUNS_DIRECTORY, state_dir);
    struct names runs;
    if (!names_list(runs_dir, "", arena, &runs, error))
        return false;
    add_if_there(logs, state_dir, arena);
    for (size_t i = 0; i < runs.count; i++)
        add_if_there(logs, arena_printf(arena, "%s/%s", runs_dir, runs.items[i]), arena);
    return logs->count > 0 ||
           fail(
               error,
               "there is no audit log in %s; name the state directory with --state-dir or --config",
               state_dir);
}

enum status cli_with_logs(const struct call *call,
                          enum status (*run)(const struct call *call, struct names logs))
{
    struct config *config = cli_load_config(call, WITHOUT_TOKENS);
    if (config == NULL)
        return STATUS_USAGE;
    struct names logs = {0};
    struct error error;
    enum status status = find_logs(config->state_dir, config->arena, &logs, &error)
                             ? run(call, logs)
                             : cli_fail(STATUS_FAILED, &error);
    config_free(config);
    return status;
}

const struct command audit_command = {
    .name = "audit",
    .summary = "Check and read the audit log",
    .subcommands = SUBCOMMANDS(&audit_verify_command, &audit_body_command),
};
