#include "proxy/http/reason.h"

#include <assert.h>

const struct reason_info *reason_info(enum reason reason)
{
    static const struct reason_info table[REASON_COUNT] = {
#define X(constant, ...) [REASON_##constant] = {__VA_ARGS__},
        REASONS(X)
#undef X
    };
    assert(reason > REASON_NONE && reason < REASON_COUNT);
    return &table[reason];
}
