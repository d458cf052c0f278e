/*
 * Whether a pool's statement cache pays. Each reset has the server count the cached statements, and
 * only trying shows whether planning them afresh would cost more. So a large cache rests, empty,
 * while calls are clearly cheaper without it. All connections rest together, since on a busy server
 * each one's cost shows in the others' times.
 */
#ifndef PQPOOL_SESSION_TRIAL_H
#define PQPOOL_SESSION_TRIAL_H

#include "base/nanos.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

enum { SMALL_CACHE = 16, PERIOD_RESETS = 1024, LONGEST_REST_PERIODS = 256 };

/* All zeroes is a cache in use. */
typedef struct {
    _Atomic int rest_left; /* periods */

    /* Sums over this period. */
    _Atomic nanos cost;
    _Atomic size_t cached;
    _Atomic unsigned resets;

    /* A whole period's. They belong to the thread that fills `resets`, until it zeroes that. */
    nanos last_with;
    nanos cost_with;
    nanos cost_without;
} cache_trial;

/* What one connection's reset ends. */
typedef struct {
    nanos took;    /* by a statement that the cache could serve; else 0 */
    size_t cached; /* statements that the connection's cache holds */
    size_t age;    /* resets since it was empty */
} trial_sample;

static inline bool trial_is_resting(const cache_trial *trial) {
    return trial->rest_left > 0;
}

/* From any thread. */
void trial_note(cache_trial *trial, trial_sample sample);

#endif
