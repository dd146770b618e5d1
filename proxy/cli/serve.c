#include "proxy/cli/commands.h"
#include "proxy/server/server.h"

static enum status run(const struct call *call)
{
    struct config *config = cli_load_config(call, WITH_TOKENS);
    if (config == NULL)
        return STATUS_USAGE;
    cli_say_warnings(config);
    struct config_source source = cli_config_source(call, WITH_TOKENS);
    struct error error;
    enum server_result result = server_run(config, &(struct server_options){.source = &source}, &error);
    config_free(config);
    if (result == SERVER_STOPPED)
        return STATUS_DONE;
    return cli_fail(result == SERVER_NOT_STARTED ? STATUS_USAGE : STATUS_FAILED, &error);
}

const struct command serve_command = {
    .name = "serve",
    .summary = "Run the proxy",
    .details = "Says `postern: ready` on stderr once it listens. SIGTERM or SIGINT lets live\n"
               "exchanges finish, then ends it. SIGHUP reloads. --allow makes a session named\n"
               "default.\n"
               "\n"
               "  postern serve --allow pypi.org --allow '*.pythonhosted.org'\n",
    .flags = FLAGS(&config_flag, &allow_flag, &listen_flag, &state_dir_flag),
    .run = run,
};
