#include "proxy/jail/acting_files.h"

#include <limits.h>
#include <stdio.h>

#include "lib/error.h"
#include "proxy/jail/directory_walk.h"
#include "proxy/jail/paths.h"

#define NAMED_MAX 16

/* At any depth. Each stands for the file, for all below it, and for a link on the way to it. */
static const char *const hidden_places[] = {
    /* shells */
    ".envrc",
    ".env",
    ".mise.toml",
    ".mise.local.toml",
    ".bashrc",
    ".bash_profile",
    ".profile",
    ".zshrc",
    ".zshenv",
    ".zprofile",
    ".config/fish",
    ".config/mise",
    ".config/autostart",
    ".config/systemd",
    ".ssh/config",
    ".ssh/authorized_keys",
    /* editors and debuggers */
    ".vscode/tasks.json",
    ".vscode/settings.json",
    ".vscode/launch.json",
    ".vscode/mcp.json",
    ".devcontainer",
    ".devcontainer.json",
    ".idea/workspace.xml",
    ".idea/runConfigurations",
    ".idea/watcherTasks.xml",
    ".zed/settings.json",
    ".zed/tasks.json",
    ".exrc",
    ".nvim.lua",
    ".vimrc",
    ".dir-locals.el",
    ".gdbinit",
    /* what installed hooks and package managers read */
    ".husky",
    ".githooks",
    ".pre-commit-config.yaml",
    ".lefthook.yml",
    ".npmrc",
    ".yarnrc.yml",
    ".pnpmfile.cjs",
    ".cargo/config.toml",
    ".cargo/config",
    /* agents */
    ".mcp.json",
    ".claude.json",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".claude/hooks",
    ".claude/commands",
    ".claude/skills",
    ".claude/agents",
    ".claude/plugins",
    ".codex/config.toml",
    ".codex/hooks.json",
    ".gemini/settings.json",
    ".gemini/.env",
    ".gemini/extensions",
    ".gemini/commands",
    ".opencode/plugin",
    ".opencode/plugins",
    ".opencode/tool",
    ".opencode/tools",
    ".config/opencode",
    ".copilot/settings.json",
    ".copilot/hooks",
    ".copilot/mcp-config.json",
    ".copilot/lsp-config.json",
    ".copilot/extensions",
    ".copilot/installed-plugins",
    ".github/hooks",
    ".github/mcp.json",
    ".github/copilot",
    ".github/workflows",
    ".cursor/mcp.json",
    ".cursor/hooks.json",
};

static const char *const plain_names[] = {"opencode.json", "opencode.jsonc", "mise.toml",
                                          "lefthook.yml"};

/* Whether `path` is `place` or lies in it, or else leads to it. */
static bool overlaps(const char *path, const char *place)
{
    while (*path != '\0' && *path == *place)
        path++, place++;
    return (*place == '\0' && (*path == '\0' || *path == '/')) || (*path == '\0' && *place == '/');
}

static bool is_in_hidden_place(const char *path)
{
    for (const char *at = path; (at = strstr(at, "/.")) != NULL; at++)
        for (size_t i = 0; i < COUNT_OF(hidden_places); i++)
            if (overlaps(at + 1, hidden_places[i]))
                return true;
    return false;
}

static bool has_plain_name(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(plain_names); i++)
        if (strcmp(name, plain_names[i]) == 0)
            return true;
    return false;
}

/* A link has also changed if the file behind it has. */
static bool has_changed(const char *path, struct timespec since)
{
    struct stat own;
    struct stat target;
    return lstat(path, &own) == 0 && !S_ISDIR(own.st_mode) &&
           (walk_changed_since(&own, since) || (S_ISLNK(own.st_mode) && stat(path, &target) == 0 &&
                                                walk_changed_since(&target, since)));
}

void acting_files_visit(struct acting_files *files, const char *directory, const char *name)
{
    bool is_plain = has_plain_name(name);
    if ((!is_plain && name[0] != '.' && strstr(directory, "/.") == NULL) ||
        path_is_within(directory, files->state_dir))
        return;
    char path[PATH_MAX];
    /* Packages come with their authors' settings, which nothing reads. */
    if (snprintf(path, sizeof path, "%s/%s", directory, name) < (int)sizeof path &&
        strstr(path, "/node_modules/") == NULL && (is_plain || is_in_hidden_place(path)) &&
        has_changed(path, files->since) && files->count++ < NAMED_MAX)
        say("changed %s, which can run commands outside the jail; read it first", path);
}

void acting_files_finish(const struct acting_files *files)
{
    if (files->count > NAMED_MAX)
        say("changed %zu more such files", files->count - NAMED_MAX);
}
