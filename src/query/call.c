#include "query/call.h"

#include <string.h>

void call_start(call *self, pqpool *pool, int timeout_ms, const char *site) {
    self->pool = pool;
    self->site = site;
    self->deadline = timeout_ms ? after(clock_now(), from_timeout_ms(timeout_ms)) : 0;
    self->lease = (pqpool_lease){0};
    self->retained = false;
    self->always_poll = false;
}

static pqpool_status too_late(call *self) {
    return error_set(&self->cause, PQPOOL_ETIMEOUT,
                     "pool \"%s\": the deadline passed before anything was sent",
                     self->pool->config.options.name);
}

pqpool_status call_borrow(call *self) {
    const pqpool_status status = acquire_by(self->pool, self->deadline, self->always_poll,
                                            &self->lease, &self->cause, self->site);
    if (status != PQPOOL_OK || !self->deadline) {
        return status;
    }
    if (clock_now() >= self->deadline) {
        return too_late(self);
    }
    lease_set_deadline(&self->lease, self->deadline); /* a revoked lease fails when it is used */
    return PQPOOL_OK;
}

void call_let_go(call *self) {
    /* Between leases, nothing else would keep another thread from freeing the pool. */
    if (!self->retained) {
        self->retained = true;
        pool_retain(self->pool);
    }
    release_quietly(&self->lease);
}

pqpool_status call_lost(call *self, bool in_doubt) {
    const pqpool_status revoked = lease_revocation(&self->lease);
    const pqpool_error detail = self->cause;
    const pqpool_status status = in_doubt  ? PQPOOL_EUNCERTAIN
                                 : revoked ? revoked
                                           : PQPOOL_EUNAVAILABLE;
    error_set(&self->cause, status, "pool \"%s\": %s: %s", self->pool->config.options.name,
              in_doubt ? "the work was sent, and may or may not be committed"
                       : "nothing was committed",
              revoked ? pqpool_strerror(revoked) : detail.message);
    error_set_sqlstate(&self->cause, detail.sqlstate);
    return status;
}

pqpool_status call_fail(call *self, const batch *work, bool in_doubt) {
    batch_explain(work, PQPOOL_EQUERY, &self->cause);
    /* Behind a pooler, a revocation's cancel comes before its cut. */
    const bool revoked =
        strcmp(self->cause.sqlstate, "57014") == 0 && lease_revocation(&self->lease) != PQPOOL_OK;
    return batch_was_refused(work) && !revoked ? PQPOOL_EQUERY : call_lost(self, in_doubt);
}

pqpool_status call_end(call *self, pqpool_status status, pqpool_error *err) {
    release_quietly(&self->lease);
    if (self->retained) {
        pool_drop(self->pool);
    }
    return status == PQPOOL_OK ? status : error_copy(err, &self->cause);
}
