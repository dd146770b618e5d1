#include "proxy/jail/secret_commands.h"

#include <stdlib.h>

#include "lib/file.h"

static bool is_reached_through(struct span path, const char *directory)
{
    struct buf inside = {0};
    buf_printf(&inside, "%.*s/.", SPAN_ARG(path));
    /* A relative one starts at the command's folder, and may climb from there. */
    bool is_reached =
        !span_starts(path, SPAN("/")) || file_leads_through(buf_text(&inside), directory);
    buf_free(&inside);
    return is_reached;
}

/* Programs take code and settings from where they start, from the home and from the PATH. */
static bool depends_on(const struct secret *secret, const char *writable)
{
    for (size_t i = 0; i < secret->command_size; i++)
        if (strstr(secret->command[i], writable) != NULL)
            return true;
    static const char *const variables[] = {"PATH", "HOME"};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        for (struct span rest = span_of(value != NULL ? value : ""); rest.len > 0;)
            if (is_reached_through(span_cut(&rest, ':'), writable))
                return true;
    }
    return is_reached_through(span_of(secret->folder), writable);
}

static void settle(const struct secret *secret, const char *writable)
{
    say("warning: the secret %s will not be renewed, since the jail could change its command by "
        "writing to %s",
        secret->name, writable);
    struct buf text = {0};
    struct error error;
    struct secret_value *value =
        secret_fetch(secret, &text, &error) ? secret_value_new(buf_peek(&text), &error) : NULL;
    buf_free(&text);
    if (value != NULL)
        secret_cell_put(secret->cell, value, UNLIMITED);
    else
        say("the secret %s cannot be had: %s", secret->name, error.text);
    secret->cell->renew_at = UNLIMITED;
}

void secret_commands_settle(struct secrets secrets, const struct jail_plan *plan)
{
    for (size_t i = 0; i < secrets.count; i++) {
        const struct secret *secret = &secrets.items[i];
        for (size_t k = 0; secret->command_size > 0 && k < plan->path_count; k++) {
            if (!plan->paths[k].is_hidden && depends_on(secret, plan->paths[k].path)) {
                settle(secret, plan->paths[k].path);
                break;
            }
        }
    }
}
