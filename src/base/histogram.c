#include "base/histogram.h"

static const nanos BOUNDS[PQPOOL_BUCKETS - 1] = {
    10 * MICROSECOND, 100 * MICROSECOND,  250 * MICROSECOND, 500 * MICROSECOND,
    MILLISECOND,      2500 * MICROSECOND, 5 * MILLISECOND,   10 * MILLISECOND,
    25 * MILLISECOND, 100 * MILLISECOND,  250 * MILLISECOND, SECOND,
    5 * SECOND,       30 * SECOND,        300 * SECOND,
};

uint64_t pqpool_bucket_bound_ns(int bucket) {
    return bucket >= 0 && bucket < PQPOOL_BUCKETS - 1 ? (uint64_t)BOUNDS[bucket] : UINT64_MAX;
}

void histogram_record(histogram *counts, nanos duration) {
    int bucket = 0;
    while (bucket < PQPOOL_BUCKETS - 1 && duration > BOUNDS[bucket]) {
        bucket++;
    }
    tally(&counts->buckets[bucket], 1);
    tally(&counts->sum_ns, (uint64_t)max_of(duration, 0));
}

void histogram_add_to(const histogram *counts, pqpool_histogram *total) {
    for (int bucket = 0; bucket < PQPOOL_BUCKETS; bucket++) {
        const uint64_t count = counts->buckets[bucket];
        total->buckets[bucket] += count;
        total->count += count;
    }
    total->sum_ns += counts->sum_ns;
}
