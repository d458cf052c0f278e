#include "pool/lease.h"

#include "core/parking.h"
#include "pool/interrupt.h"

#include <stdio.h>

pqpool_status lease_revocation(const pqpool_lease *lease) {
    const slot *const record = &lease->private_record->slot;
    /* The state's store published the status. */
    return record->word == word_with(lease->private_ticket, SLOT_REVOKED) ? record->revoked_as
                                                                          : PQPOOL_OK;
}

/* PQPOOL_OK means that the lease is out and pinned, and that the lock is held. */
static pqpool_status lock_lease(const pqpool_lease *lease) {
    connection *const conn = lease ? lease->private_record : NULL;
    if (!conn || state_of(&conn->slot) == SLOT_ORPHAN) {
        return PQPOOL_EMISUSE;
    }
    pool_lock(conn->pool);
    if (parking_pin(&conn->pool->core, &conn->slot, lease->private_ticket)) {
        return PQPOOL_OK;
    }
    const pqpool_status revocation = lease_revocation(lease);
    pool_unlock(conn->pool);
    return revocation == PQPOOL_OK ? PQPOOL_EMISUSE : revocation;
}

pqpool_status lease_set_deadline(const pqpool_lease *lease, nanos deadline) {
    const pqpool_status status = lock_lease(lease);
    if (status == PQPOOL_OK) {
        connection *const conn = lease->private_record;
        conn->slot.deadline = deadline;
        core_sweep_by(&conn->pool->core, deadline);
        pool_unlock(conn->pool);
    }
    return status;
}

pqpool_status pqpool_set_deadline(pqpool_lease *lease, int timeout_ms) {
    return lease_set_deadline(lease, after(clock_now(), from_timeout_ms(timeout_ms)));
}

pqpool_status pqpool_cancel(const pqpool_lease *lease) {
    const pqpool_status status = lock_lease(lease);
    if (status != PQPOOL_OK) {
        return status == PQPOOL_EMISUSE ? status : PQPOOL_OK; /* revoking has cancelled already */
    }
    connection *const conn = lease->private_record;
    pqpool *const pool = conn->pool;
    canceller *const key = canceller_retain(conn->canceller);
    slot_retire_at(&conn->slot, 0, PQPOOL_CLOSE_DISCARDED);
    pool_unlock(pool);
    const bool started = cancel_start(pool, key);
    canceller_drop(key);
    return started ? PQPOOL_OK : PQPOOL_ENOMEM;
}

pqpool_status pqpool_label(pqpool_lease *lease, const char *label) {
    if (!label || lock_lease(lease) != PQPOOL_OK) {
        return PQPOOL_EMISUSE;
    }
    connection *const conn = lease->private_record;
    snprintf(conn->label, sizeof conn->label, "%s", label);
    conn->labelled_ticket = lease->private_ticket;
    pool_unlock(conn->pool);
    return PQPOOL_OK;
}
