/* process.h: what a running proxy needs from the system around it. */
#ifndef POSTERN_SERVER_PROCESS_H
#define POSTERN_SERVER_PROCESS_H

#include "lib/error.h"

/* Makes the state directory if need be, and locks it. Returns the descriptor that holds the lock,
 * or -1. */
int process_lock_state(const char *state_dir, struct error *error);

/* Before any thread starts: tunes the allocator, ignores the signals that a write can raise, and
 * returns a signalfd for those that steer the proxy, or -1. */
int process_prepare(struct error *error);

/* Raises the limit on descriptors as far as allowed, and returns it. */
int64_t process_raise_descriptor_limit(void);
size_t process_core_count(void);

#endif
