#include "pool/stats.h"

#include "base/sized.h"

#define USAGE_WINDOW (60 * SECOND)

_Static_assert((int)PQPOOL_CLOSE_REASON_COUNT <= (int)PQPOOL_CLOSE_REASON_ROOM,
               "closed_by is full");

pqpool_stats stats_gather(pqpool *pool) {
    const core *const state = &pool->core;
    pqpool_stats stats = state->counts;
    stats.max_size = (uint64_t)state->options->max_size;
    stats.total = (uint64_t)state->counted;
    stats.waiting = state->admission.waiters.count;
    stats.connecting = state->attempts.count;
    stats.suspended = state->suspended;
    stats.unreachable = state->outage.ongoing && state->live == 0;
    for (slot *record = state->slots; record; record = record->next_in_pool) {
        const connection *const conn = connection_of(record);
        const bool lent = state_of(record) == SLOT_LENT;
        stats.active += lent;
        stats.idle += record->live && !lent;
        stats.resets += conn->resets;
        /* Holds first: leases go on meanwhile, and each hold must have its borrow. */
        histogram_add_to(&conn->holds, &stats.hold);
        histogram_add_to(&conn->waits, &stats.wait);
    }
    stats.borrows = stats.wait.count;
    histogram_add_to(&pool->connects, &stats.connect);
    return stats;
}

void stats_sample_usage(pqpool *pool, nanos now) {
    if (now - pool->usage[1].at >= USAGE_WINDOW) {
        const pqpool_stats stats = stats_gather(pool);
        pool->usage[0] = pool->usage[1];
        pool->usage[1] = (usage_sample){now, stats.borrows, stats.hold.sum_ns};
    }
}

void pqpool_get_stats(pqpool *pool, pqpool_stats *stats, size_t size) {
    pqpool_stats gathered = {0};
    if (pool) {
        pool_lock(pool);
        gathered = stats_gather(pool);
        pool_unlock(pool);
    }
    if (stats) {
        copy_sized(stats, size, &gathered, sizeof gathered);
    }
}
