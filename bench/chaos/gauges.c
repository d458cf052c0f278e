#include "gauges.h"

#include <err.h>
#include <glob.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/param.h>

static int64_t count_paths(const char *pattern) {
    glob_t found;
    if (glob(pattern, GLOB_NOSORT, NULL, &found) != 0) {
        errx(EXIT_FAILURE, "cannot list %s", pattern);
    }
    const int64_t count = (int64_t)found.gl_pathc;
    globfree(&found);
    return count;
}

gauges gauges_read(void) {
    const struct mallinfo2 heap = mallinfo2();
    return (gauges){
        .heap_kb = (int64_t)(heap.uordblks + heap.hblkhd) / 1024,
        .descriptors = count_paths("/proc/self/fd/*"),
        .threads = count_paths("/proc/self/task/*"),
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
