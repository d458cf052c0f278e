/* What pqpool_exec and pqpool_transact share: a lease under one deadline. */
#ifndef PQPOOL_QUERY_CALL_H
#define PQPOOL_QUERY_CALL_H

#include "pool/lease.h"
#include "query/batch.h"

typedef struct {
    pqpool *pool;
    const char *site;
    nanos deadline; /* 0: the pool's own timeouts */
    pqpool_lease lease;
    bool retained;
    bool always_poll; /* ignore check_window */
    pqpool_error cause;
} call;

/* A connection that dies before anything ran is replaced this often, and then it is an outage. */
enum { MOST_REPLACEMENTS = 3 };

void call_start(call *self, pqpool *pool, int timeout_ms, const char *site);

/* Nothing is to be sent unless this returns PQPOOL_OK. */
pqpool_status call_borrow(call *self);

/* Releases the lease before another attempt. */
void call_let_go(call *self);

static inline session *call_session(const call *self) {
    return &self->lease.private_record->session;
}

/*
 * Completes `cause`, which says why the link failed. `in_doubt`: the server may have committed.
 * Otherwise the status is the revocation's, or EUNAVAILABLE.
 */
pqpool_status call_lost(call *self, bool in_doubt);

/* PQPOOL_EQUERY if the server refused the batch, and otherwise as call_lost. */
pqpool_status call_fail(call *self, const batch *work, bool in_doubt);

pqpool_status call_end(call *self, pqpool_status status, pqpool_error *err);

#endif
