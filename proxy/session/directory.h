/* directory.h: the sessions, and which of them a client belongs to. All threads share it. */
#ifndef POSTERN_SESSION_DIRECTORY_H
#define POSTERN_SESSION_DIRECTORY_H

#include "proxy/session/session.h"

struct directory;

/* Makes a session for each in `config`, which it borrows. */
struct directory *directory_new(const struct config *config);
void directory_free(struct directory *directory);

/* Writes a `session` record for each. */
void directory_record(const struct directory *directory, struct audit_port *audit,
                      const char *action);

/* The session with the longest prefix that holds `source`, whether or not it has a token too. */
struct session *directory_at_source(const struct directory *directory, struct ip source);
/* The session that a request's Proxy-Authorization names or, if it has none, that its source
 * address belongs to. NULL unless the client shows all that the session asks for. */
struct session *directory_identify(const struct directory *directory, struct ip source,
                                   const struct http_fields *fields);

#endif
