/* records.h: what the log is told about an exchange. */
#ifndef POSTERN_GATE_RECORDS_H
#define POSTERN_GATE_RECORDS_H

#include "proxy/gate/exchange.h"

/* False, and the exchange is refused, if the log cannot be written. */
bool require_log(struct exchange *x);

/* Hands over the request's record, and sets `is_open` unless it is an inspected CONNECT. */
void record_allowed(struct exchange *x);
/* Returns the excess of refusals, as count_refusal() does. */
int64_t record_denied(struct exchange *x);
/* Counts it for the session and its tripwires, and keeps it for postern.internal to show. */
void note_refusal(struct exchange *x);
/* False, with nothing taken, if the audit budget has no room for the bytes. */
MUST_USE bool record_upload(struct exchange *x, struct span bytes);
/* Returns the number that exchange_log_notes_written() must reach before they leave. */
int64_t record_trailers(struct exchange *x);
/* The log's copy of a response is masked even where the client's is not. */
void record_interim(struct exchange *x, const struct http_head *head);
void record_download_head(struct exchange *x, const struct http_head *head);
void record_download(struct exchange *x, struct span bytes);
/* Hands over the response's record, if one is owed, and gives up `exchange_log`. */
void record_end(struct exchange *x);

#endif
