#include "gauges.h"

#include "process.h"

#include <sys/param.h>

gauges gauges_read(void) {
    return (gauges){
        .heap_kb = (int64_t)heap_bytes() / 1024,
        .descriptors = descriptor_count(),
        .threads = thread_count(),
    };
}

gauges gauges_higher(gauges one, gauges other) {
    return (gauges){MAX(one.heap_kb, other.heap_kb), MAX(one.descriptors, other.descriptors),
                    MAX(one.threads, other.threads)};
}

gauges gauges_lower(gauges one, gauges other) {
    return (gauges){MIN(one.heap_kb, other.heap_kb), MIN(one.descriptors, other.descriptors),
                    MIN(one.threads, other.threads)};
}
