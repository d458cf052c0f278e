/* Acquires for event loops. */
#ifndef PQPOOL_POOL_LOOP_H
#define PQPOOL_POOL_LOOP_H

#include "pool/pool.h"

/* With the lock held, once closed: takes back the connections that no loop has collected yet. */
void loops_refuse_uncollected(pqpool *pool, nanos now);

#endif
