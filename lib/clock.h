/* clock.h: time, in microseconds. */
#ifndef POSTERN_LIB_CLOCK_H
#define POSTERN_LIB_CLOCK_H

#include "lib/base.h"

typedef int64_t usec;

#define MILLISECOND INT64_C(1000)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

/* For durations and deadlines: it never steps, and is never 0. */
usec clock_now(void);
/* Up to 10 ms ahead of clock_now(), at a fifth of its cost. */
usec clock_roughly_now(void);
/* For records and certificates: since 1970, UTC. */
usec clock_wall(void);

struct stamp {
    char text[sizeof "2026-01-01T00:00:00.000000Z"];
};

/* A time of clock_wall()'s as RFC 3339, held between the years 1970 and 9999. */
struct stamp stamp_of(usec time);

#endif
