/* What this process holds, and whether that grows. */
#ifndef CHAOS_GAUGES_H
#define CHAOS_GAUGES_H

#include <stdint.h>

typedef struct {
    int64_t heap_kb; /* 0 under a sanitizer, which replaces the allocator and finds leaks itself */
    int64_t descriptors;
    int64_t threads;
} gauges;

/* Use swings with the faults, but only a leak lifts a late low above the early high. */
typedef struct {
    gauges early_high;
    gauges late_low;
} trend;

gauges gauges_read(void);
gauges gauges_higher(gauges one, gauges other);
gauges gauges_lower(gauges one, gauges other);

#endif
