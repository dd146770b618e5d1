/* HTTP/1: an origin's bytes if the input starts as a response does, and else a client's. */
#include "test/fuzz/relay.h"

void fuzz(struct span input)
{
    if (span_starts(span_trim(input), SPAN("HT")))
        check_responses(HTTP_1_1, input);
    else
        check_requests(HTTP_1_1, input);
}
