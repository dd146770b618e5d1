#include "proxy/jail/plan.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/file.h"
#include "proxy/config/environment.h"

#define OWN_HOSTS "localhost,127.0.0.1,::1"

struct planner {
    struct arena *arena;
    struct error *error;
    const char *state_dir;
    struct jail_path *paths;
    size_t path_count;
    char **variables;
    size_t variable_count;
};

static const char *resolve(struct planner *p, const char *what, const char *path)
{
    char real[PATH_MAX];
    if (realpath(path, real) != NULL)
        return arena_text(p->arena, span_of(real));
    fail(p->error, "%s %s: %m", what, path);
    return NULL;
}

static bool is_within(const char *path, const char *directory)
{
    size_t len = strlen(directory);
    return strncmp(path, directory, len) == 0 && (path[len] == '\0' || path[len] == '/');
}

/* The jail has its own of these, and would be none with the machine's. */
static bool is_reserved(const char *path)
{
    return strcmp(path, "/") == 0 || strcmp(path, "/run") == 0 || is_within(path, "/run/postern") ||
           is_within(path, "/proc") || is_within(path, "/sys") ||
           (is_within(path, "/dev") && !is_within(path, "/dev/shm"));
}

static void add_path(struct planner *p, const char *path, bool is_hidden)
{
    p->paths = arena_grow(p->arena, p->paths, p->path_count, sizeof *p->paths);
    p->paths[p->path_count++] = (struct jail_path){path, is_hidden};
}

static bool add_paths(struct planner *p, struct plan_words words, bool is_hidden)
{
    const char *flag = is_hidden ? "--hide" : "--write";
    if (words.count > PLAN_PATHS_MAX)
        return fail(p->error, "%s may be given at most %d times", flag, PLAN_PATHS_MAX);
    for (size_t i = 0; i < words.count; i++) {
        const char *path = resolve(p, flag, words.items[i]);
        if (path == NULL)
            return false;
        if (is_reserved(path))
            return fail(p->error, "%s %s: the jail must have its own; name something narrower",
                        flag, path);
        if (!is_hidden && is_within(path, p->state_dir))
            return fail(p->error, "%s %s: the state directory stays hidden", flag, path);
        add_path(p, path, is_hidden);
    }
    return true;
}

/* It may be missing, or a pipe, as from <(...), which has nothing left to hide. */
static void hide_file(struct planner *p, const char *file)
{
    struct stat status;
    const char *path = file != NULL ? resolve(p, "the file", file) : NULL;
    if (path != NULL && !is_within(path, p->state_dir) && stat(path, &status) == 0 &&
        (S_ISREG(status.st_mode) || (S_ISDIR(status.st_mode) && !is_reserved(path))))
        add_path(p, path, true);
}

/* A part of it may be a link to another disk. */
static void hide_state(struct planner *p)
{
    static const char *const parts[] = {AUDIT_DIRECTORY, RUNS_DIRECTORY, "ca", "keys"};
    add_path(p, p->state_dir, true);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        hide_file(p, arena_printf(p->arena, "%s/%s", p->state_dir, parts[i]));
}

static bool add_directory(struct planner *p, const char *directory)
{
    if (is_within(directory, p->state_dir))
        return fail(p->error, "the working directory is in the state directory, which the jail "
                              "may not see; start elsewhere, or give another --state-dir");
    if (is_reserved(directory)) {
        say("warning: the working directory, %s, stays read-only in the jail", directory);
        return true;
    }
    const char *home = getenv("HOME");
    if (home != NULL && is_within(home, directory))
        say("warning: the working directory holds your home, so the jail can change what your "
            "shell will run");
    add_path(p, directory, false);
    return true;
}

/* Shorter first, and of two that are the same, the hidden one last and so on top. */
static int compare_paths(const void *one, const void *other)
{
    const struct jail_path *a = one;
    const struct jail_path *b = other;
    int by_length = (int)strlen(a->path) - (int)strlen(b->path);
    return by_length != 0 ? by_length : a->is_hidden - b->is_hidden;
}

static bool plan_paths(struct planner *p, struct jail_plan *plan,
                       const struct plan_request *request, const struct config *config)
{
    if (!file_make_dirs(config->state_dir, 0700, p->error) ||
        (p->state_dir = resolve(p, "the state directory", config->state_dir)) == NULL ||
        (plan->directory = resolve(p, "the working directory", ".")) == NULL ||
        !add_directory(p, plan->directory) || !add_paths(p, request->write, false) ||
        !add_paths(p, request->hide, true))
        return false;
    hide_state(p);
    hide_file(p, request->config_file);
    hide_file(p, config->ca.key);
    for (size_t i = 0; i < config->secret_file_count; i++)
        hide_file(p, config->secret_files[i]);
    qsort(p->paths, p->path_count, sizeof *p->paths, compare_paths);
    plan->state_dir = p->state_dir;
    plan->paths = p->paths;
    plan->path_count = p->path_count;
    return true;
}

