/* settings.h: the keys at the top of a configuration, and their defaults. */
#ifndef POSTERN_CONFIG_SETTINGS_H
#define POSTERN_CONFIG_SETTINGS_H

#include "proxy/config/schema.h"

/* Of a struct config. */
extern const struct key settings_keys[];

/* With no state directory yet. */
struct config default_settings(void);

/* Reads a document into the reader's configuration, over what is there. */
MUST_USE bool read_settings(struct reader *reader, const struct node *root);

#endif
