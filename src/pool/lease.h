/* What the library's own borrowers need of leases, beyond the public calls. */
#ifndef PQPOOL_POOL_LEASE_H
#define PQPOOL_POOL_LEASE_H

#include "pool/pool.h"

/* pqpool_acquire by a deadline, or by acquire_timeout if that is 0. */
pqpool_status acquire_by(pqpool *pool, nanos deadline, bool always_poll, pqpool_lease *lease,
                         pqpool_error *err, const char *site);

/* pqpool_release for the pool's own leases, whose open transactions are no news. */
void release_quietly(pqpool_lease *lease);

/* pqpool_set_deadline, with a moment in place of a timeout. */
pqpool_status lease_set_deadline(const pqpool_lease *lease, nanos deadline);

/* What pqpool_release will say of a revoked lease; PQPOOL_OK for any other. */
pqpool_status lease_revocation(const pqpool_lease *lease);

#endif
