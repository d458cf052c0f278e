/* The steps of an acquire that blocking callers and event loops share. */
#ifndef PQPOOL_POOL_BORROW_H
#define PQPOOL_POOL_BORROW_H

#include "pool/pool.h"

/* Relaxed: `stamp` publishes the other two, and a later lease's values would only look newer. */
static inline void lease_stamp(connection *conn, uint64_t ticket, nanos now, const char *site) {
    atomic_store_explicit(&conn->slot.lent_at, now, memory_order_relaxed);
    atomic_store_explicit(&conn->slot.site, site, memory_order_relaxed);
    atomic_store_explicit(&conn->slot.stamp, ticket, memory_order_release);
}

static inline void lease_begin(connection *conn, uint64_t ticket, nanos now, const char *site,
                               pqpool_lease *lease) {
    lease_stamp(conn, ticket, now, site);
    tally(&conn->slot.uses, 1);
    *lease = (pqpool_lease){conn->session.conn, conn, ticket};
}

/* With the lock held: starts the pool if need be, and asks for a connection. */
pqpool_status borrow_request(pqpool *pool, waiter *caller, pqpool_error *err);

/*
 * Checks the caller's granted connection and fills the lease. If it is not fit to lend, returns
 * false with the lock held: the connection has been given back and the caller has asked again.
 */
bool borrow_deliver(pqpool *pool, waiter *caller, bool always_poll, pqpool_lease *lease);

/* For a caller whose answer is a failure. */
pqpool_status borrow_fail(pqpool *pool, const waiter *caller, pqpool_error *err);

#endif
