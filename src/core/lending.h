/* Who gets which connection, and what becomes of one that comes back. */
#ifndef PQPOOL_CORE_LENDING_H
#define PQPOOL_CORE_LENDING_H

#include "core/core.h"

/* A reply that no borrower collects is collected this soon, so that a failure frees its locks. */
#define COLLECT_WITHIN (25 * MILLISECOND)

/* How long a thread that keeps coming back may keep its connection from a waiter. */
#define HANDOVER_AFTER (5 * MILLISECOND)
/* When the oldest waiter takes back a connection kept by a thread that did not return after all. */
#define OVERTAKEN_AT_MOST (HANDOVER_AFTER + MILLISECOND)
/* Promise 5's 10 ms, less room for a late tick. It binds only if the waiter's own timer is late. */
#define OVERTAKE_WINDOW (8 * MILLISECOND)

/*
 * Whether a releasing thread must now serve the oldest waiter. Needs no lock. It yields early if
 * its turn has been long, which evens out the threads' shares, or if it runs on the waiter's CPU,
 * which saves wake-ups across cores.
 */
static inline bool lending_turn_is_over(const core *state, nanos began_at, int cpu, nanos now) {
    const nanos early = (now - began_at) / 4 + (cpu == state->handover_cpu ? 250 * MICROSECOND : 0);
    return now + early >= state->handover_at;
}

/* Every event that frees a permit or a connection, or changes the queue's head, ends here (I6). */
void lending_dispatch(core *state, nanos now);

/* The caller ends up queued or answered. `may_overtake` is parking_gate_is_open(). */
void lending_request(core *state, waiter *caller, bool may_overtake, nanos now);

/* As lending_request, for a caller whose connection failed its check and has been given back. */
void lending_request_again(core *state, waiter *caller, nanos now);

/* A queued caller's own timer rang: it is overtaken no longer, and may have timed out. */
void lending_wake_up(core *state, waiter *caller, nanos now);

void lending_withdraw(core *state, waiter *caller, nanos now);
void lending_expire_loop_waiters(core *state, nanos now);
void lending_refuse_all(core *state, pqpool_status status);

/*
 * Ends a lease, revoked or not. `chore_sent`: a reply is now pending. `coming_back`: the gate is
 * open and this thread is expected to borrow again at once, so no waiter is woken for the slot.
 */
void lending_return(core *state, slot *record, bool chore_sent, bool coming_back, nanos now);

/*
 * Undoes a grant that was never delivered; a dispatch must follow. With `tend`, the maintenance
 * thread takes over the wait for the connection's reply.
 */
void lending_take_back(core *state, slot *record, bool tend, nanos now);

/* Takes the permit from a pinned lease; its borrower still has to end it. */
void lending_revoke(core *state, slot *record, pqpool_status status, nanos now);

#endif
