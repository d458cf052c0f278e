#include "pool/borrow.h"

#include "core/lending.h"
#include "core/parking.h"
#include "pool/connection.h"
#include "pool/explain.h"
#include "pool/maintenance.h"
#include "session/chores.h"

#include <sched.h>

/* Waiting for one reply here saves two thread switches. After this, take whichever comes first. */
#define REPLY_PATIENCE MILLISECOND
#define HOOK_GRACE (20 * MILLISECOND)

pqpool_status borrow_request(pqpool *pool, waiter *caller, pqpool_error *err) {
    const pqpool_status status = maintenance_start(pool, err);
    if (status == PQPOOL_OK) {
        const nanos coarse_now = clock_coarse();
        caller->cpu = sched_getcpu();
        if (!caller->from_loop && pool->overtake_span > 0) {
            caller->overtakable_until = coarse_now + pool->overtake_span;
        }
        lending_request(&pool->core, caller, parking_gate_is_open(&pool->core, coarse_now),
                        caller->arrived_at);
    }
    return status;
}

/* Longer where the queue is that slow anyway: a timer past the next tick is cheaper to set. */
static nanos reply_deadline(const waiter *caller) {
    const nanos now = clock_now();
    const bool slow_queue = caller->overtook || now - caller->arrived_at >= HANDOVER_AFTER;
    return min_of(now + (slow_queue ? HANDOVER_AFTER : REPLY_PATIENCE), caller->deadline);
}

static chores_state check(connection *conn, const waiter *caller, bool always_poll) {
    session *const self = &conn->session;
    /* Read before the poll, so that the window cannot start after the socket was seen. */
    const nanos coarse_now = clock_coarse();
    if (!self->current && !always_poll && coarse_now < conn->checked_until) {
        return chores_begin(self); /* has none, so this is PQstatus */
    }
    const bool may_wait = self->current && caller->last_resort && !caller->from_loop;
    const chores_state state = chores_advance(self, may_wait ? reply_deadline(caller) : 0);
    conn->checked_until = state == CHORES_DONE ? coarse_now + conn->pool->check_span : 0;
    return state;
}

static bool passes_hook(connection *conn, const waiter *caller) {
    const lease_hook hook = pool_hooks(conn->pool)->on_borrow;
    if (!hook) {
        return true;
    }
    const nanos now = clock_now();
    lease_stamp(conn, caller->ticket, now, caller->site);
    /* A caller that would not wait for a connection still waits for its own hook. */
    const bool timed = caller->deadline > caller->arrived_at && !caller->from_loop;
    return connection_passes(conn, hook,
                             timed ? max_of(caller->deadline, now + HOOK_GRACE)
                                   : now + conn->pool->config.options.validation_timeout);
}

bool borrow_deliver(pqpool *pool, waiter *caller, bool always_poll, pqpool_lease *lease) {
    connection *const conn = connection_of(caller->granted);
    const chores_state state = check(conn, caller, always_poll);
    const bool ready = state == CHORES_DONE && !conn->slot.errands && !pool->core.closed &&
                       !conn->session.lock_blocked;
    if (ready && passes_hook(conn, caller)) {
        const nanos now = clock_now();
        conn->session.marks |= MARK_TIMED;
        histogram_record(&conn->waits, now - caller->arrived_at);
        lease_begin(conn, caller->ticket, now, caller->site, lease);
        pool_observe(pool, (pqpool_event){.kind = PQPOOL_EVENT_ACQUIRED,
                                          .connection_id = conn->id,
                                          .duration_ns = now - caller->arrived_at,
                                          .site = caller->site});
        return true;
    }
    pool_lock(pool);
    const nanos now = clock_now();
    if (ready) {
        slot_retire_at(&conn->slot, 0, PQPOOL_CLOSE_HOOK);
    }
    connection_report(conn, now);
    conn->slot.reply_pending = chores_are_waiting(state);
    lending_take_back(&pool->core, &conn->slot,
                      conn->slot.reply_pending && (caller->last_resort || caller->from_loop), now);
    lending_request_again(&pool->core, caller, now);
    *lease = (pqpool_lease){0};
    return false;
}

pqpool_status borrow_fail(pqpool *pool, const waiter *caller, pqpool_error *err) {
    pqpool_error cause;
    if (err || pool->config.hooks.observe) {
        pool_lock(pool);
        const nanos now = clock_now();
        explain_failure(pool, caller, now, &cause);
        pool_unlock(pool);
        error_copy(err, &cause);
        pool_observe(pool, (pqpool_event){.kind = PQPOOL_EVENT_ACQUIRE_FAILED,
                                          .status = caller->status,
                                          .duration_ns = now - caller->arrived_at,
                                          .site = caller->site,
                                          .message = cause.message});
    }
    return caller->status;
}
