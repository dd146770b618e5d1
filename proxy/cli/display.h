/* display.h: the proxy's answers, for a person. They may hold what a sandbox wrote, so nothing that
 * is printed here can move the cursor or reorder text. */
#ifndef POSTERN_CLI_DISPLAY_H
#define POSTERN_CLI_DISPLAY_H

#include <jansson.h>

#include "lib/arena.h"

#define DISPLAY_COLUMNS_MAX 8

/* "" or 0 if the object has no such field. */
const char *field_text(const json_t *object, const char *name);
long long field_number(const json_t *object, const char *name);

void display_line(const char *format, ...) PRINTF_LIKE(1);
/* On one line. */
void display_json(const json_t *value);

/* Phrases, which live in `arena`; "-" for a value that is absent or empty. */

/* A string as it is; the items of a list, or an object's NAME=VALUE, with commas between. */
const char *phrase_of(const json_t *value, struct arena *arena);
/* A time, such as "in 15m" or "3h ago". */
const char *phrase_of_time(const json_t *value, struct arena *arena);

/* Fills in one cell for each heading. */
typedef void display_row(const json_t *item, const char **cells, struct arena *arena);
/* `headings` ends in NULL. An empty table prints nothing. */
void display_table(const char *const *headings, const json_t *items, display_row *row);

#endif
