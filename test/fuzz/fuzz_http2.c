/* HTTP/2: after a `<` come an origin's frames, and after any other byte a client's. */
#include "test/fuzz/relay.h"

#define PREFACE SPAN("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0")

void fuzz(struct span input)
{
    if (span_starts(input, SPAN("<")))
        check_responses(HTTP_2, span_skip(input, 1));
    else
        check_requests(HTTP_2, arena_extend(rig_arena(), PREFACE, span_skip(input, 1)));
}
