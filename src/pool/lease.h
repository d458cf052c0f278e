/* Calls on a lease that is out. */
#ifndef PQPOOL_POOL_LEASE_H
#define PQPOOL_POOL_LEASE_H

#include "pool/pool.h"

/* pqpool_set_deadline, with a moment in place of a timeout. */
pqpool_status lease_set_deadline(const pqpool_lease *lease, nanos deadline);

/* What pqpool_release will say of a revoked lease; PQPOOL_OK for any other. */
pqpool_status lease_revocation(const pqpool_lease *lease);

#endif
