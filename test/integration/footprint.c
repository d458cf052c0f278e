#include "footprint.h"

#include "pools.h"

footprint footprint_without_a_pool(const char *conninfo) {
    /* A first pool starts whatever threads the runtime keeps for itself, such as TSan's. */
    close_pool(open_pool(conninfo, NULL));
    pause_ms(20);
    return (footprint){thread_count(), descriptor_count()};
}

bool footprint_is_within(footprint limit) {
    return thread_count() <= limit.threads && descriptor_count() <= limit.descriptors;
}
