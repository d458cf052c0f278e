#include "session/trial.h"

/* The server's time to count one statement. Leases pay it too, where the pool cannot time it. */
#define AUDIT_COST (2 * MICROSECOND / 5)

/* The server plans a prepared statement afresh for its first six runs. */
enum { RUNS_TO_WARM_UP = 8 };

static bool rest_is_cheaper(const cache_trial *trial) {
    return trial->cost_with > trial->cost_without + trial->cost_without / 4;
}

static void end_period(cache_trial *trial) {
    const nanos cost = atomic_exchange(&trial->cost, 0);
    const bool large = atomic_exchange(&trial->cached, 0) / PERIOD_RESETS > SMALL_CACHE;
    if (trial_is_resting(trial)) {
        trial->cost_without = cost;
        trial->last_with = 0;
        trial->rest_left = rest_is_cheaper(trial) ? trial->rest_left - 1 : 0;
    } else {
        /* The cheaper of two periods, so that one stall or slow query decides nothing. */
        trial->cost_with = min_of(cost, trial->last_with);
        trial->last_with = cost;
        /* A stall may have inflated it. The more the cache wins by, the later the next trial. */
        trial->cost_without -= trial->cost_without / LONGEST_REST_PERIODS;
        trial->rest_left = large && rest_is_cheaper(trial) ? LONGEST_REST_PERIODS : 0;
    }
    trial->resets = 0;
}

void trial_note(cache_trial *trial, trial_sample sample) {
    /* Another thread is ending the period, or this connection has yet to drop its cache. */
    if (trial->resets >= PERIOD_RESETS || (trial_is_resting(trial) && sample.cached > 0)) {
        return;
    }
    const nanos cost = sample.took + (nanos)sample.cached * AUDIT_COST;
    /* A cache that is still warming up must cost twice as much to lose, not just a quarter more. */
    trial->cost += sample.age < sample.cached * RUNS_TO_WARM_UP ? cost / 8 * 5 : cost;
    trial->cached += sample.cached;
    if (++trial->resets == PERIOD_RESETS) {
        end_period(trial);
    }
}
