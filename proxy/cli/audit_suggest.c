#include "proxy/cli/audit.h"
#include "proxy/forensics/suggest.h"

static enum status suggest(struct inquiry *inquiry)
{
    struct error error;
    if (!suggest_policy(&inquiry->query, &inquiry->out, &error))
        return cli_fail(STATUS_FAILED, &error);
    inquiry_print(inquiry);
    return STATUS_DONE;
}

static enum status run(const struct call *call)
{
    return cli_inquire(call, suggest);
}

const struct command audit_suggest_command = {
    .name = "suggest",
    .summary = "Write a policy that allows what passed, and nothing that was refused",
    .details = "Run an agent with `enforce: false`, read what this makes of it, and lock it.\n"
               "\n"
               "  postern audit suggest --session build-42 --out suggested.yaml\n",
    .flags = FLAGS(SOURCE_FLAGS, &out_flag, &of_session_flag, &of_label_flag, &since_flag,
                   &until_flag, &host_flag),
    .run = run,
};