/* NAME=VALUE, in place of any earlier value. */
static void put(struct planner *p, const char *variable)
{
    size_t name_len = strcspn(variable, "=");
    size_t at = 0;
    while (at < p->variable_count && strncmp(p->variables[at], variable, name_len + 1) != 0)
        at++;
    if (at == p->variable_count)
        p->variables =
            arena_grow(p->arena, (void *)p->variables, p->variable_count++, sizeof(char *));
    p->variables[at] = arena_text(p->arena, span_of(variable));
}

/* Those that describe the user and the terminal, and open no door. */
static bool is_inherited(const char *variable)
{
    static const char *const starts[] = {
        "PATH=",      "HOME=",     "USER=", "LOGNAME=",  "SHELL=", "TERM=",
        "COLORTERM=", "NO_COLOR=", "LANG=", "LANGUAGE=", "LC_",    "TZ=",
    };
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (span_starts(span_of(variable), span_of(starts[i])))
            return true;
    return false;
}

static bool put_requested(struct planner *p, const char *word)
{
    if (word[0] == '=')
        return fail(p->error, "--env takes NAME or NAME=VALUE, and a name is missing");
    const char *value = getenv(word);
    if (strchr(word, '=') != NULL)
        put(p, word);
    else if (value != NULL)
        put(p, arena_printf(p->arena, "%s=%s", word, value));
    else
        say("warning: --env %s: it is not set", word);
    return true;
}

/* Those from files and commands have no value yet. */
static bool keeps_secrets_out(struct planner *p, struct secrets secrets)
{
    for (size_t i = 0; i < secrets.count; i++) {
        struct secret_value *value = secret_cell_get(secrets.items[i].cell);
        const char *holder = NULL;
        for (size_t k = 0; value != NULL && k < p->variable_count; k++)
            if (span_contains(span_of(p->variables[k]), value->text))
                holder = p->variables[k];
        secret_value_release(value);
        if (holder != NULL)
            return fail(p->error,
                        "the variable %.*s holds the secret %s, which must stay outside the jail; "
                        "give the secret a placeholder instead",
                        (int)strcspn(holder, "="), holder, secrets.items[i].name);
    }
    return true;
}

static bool plan_environment(struct planner *p, struct jail_plan *plan, struct plan_words requested,
                             struct secrets secrets)
{
    for (char **each = environ; *each != NULL; each++)
        if (is_inherited(*each))
            put(p, *each);
    struct environment proxy = environment_of("http://" JAIL_PROXY, JAIL_BUNDLE, p->arena);
    proxy = environment_with_placeholders(proxy, secrets, p->arena);
    for (size_t i = 0; i < proxy.count; i++)
        put(p, arena_printf(p->arena, "%s=%s", proxy.items[i].name, proxy.items[i].value));
    /* A server that the command starts is on the jail's loopback, which the proxy is not. */
    put(p, "no_proxy=" OWN_HOSTS);
    put(p, "NO_PROXY=" OWN_HOSTS);
    /* The home is read-only, and npm will not work without a cache. */
    put(p, "XDG_CACHE_HOME=/tmp/.cache");
    put(p, "npm_config_cache=/tmp/.cache/npm");
    put(p, arena_printf(p->arena, "PWD=%s", plan->directory));
    for (size_t i = 0; i < requested.count; i++)
        if (!put_requested(p, requested.items[i]))
            return false;
    p->variables = arena_grow(p->arena, (void *)p->variables, p->variable_count, sizeof(char *));
    p->variables[p->variable_count] = NULL;
    plan->environment = p->variables;
    return keeps_secrets_out(p, secrets);
}

bool plan_make(struct jail_plan *plan, const struct plan_request *request,
               const struct config *config, struct arena *arena, struct error *error)
{
    char **command = arena_alloc(arena, request->command.count + 1, sizeof *command);
    for (size_t i = 0; i < request->command.count; i++)
        command[i] = arena_text(arena, span_of(request->command.items[i]));
    *plan = (struct jail_plan){.command = command};
    struct planner p = {.arena = arena, .error = error};
    return plan_paths(&p, plan, request, config) &&
           plan_environment(&p, plan, request->variables, config->secrets);
}
