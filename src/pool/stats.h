/* Adding up the counters. Both need the lock. */
#ifndef PQPOOL_POOL_STATS_H
#define PQPOOL_POOL_STATS_H

#include "pool/pool.h"

pqpool_stats stats_gather(pqpool *pool);

/* Keeps the older usage sample between one and two minutes old. */
void stats_sample_usage(pqpool *pool, nanos now);

#endif
