#include "lib/clock.h"

#include <time.h>

#define LONGEST_TICK (10 * MILLISECOND)

static usec read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000;
}

usec clock_now(void)
{
    return read_clock(CLOCK_MONOTONIC) + 1;
}

usec clock_roughly_now(void)
{
    return read_clock(CLOCK_MONOTONIC_COARSE) + LONGEST_TICK;
}

usec clock_wall(void)
{
    return read_clock(CLOCK_REALTIME);
}
