#include "lib/clock.h"

#include <stdio.h>
#include <time.h>

#define LAST_SECOND INT64_C(253402300799) /* of the year 9999 */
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

struct stamp stamp_of(usec time)
{
    time = MAX(time, 0);
    time_t second = MIN(time / SECOND, LAST_SECOND);
    struct tm calendar;
    gmtime_r(&second, &calendar);
    struct stamp stamp;
    size_t size = strftime(stamp.text, sizeof stamp.text, "%Y-%m-%dT%H:%M:%S", &calendar);
    snprintf(stamp.text + size, sizeof stamp.text - size, ".%06uZ", (unsigned)(time % SECOND));
    return stamp;
}
