/* The one long-lived thread: timers, chores and hang-ups. It never blocks, and runs no hook. */
#ifndef PQPOOL_POOL_MAINTENANCE_H
#define PQPOOL_POOL_MAINTENANCE_H

#include "pool/pool.h"

/* With the lock held. Does nothing if the pool has started or closed. */
pqpool_status maintenance_start(pqpool *pool, pqpool_error *err);

void maintenance_close_descriptors(pqpool *pool);

#endif
