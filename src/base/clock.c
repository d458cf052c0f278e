#include "base/clock.h"

#include <errno.h>

nanos clock_coarse_span(nanos window) {
    struct timespec tick;
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    /* Two equal readings may lie a whole tick apart. */
    return max_of(window - from_timespec(tick) + 1, 0);
}

void clock_sleep_until(nanos deadline) {
    const struct timespec until = to_timespec(deadline);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR) {
    }
}
