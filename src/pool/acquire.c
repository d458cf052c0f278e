/* Blocking acquires: the parked connection if this thread has one, and otherwise the queue. */
#include "core/lending.h"
#include "core/parking.h"
#include "pool/borrow.h"
#include "pool/habit.h"
#include "pool/lease.h"

/* As a timeout: acquire_timeout. */
#define BY_OPTION ((nanos)-1)

_Thread_local habit this_thread __attribute__((tls_model("initial-exec")));

/* The ticket of the lease taken on `*conn`, or 0. */
static inline uint64_t take_parked(pqpool *pool, connection **conn, nanos *coarse_now) {
    *coarse_now = clock_coarse();
    /* Acquire: another thread that shares the cell may have stored a record it just made. */
    *conn = atomic_load_explicit(&pool->hints[this_thread.hint], memory_order_acquire);
    return LIKELY(*conn) && LIKELY(parking_gate_is_open(&pool->core, *coarse_now))
               ? parking_take(&(*conn)->slot)
               : 0;
}

static void remember(pqpool *pool, connection *conn) {
    static _Atomic uint32_t threads_seen;
    if (!this_thread.hint) {
        this_thread.hint = 1 + threads_seen++ % (HINTS - 1);
    }
    /* Storing only a change keeps the line in other threads' caches. */
    if (pool->hints[this_thread.hint] != conn) {
        pool->hints[this_thread.hint] = conn;
    }
}

/* Called with the lock held, which it releases. */
static void await_answer(pqpool *pool, sleeper *self) {
    waiter *const caller = &self->waiter;
    nanos ring = caller->overtakable_until
                     ? min_of(caller->deadline, caller->arrived_at + OVERTAKEN_AT_MOST)
                     : caller->deadline;
    self->signal = SIGNAL_AWAKE;
    pool_unlock(pool);
    for (;;) {
        uint32_t signal = SIGNAL_AWAKE;
        if (!atomic_compare_exchange_strong(&self->signal, &signal, SIGNAL_ASLEEP) &&
            signal == SIGNAL_ANSWERED) {
            return;
        }
        futex_wait(&self->signal, SIGNAL_ASLEEP, ring);
        if (self->signal != SIGNAL_ANSWERED && clock_now() >= ring) {
            pool_lock(pool);
            if (caller->queued) {
                lending_wake_up(&pool->core, caller, clock_now());
            }
            pool_unlock(pool);
            ring = caller->deadline;
        }
    }
}

static pqpool_status queue_for_lease(pqpool *pool, sleeper *self, bool always_poll,
                                     pqpool_lease *lease, pqpool_error *err) {
    waiter *const caller = &self->waiter;
    do {
        await_answer(pool, self);
        if (caller->status != PQPOOL_OK) {
            return borrow_fail(pool, caller, err);
        }
    } while (!borrow_deliver(pool, caller, always_poll, lease));
    remember(pool, lease->private_record);
    if (!caller->overtook) {
        this_thread.turn_began_at = caller->granted->lent_at;
    }
    return PQPOOL_OK;
}

__attribute__((noinline)) static pqpool_status acquire_slowly(pqpool *pool, connection *parked,
                                                              uint64_t ticket, nanos timeout,
                                                              bool always_poll, pqpool_lease *lease,
                                                              pqpool_error *err, const char *site) {
    if (lease) {
        *lease = (pqpool_lease){0};
    }
    if (!pool || !lease) {
        return error_required(err, "pool and lease");
    }
    const nanos now = clock_now();
    habit_note_acquire(now);
    sleeper self = {
        .waiter = {
            .site = site,
            .arrived_at = now,
            .deadline =
                after(now, timeout == BY_OPTION ? pool->config.options.acquire_timeout : timeout),
            .granted = ticket ? &parked->slot : NULL,
            .ticket = ticket,
        }};
    if (ticket && borrow_deliver(pool, &self.waiter, always_poll, lease)) {
        return PQPOOL_OK;
    }
    /* The closer may free the pool as soon as it has woken us. */
    pool_retain(pool);
    pqpool_status status = PQPOOL_OK;
    if (!ticket) {
        pool_lock(pool);
        status = borrow_request(pool, &self.waiter, err);
    }
    if (status == PQPOOL_OK) {
        status = queue_for_lease(pool, &self, always_poll, lease, err);
    } else {
        pool_unlock(pool);
    }
    pool_drop(pool);
    return status;
}

__attribute__((always_inline)) static inline pqpool_status
acquire(pqpool *pool, nanos timeout, pqpool_lease *lease, pqpool_error *err, const char *site) {
    connection *conn = NULL;
    nanos coarse_now = 0;
    const uint64_t ticket =
        LIKELY(pool) && LIKELY(lease) ? take_parked(pool, &conn, &coarse_now) : 0;
    /* Its status was read when it was parked, and only a stray PQfinish can have changed that. */
    if (LIKELY(ticket) && LIKELY(coarse_now < conn->trusted_until) &&
        LIKELY(!this_thread.released_at) && LIKELY(conn->session.conn)) {
        tally(&conn->waits.buckets[0], 1);
        lease_begin(conn, ticket, coarse_now, site, lease);
        return PQPOOL_OK;
    }
    return acquire_slowly(pool, conn, ticket, timeout, false, lease, err, site);
}

pqpool_status pqpool_acquire_at(pqpool *pool, pqpool_lease *lease, pqpool_error *err,
                                const char *site) {
    return acquire(pool, BY_OPTION, lease, err, site);
}

pqpool_status pqpool_acquire_timed_at(pqpool *pool, int timeout_ms, pqpool_lease *lease,
                                      pqpool_error *err, const char *site) {
    return acquire(pool, from_timeout_ms(timeout_ms), lease, err, site);
}

pqpool_status acquire_by(pqpool *pool, nanos deadline, bool always_poll, pqpool_lease *lease,
                         pqpool_error *err, const char *site) {
    const nanos timeout = deadline ? max_of(deadline - clock_now(), 0) : BY_OPTION;
    connection *conn = NULL;
    nanos coarse_now = 0;
    const uint64_t ticket = take_parked(pool, &conn, &coarse_now);
    return acquire_slowly(pool, conn, ticket, timeout, always_poll, lease, err, site);
}
