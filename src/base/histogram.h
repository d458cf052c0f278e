/* Durations counted by one writer at a time and read by anyone. */
#ifndef PQPOOL_BASE_HISTOGRAM_H
#define PQPOOL_BASE_HISTOGRAM_H

#include "base/nanos.h"

#include <pqpool.h>
#include <stdatomic.h>

typedef struct {
    _Atomic uint64_t buckets[PQPOOL_BUCKETS];
    _Atomic uint64_t sum_ns;
} histogram;

/* No read-modify-write, as there is one writer. Release: a reader also sees its earlier counts. */
static inline void tally(_Atomic uint64_t *counter, uint64_t amount) {
    const uint64_t before = atomic_load_explicit(counter, memory_order_relaxed);
    atomic_store_explicit(counter, before + amount, memory_order_release);
}

void histogram_record(histogram *counts, nanos duration);
void histogram_add_to(const histogram *counts, pqpool_histogram *total);

#endif
