/* tls_stream.h: TLS on top of another stream. */
#ifndef POSTERN_LIB_TLS_STREAM_H
#define POSTERN_LIB_TLS_STREAM_H

#include <openssl/ssl.h>

#include "lib/stream.h"

/* Takes `lower`, with any input that it holds, and `ssl`, which is set to accept or connect and
 * stays valid until the stream is closed. Write nothing before the stream reports `ready`. */
struct stream *tls_stream_new(struct stream *lower, SSL *ssl);

#endif
