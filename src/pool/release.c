/* The ways a lease ends: release, discard and detach. */
#include "core/control.h"
#include "core/lending.h"
#include "core/parking.h"
#include "pool/borrow.h"
#include "pool/connection.h"
#include "pool/explain.h"
#include "pool/habit.h"
#include "pool/lease.h"
#include "session/chores.h"
#include "session/reset.h"

#include <sched.h>
#include <sys/epoll.h>

/* Long enough that a run of large queries does not reconnect for each. */
#define BLOAT_GRACE (10 * SECOND)

typedef enum { END_RELEASE, END_QUIETLY, END_DISCARD, END_DETACH } lease_end;

/* What a lease's end asks of the pool. */
typedef struct {
    pqpool_status status;
    const char *complaint; /* for the log */
    bool close;
    pqpool_close_reason reason;
    bool chore_sent;
    unsigned marks;
    PGconn *detached;
} verdict;

static verdict closing(pqpool_close_reason reason) {
    return (verdict){.close = true, .reason = reason};
}

static verdict judge(session *self, lease_end how) {
    const leftover left = session_inspect(self);
    self->needs_cancel = left == LEFT_UNFINISHED || left == LEFT_FREED;
    verdict result = {0};
    if (left == LEFT_FREED) {
        result = closing(PQPOOL_CLOSE_DISCARDED);
        result.status = PQPOOL_EMISUSE;
        result.complaint = "was closed with PQfinish; use pqpool_discard or pqpool_detach";
    } else if (how == END_DETACH) {
        result = closing(PQPOOL_CLOSE_DETACHED);
        self->needs_cancel = false;
    } else if (left == LEFT_BROKEN) {
        result = closing(PQPOOL_CLOSE_BROKEN);
    } else if (how == END_DISCARD || left == LEFT_REPLACED) {
        result = closing(PQPOOL_CLOSE_DISCARDED);
    } else if (left == LEFT_UNFINISHED) {
        result = closing(PQPOOL_CLOSE_UNFINISHED);
        result.status = PQPOOL_EUNCERTAIN;
        result.complaint =
            "came back with unread results, a COPY or a pipeline; it is cancelled and "
            "closed. Call PQgetResult until it returns NULL before you release";
    } else if (left == LEFT_IN_TRANSACTION) {
        result = self->marks & MARK_REPLACED ? closing(PQPOOL_CLOSE_DISCARDED) : result;
        result.status = PQPOOL_EROLLEDBACK;
        result.complaint = "came back in an open transaction, which is rolled back; COMMIT before "
                           "you release, or use pqpool_transact";
    }
    return how == END_QUIETLY ? (verdict){.close = result.close, .reason = result.reason} : result;
}

static bool passes_hook(connection *conn) {
    const lease_hook hook = pool_hooks(conn->pool)->on_return;
    if (!hook || !session_is_quiet(&conn->session)) {
        return true;
    }
    return connection_passes(conn, hook,
                             clock_now() + conn->pool->config.options.validation_timeout) &&
           session_is_reusable(&conn->session);
}

/* Sends the reset, unless the connection is about to close, which does as well. */
static void tidy(connection *conn, verdict *result) {
    pqpool *const pool = conn->pool;
    session *const self = &conn->session;
    if (!passes_hook(conn)) {
        result->close = true;
        result->reason = PQPOOL_CLOSE_HOOK;
        return;
    }
    if ((int64_t)conn->slot.uses >= pool->config.options.max_uses || pool->core.closed) {
        result->close = true;
        result->reason = pool->core.closed ? PQPOOL_CLOSE_SHUTDOWN : PQPOOL_CLOSE_USES;
        return;
    }
    session_restore_modes(self);
    if (reset_is_needed(self)) {
        self->todo |= CHORE_RESET;
    }
    if (session_resets(self) && self->marks & (MARK_DIRTY | MARK_WAS_RESET)) {
        tally(&conn->resets, 1);
    }
    const chores_state state = chores_begin(self);
    result->chore_sent = chores_are_waiting(state);
    /* After SQL the next lease is timed too, which costs little beside a query. */
    const bool plain = !(self->marks & MARK_USED) && !pool->watches_leases &&
                       pool->config.options.lease_timeout == OFF;
    conn->trusted_until = plain ? conn->checked_until : 0;
}

static bool turn_is_over(const pqpool *pool, nanos now) {
    return lending_turn_is_over(&pool->core, this_thread.turn_began_at, sched_getcpu(), now);
}

