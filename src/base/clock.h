/* The monotonic clocks. */
#ifndef PQPOOL_BASE_CLOCK_H
#define PQPOOL_BASE_CLOCK_H

#include "base/nanos.h"

#include <pqpool.h>
#include <time.h>

static inline nanos from_timespec(struct timespec time) {
    return time.tv_sec * SECOND + time.tv_nsec;
}

static inline struct timespec to_timespec(nanos time) {
    return (struct timespec){.tv_sec = time / SECOND, .tv_nsec = time % SECOND};
}

static inline nanos clock_read(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return from_timespec(now);
}

static inline nanos clock_now(void) {
    return clock_read(CLOCK_MONOTONIC);
}

/* Several times cheaper, but it moves only once a scheduler tick. */
static inline nanos clock_coarse(void) {
    return clock_read(CLOCK_MONOTONIC_COARSE);
}

static inline nanos from_timeout_ms(int timeout_ms) {
    return timeout_ms == PQPOOL_FOREVER ? NEVER : max_of(timeout_ms, 0) * MILLISECOND;
}

/* While clock_coarse() has advanced by less than the result, at most `window` has really passed. */
nanos clock_coarse_span(nanos window);

void clock_sleep_until(nanos deadline);

#endif
