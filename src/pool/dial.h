/* One attempt's way through its hosts and addresses, up to a finished handshake. */
#ifndef PQPOOL_POOL_DIAL_H
#define PQPOOL_POOL_DIAL_H

#include "core/growth.h"
#include "pool/pool.h"
#include "session/route.h"

typedef struct {
    job job;
    /* Guarded by the pool's lock. */
    attempt attempt;
    socket_id socket; /* so that close can wake the worker, and a forked child let go of it */

    /* The worker's own. */
    route route;
    uint64_t seed;
    nanos deadline; /* of the present host */
    bool dismissed; /* told to end, which is no failure */
    pqpool_error cause;
} dialer;

/* growth_progress, under the lock. False means that the dialer is now dismissed. */
bool dial_progress(dialer *self, attempt_phase phase);

/* NULL if dismissed, or with `cause` set. */
PGconn *dial(dialer *self);

#endif
