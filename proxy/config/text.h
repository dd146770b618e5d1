/* text.h: undoes what editors, word processors and web pages do to a text file. */
#ifndef POSTERN_CONFIG_TEXT_H
#define POSTERN_CONFIG_TEXT_H

#include "lib/buf.h"
#include "proxy/config/node.h"

/* Appends `bytes`, which are UTF-8 or UTF-16, as UTF-8 with the same lines, each ended by LF.
 * Invisible characters are dropped and no-break spaces become spaces. */
MUST_USE bool text_clean(struct span bytes, struct buf *out, struct flaw *flaw);

/* Line `number` of clean text, from 1; empty if there is none. */
struct span text_line(struct span text, unsigned number);

#endif
