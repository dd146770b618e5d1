/* progress.h: how far long work has come, on stderr if that is a terminal. A process has one
 * terminal, and so one such line. For a command's only thread; until it is begun it does nothing.
 */
#ifndef POSTERN_LIB_PROGRESS_H
#define POSTERN_LIB_PROGRESS_H

#include "lib/base.h"

/* Borrows `what`. Nothing shows during the first half second. */
void progress_begin(const char *what, int64_t total);
void progress_add(int64_t amount);
/* Clears the line, as is due before other output. It comes back by itself. */
void progress_hide(void);
void progress_end(void);

#endif
