/* landlock.h: the kernel's means for a process to give up access to files. It binds the calling
 * thread and all that it starts, for good. */
#ifndef POSTERN_LIB_LANDLOCK_H
#define POSTERN_LIB_LANDLOCK_H

#include <linux/landlock.h>

#include "lib/buf.h"

/* These are newer than the system's headers. */
#define ACCESS_TRUNCATE (UINT64_C(1) << 14)
#define ACCESS_OUTER_SOCKETS (UINT64_C(1) << 16)
#define SCOPE_ABSTRACT_SOCKETS (UINT64_C(1) << 0)
#define SCOPE_SIGNALS (UINT64_C(1) << 1)

/* What is refused unless a rule allows it. */
struct landlock_ruleset {
    uint64_t files, network, scopes;
};

struct landlock_feature {
    struct landlock_ruleset part;
    const char *or_else; /* what stays possible without it */
};

struct landlock {
    int fd; /* -1 if the kernel has none of the features, and then the calls do nothing */
    uint64_t handled;
    int failure; /* the first errno, which landlock_enforce() reports */
};

/* Takes up those features that the kernel has, and lists the `or_else` of the rest in `missing`. */
struct landlock landlock_begin(const struct landlock_feature *features, size_t count,
                               struct buf *missing);
/* Allows `access` to a file, or to all below a directory. A path that cannot be reached, or a
 * descriptor such as a pipe that has no path, needs no rule and gets none. */
void landlock_allow_path(struct landlock *rules, const char *path, uint64_t access);
void landlock_allow_fd(struct landlock *rules, int fd, uint64_t access);
/* Needs no_new_privs. It ends `rules`, and on failure errno says why. */
MUST_USE bool landlock_enforce(struct landlock *rules);

#endif
