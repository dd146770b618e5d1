/* after_run.h: a process that waits for a jail to end and then looks through what it could write,
 * for git's controls and for files that act by themselves. It goes on if postern is killed. */
#ifndef POSTERN_JAIL_AFTER_RUN_H
#define POSTERN_JAIL_AFTER_RUN_H

#include "proxy/jail/git.h"
#include "proxy/jail/plan.h"

/* Call it before any thread starts, with signals blocked. Returns its id, or -1. */
pid_t after_run_start(const struct jail_plan *plan, pid_t init, struct error *error);
void after_run_wait(pid_t after_run);

#endif
