/* Times and durations, as arithmetic only. */
#ifndef PQPOOL_BASE_NANOS_H
#define PQPOOL_BASE_NANOS_H

#include <stdint.h>

typedef int64_t nanos;

#define MICROSECOND INT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define NEVER INT64_MAX

static inline int64_t min_of(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t max_of(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* NEVER stays NEVER. */
static inline nanos after(nanos start, nanos duration) {
    return duration > NEVER - start ? NEVER : start + duration;
}

#endif
