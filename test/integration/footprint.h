/* Whether a pool gave back its threads and descriptors. */
#ifndef INTEGRATION_FOOTPRINT_H
#define INTEGRATION_FOOTPRINT_H

#include "process.h"

#include <stdbool.h>

typedef struct {
    int threads;
    int descriptors;
} footprint;

footprint footprint_without_a_pool(const char *conninfo);
bool footprint_is_within(footprint limit);

#endif
