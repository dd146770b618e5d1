/* aws_chunked.h: undoes the content encoding in which the AWS SDKs upload to S3. It has the syntax
 * of HTTP/1.1's chunks, with signatures for extensions and a checksum in the trailers. */
#ifndef POSTERN_HTTP_AWS_CHUNKED_H
#define POSTERN_HTTP_AWS_CHUNKED_H

#include "lib/span.h"

/* A zeroed one is at the start. */
struct aws_chunked {
    enum {
        AWS_SIZE,
        AWS_REST_OF_LINE,
        AWS_DATA,
        AWS_AFTER_DATA,
        AWS_TRAILERS
    } place;
    size_t digit_count, left;
};

/* Takes one byte of framing, or up to `most` of data, from `input`, which is not empty. `data` is
 * set to the latter. False if the framing is broken. */
MUST_USE bool aws_chunked_take(struct aws_chunked *reader, struct span *input, size_t most,
                               struct span *data);

#endif
