#include "process.h"

#include "basics.h"

#include <glob.h>
#include <malloc.h>

static int count_paths(const char *pattern) {
    glob_t paths;
    support_require(glob(pattern, GLOB_NOSORT, NULL, &paths) == 0, pattern);
    const int count = (int)paths.gl_pathc;
    globfree(&paths);
    return count;
}

int thread_count(void) {
    return count_paths("/proc/self/task/*");
}

int descriptor_count(void) {
    return count_paths("/proc/self/fd/*");
}

double heap_bytes(void) {
    const struct mallinfo2 heap = mallinfo2();
    return (double)(heap.uordblks + heap.hblkhd);
}