static pqpool_status return_under_lock(connection *conn, verdict *result) {
    pqpool *const pool = conn->pool;
    slot *const record = &conn->slot;
    core *const state = &pool->core;
    pool_lock(pool);
    const nanos now = clock_now();
    const holder_text holder = result->complaint ? explain_holder(conn, now) : (holder_text){""};
    if (state_of(record) == SLOT_REVOKED) {
        conn->session.conn = result->detached ? result->detached : conn->session.conn;
        conn->session.needs_cancel = false;
        *result = (verdict){.status = record->revoked_as};
    } else {
        if (result->close) {
            /* A borrower who took the socket away outranks any earlier reason, such as the hang-up
             * that this caused. */
            const bool taken = !conn->session.conn || result->marks & MARK_REPLACED;
            slot_retire_at(record, taken ? -1 : 0, result->reason);
        }
        if (result->detached) {
            conn->socket = (socket_id){0}; /* so that a forked child keeps it */
        }
        if (result->marks & MARK_BLOATED) {
            slot_retire_at(record, now + BLOAT_GRACE, PQPOOL_CLOSE_BLOATED);
        }
        if (result->marks & MARK_READ_ONLY && role_is_for_writing(conn->session.role)) {
            control_assign(state, ERRAND_CHECK_ROLE, record->host, now);
        }
        connection_report(conn, now);
    }
    state->counts.rollbacks += result->status == PQPOOL_EROLLEDBACK;
    const bool contended = state->admission.waiters.count > 0;
    const bool coming_back = contended && habit_predicts_return() && !turn_is_over(pool, now) &&
                             parking_gate_is_open(state, clock_coarse());
    /* Once the slot is back, nothing else keeps the pool from being freed. */
    if (result->complaint) {
        pool_retain(pool);
    }
    lending_return(state, record, result->chore_sent, coming_back, now);
    pool_unlock(pool);
    if (result->complaint) {
        POOL_WARN(pool, result->status == PQPOOL_EROLLEDBACK ? TOPIC_ROLLBACK : TOPIC_MISUSE,
                  "the connection of %s, %s", holder.text, result->complaint);
        pool_drop(pool);
    }
    if (contended) {
        this_thread.released_at = clock_now();
    }
    return result->status;
}

/* Of all the copies of a lease, one gets to end it. */
static bool claim(connection *conn, uint64_t ticket) {
    const uint64_t word = conn->slot.word;
    const slot_state state = word_state(word);
    return word_ticket(word) == ticket &&
           (state == SLOT_LENT || state == SLOT_REVOKED || state == SLOT_ORPHAN) &&
           atomic_compare_exchange_strong(&conn->slot.stamp, &ticket, 0);
}

static void record_hold(connection *conn, pqpool_status status, nanos now) {
    if (conn->session.marks & (MARK_TIMED | MARK_USED)) {
        const nanos held = now - conn->slot.lent_at;
        histogram_record(&conn->holds, held);
        pool_observe(conn->pool, (pqpool_event){.kind = PQPOOL_EVENT_RELEASED,
                                                .status = status,
                                                .connection_id = conn->id,
                                                .duration_ns = held,
                                                .site = conn->slot.site});
    }
}

__attribute__((noinline)) static pqpool_status end_lease(connection *conn, uint64_t ticket,
                                                         lease_end how, PGconn **detached) {
    if (!claim(conn, ticket)) {
        return PQPOOL_EMISUSE;
    }
    const slot_state state = state_of(&conn->slot);
    if (state == SLOT_ORPHAN) {
        return PQPOOL_OK;
    }
    session *const self = &conn->session;
    const nanos now = clock_now();
    conn->returned_at = now;
    verdict result = judge(self, how);
    if (result.close && result.reason == PQPOOL_CLOSE_DETACHED) {
        connection_watch(conn, EPOLL_CTL_DEL, 0);
        result.detached = session_disown(self);
    } else if (!result.close && state != SLOT_REVOKED) {
        tidy(conn, &result);
    }
    const bool revoked = state_of(&conn->slot) == SLOT_REVOKED; /* perhaps during on_return */
    record_hold(conn, revoked ? conn->slot.revoked_as : result.status, now);
    if (result.close || revoked) {
        session_restore_hooks(self); /* the borrower's hooks and trace file may soon be gone */
    }
    result.marks = self->marks;
    self->marks = 0;
    const bool routine = !result.close && !result.chore_sent && result.status == PQPOOL_OK &&
                         !self->failed && !(result.marks & (MARK_BLOATED | MARK_READ_ONLY));
    if (routine && !turn_is_over(conn->pool, now) && parking_put(&conn->slot, ticket)) {
        return PQPOOL_OK;
    }
    const pqpool_status status = return_under_lock(conn, &result);
    if (detached) {
        *detached = result.detached;
    }
    return status;
}

static pqpool_status end_as(pqpool_lease *lease, lease_end how, PGconn **detached) {
    if (!lease) {
        return PQPOOL_EMISUSE;
    }
    const pqpool_lease ended = *lease;
    *lease = (pqpool_lease){0};
    return ended.private_record
               ? end_lease(ended.private_record, ended.private_ticket, how, detached)
               : PQPOOL_OK;
}

pqpool_status pqpool_release(pqpool_lease *lease) {
    connection *const conn = LIKELY(lease) ? lease->private_record : NULL;
    /* Relaxed: a live lease's holder already owns the session, and a stale one touches nothing. */
    if (LIKELY(conn) &&
        LIKELY(atomic_load_explicit(&conn->slot.word, memory_order_relaxed) ==
               lease->private_ticket) &&
        LIKELY(!conn->session.marks) && session_is_quiet(&conn->session)) {
        session_restore_modes(&conn->session);
        if (LIKELY(parking_put(&conn->slot, lease->private_ticket))) {
            *lease = (pqpool_lease){0};
            return PQPOOL_OK;
        }
    }
    return end_as(lease, END_RELEASE, NULL);
}

void release_quietly(pqpool_lease *lease) {
    end_as(lease, END_QUIETLY, NULL);
}

pqpool_status pqpool_discard(pqpool_lease *lease) {
    return end_as(lease, END_DISCARD, NULL);
}

PGconn *pqpool_detach(pqpool_lease *lease) {
    PGconn *detached = NULL;
    end_as(lease, END_DETACH, &detached);
    return detached;
}
