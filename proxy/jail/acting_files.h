/* acting_files.h: names the changed files that a shell, an editor or an agent outside acts on
 * without being asked to. */
#ifndef POSTERN_JAIL_ACTING_FILES_H
#define POSTERN_JAIL_ACTING_FILES_H

#include <time.h>

#include "lib/base.h"

struct acting_files {
    struct timespec since;
    const char *state_dir; /* the settings that are kept there act only in a jail */
    size_t count;
};

/* Says so if DIRECTORY/NAME is one, and has changed. */
void acting_files_visit(struct acting_files *files, const char *directory, const char *name);
void acting_files_finish(const struct acting_files *files);

#endif
