/* h1_writer.h: writes HTTP/1.1 messages anew from their parts, and frames them itself. */
#ifndef POSTERN_HTTP_H1_WRITER_H
#define POSTERN_HTTP_H1_WRITER_H

#include "lib/stream.h"
#include "proxy/http/message.h"

enum h1_framing {
    H1_NO_BODY,    /* a Content-Length only describes, as in the reply to a HEAD */
    H1_NO_LENGTH,  /* no body and no Content-Length */
    H1_BY_LENGTH,  /* `body_length` bytes */
    H1_BY_CHUNKS,  /* the only framing with trailers */
    H1_BY_CLOSING, /* for HTTP/1.0 clients */
};

/* `connection` is the value of a Connection field to add, or NULL. */
void h1_write_head(struct stream *stream, const struct http_head *head, enum h1_framing framing,
                   const char *connection);
void h1_write_body(struct stream *stream, enum h1_framing framing, struct span bytes);
void h1_write_end(struct stream *stream, enum h1_framing framing,
                  const struct http_fields *trailers);

#endif
