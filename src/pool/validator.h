/* Background work on free connections. Both are called with the lock held, and release it
 * meanwhile. */
#ifndef PQPOOL_POOL_VALIDATOR_H
#define PQPOOL_POOL_VALIDATOR_H

#include "pool/pool.h"

/* Takes a tended connection's chores as far as they go without waiting. */
void validator_tend(connection *conn, bool last_chance);

/* Runs the evict and validate hooks on a worker, and then the ordinary validation. */
void validator_start_hooks(connection *conn);

#endif
