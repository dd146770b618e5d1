/* scratch.h: files and output, for tests of code that makes them. */
#ifndef POSTERN_TEST_UNIT_SCRATCH_H
#define POSTERN_TEST_UNIT_SCRATCH_H

#include <stdio.h>

#include "lib/span.h"

/* Makes a new, empty directory the working one. */
void scratch_enter(void);
void scratch_write(const char *path, struct span bytes);
/* The whole file. The text lasts until the test ends. */
const char *scratch_read(const char *path);
/* The permission bits. */
unsigned scratch_mode(const char *path);
/* How many names a directory holds. */
size_t scratch_count(const char *directory);

/* Sends stdout or stderr to a file from scratch_divert() until scratch_restore(), which returns
 * what was written. */
struct diversion {
    FILE *stream;
    const char *path;
    int saved;
};
struct diversion scratch_divert(FILE *stream, const char *path);
const char *scratch_restore(struct diversion diversion);

#define assert_contains(text, part) scratch_contains(text, part, __FILE__, __LINE__)
void scratch_contains(const char *text, const char *part, const char *file, int line);

#endif
