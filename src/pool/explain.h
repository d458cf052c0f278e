/* Messages that say what the pool was doing. */
#ifndef PQPOOL_POOL_EXPLAIN_H
#define PQPOOL_POOL_EXPLAIN_H

#include "pool/pool.h"

typedef struct {
    char text[200];
} holder_text;

/* With the lock held: such as `api.c:42 (checkout), held 12.3 s`, for a lease that is out or being
 * returned. */
holder_text explain_holder(const connection *conn, nanos now);

pqpool_status explain_closed(const pqpool *pool, pqpool_error *err);

/* With the lock held: why an acquire failed with `caller->status`. */
void explain_failure(pqpool *pool, const waiter *caller, nanos now, pqpool_error *err);

#endif
