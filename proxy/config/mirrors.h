/* mirrors.h: the registries that this machine's own package tools are set to use. It reads their
 * files and variables, and runs nothing. */
#ifndef POSTERN_CONFIG_MIRRORS_H
#define POSTERN_CONFIG_MIRRORS_H

#include "lib/arena.h"

#define MIRRORS_MAX 64

enum package_tool {
    TOOL_NONE,
    TOOL_NPM,
    TOOL_APT,
    TOOL_CONDA,
};

extern const char *const package_tool_names[]; /* NULL follows the last */

struct mirrors {
    const char *urls[MIRRORS_MAX]; /* http or https, each once, and without credentials */
    size_t count;
};

/* `root` goes before the paths of system files, and is "" for this machine's. A file that cannot
 * be read names nothing. */
struct mirrors mirrors_find(enum package_tool tool, const char *root, struct arena *arena);

#endif
