/* leak.h: keeps the secrets that postern holds out of what a sandbox sends to hosts that are not
 * theirs. They are starred before the log or an inspection sees the bytes, so both get what leaves.
 */
#ifndef POSTERN_GATE_LEAK_H
#define POSTERN_GATE_LEAK_H

#include "proxy/gate/exchange.h"

/* A body or a message on its way out. A zeroed one is ready. */
struct leak_stream {
    struct buf seen;    /* the last bytes as they came, for a secret that is split */
    struct buf pending; /* starred, and not yet passed on; its owner consumes it */
    bool has_alerted;
};

/* Appends `bytes` to `pending`, starred. `place` is for the alert. */
void leak_stream_feed(struct leak_stream *stream, struct exchange *x, struct span bytes,
                      const char *place);
/* `at`, or the end of a secret in `pending` that lies across it. One that goes to its own host is
 * not starred here, and the log's masker would miss the part before the cut. */
size_t leak_stream_cut(const struct leak_stream *stream, size_t at);
/* How much of `pending` comes before its last printable characters. Those may be the start of a
 * secret; they are not compared with any, so their wait tells a sandbox nothing. */
size_t leak_stream_settled(const struct leak_stream *stream);
/* Leaves it zeroed. */
void leak_stream_free(struct leak_stream *stream);

/* Stars `rewrite.head`, or only raises the alerts if the request is denied. False if it is refused.
 */
bool leak_check_head(struct exchange *x);
struct http_fields leak_star_trailers(struct exchange *x, struct http_fields trailers);

struct leak_finding {
    bool is_found;
    const char *name; /* NULL unless the secret is foreign and the session knows it by one */
};

/* Notes any held secret that `bytes` of an encoded body complete. `pending` is left empty. */
void leak_search_encoded(struct leak_stream *stream, struct exchange *x, struct span bytes,
                         struct leak_finding *finding);
/* Raises the alert. Unless the secret was starred, refuses the exchange and returns false. */
MUST_USE bool leak_report_encoded(struct exchange *x, struct leak_finding finding, bool is_starred);

#endif
