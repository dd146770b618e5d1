/* lookup.h: finds one exchange in a log, and reads its bodies back. */
#ifndef POSTERN_AUDIT_LOOKUP_H
#define POSTERN_AUDIT_LOOKUP_H

#include "proxy/audit/reader.h"
#include "proxy/audit/stored.h"

/* The two records of an exchange. */
struct logged_exchange {
    const char *log_dir; /* borrowed */
    json_t *request;
    json_t *response; /* NULL if it was denied or has not ended */
};

/* Searches each log from its newest file back. Free `exchange` even if this fails. */
MUST_USE bool logged_exchange_find(struct names log_dirs, const char *id,
                                   struct logged_exchange *exchange, struct error *error);
void logged_exchange_free(struct logged_exchange *exchange);

/* How the records describe that body, or NULL if they do not. */
const json_t *logged_body(const struct logged_exchange *exchange, enum side side);
/* Appends the values of that message's Content-Encoding, with commas between. */
void logged_codings(const struct logged_exchange *exchange, enum side side, struct buf *codings);

#endif
