/* relay.h: the properties that both versions of HTTP must have. */
#ifndef POSTERN_TEST_FUZZ_RELAY_H
#define POSTERN_TEST_FUZZ_RELAY_H

#include "test/fuzz/talk.h"

/* What is heard does not depend on how `input` is split. Each whole message, forwarded in either
 * version, reads back as that one message and no other. Each request's record is JSON,
 * and a masked response holds no secret. */
void check_requests(enum http_version version, struct span input);
void check_responses(enum http_version version, struct span input);

#endif
