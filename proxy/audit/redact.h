/* redact.h: keeps credentials out of records. What is hidden leaves its size and a keyed
 * fingerprint, so that a reader can tell where one value was used without learning it. */
#ifndef POSTERN_AUDIT_REDACT_H
#define POSTERN_AUDIT_REDACT_H

#include "lib/url.h"
#include "proxy/audit/keys.h"
#include "proxy/audit/options.h"
#include "proxy/http/message.h"

/* It belongs to one thread. */
struct redactor;

/* Borrows `changes`. */
struct redactor *redactor_new(const struct audit_redaction *changes,
                              const unsigned char key[FINGERPRINT_KEY_SIZE]);
void redactor_free(struct redactor *redactor);

/* These two give text that is valid until the redactor's next call. */
struct span redact_url(struct redactor *redactor, const struct url *url);
/* For what may be a URL, part of one, or nonsense. `host` is what a relative one is relative to,
 * or NULL if that is not known. */
struct span redact_reference(struct redactor *redactor, struct span text, const char *host);

/* Writes the JSON list of `fields`. `host` is as above. */
void redact_fields(struct redactor *redactor, struct buf *out, const char *key,
                   const struct http_fields *fields, const char *host);

/* Whether a header of that name is on the built-in list. */
bool redact_knows_as_credential(struct span name);

#endif
