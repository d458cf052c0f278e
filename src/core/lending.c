#include "core/lending.h"

#include "core/deque.h"
#include "core/parking.h"

/* No reply comes sooner than this, even from a server on the same machine. */
#define SOONEST_REPLY (10 * MICROSECOND)

static void answer(core *state, waiter *caller, pqpool_status status) {
    if (caller->queued) {
        semaphore_dequeue(&state->admission, caller);
    }
    caller->status = status;
    list_append(&state->answered, &caller->link);
}

static void refuse(core *state, waiter *caller, pqpool_status status) {
    state->counts.refusals++;
    caller->refused = true;
    answer(state, caller, status);
}

static void time_out(core *state, waiter *caller) {
    const bool waited = caller->deadline > caller->arrived_at;
    pqpool_status status = PQPOOL_ETIMEOUT;
    if (!state->suspended && state->live == 0 && state->outage.ongoing) {
        status = state->outage.last.status;
    } else if (!state->suspended && waited && state->admission.taken < state->options->max_size &&
               (state->live == 0 || state->admission.taken == 0)) {
        status = PQPOOL_EUNAVAILABLE;
    }
    state->counts.timeouts++;
    answer(state, caller, status);
}

static slot *find_connection(core *state, const waiter *caller, nanos now) {
    for (;;) {
        slot *const choice =
            semaphore_has_permit(&state->admission)
                ? deque_choose(&state->idle, state->options->order == ORDER_LIFO, now)
                : NULL;
        if (choice && choice->reply_pending && caller->from_loop) {
            slot_tend(state, choice, now); /* a loop cannot wait for the reply */
        } else if (choice || !state->parkable.first) {
            return choice;
        } else {
            /* Each slot leaves the list once for each time it joined, so this is O(1) amortized. */
            parking_recall(state, slot_of(state->parkable.first), now);
        }
    }
}

static bool try_grant(core *state, waiter *caller, nanos now) {
    slot *const record = find_connection(state, caller, now);
    if (!record) {
        return false;
    }
    answer(state, caller, PQPOOL_OK);
    caller->last_resort = state->idle.count == 1 || !slot_is_ripe(record, now);
    slot_move(state, record, SLOT_LENT);
    core_sweep_by(state, now + state->tick);
    caller->granted = record;
    caller->ticket = ticket_of(record);
    if (state->live - state->admission.taken < state->options->min_idle &&
        state->parkable.count <= 1) {
        core_consider_growth(state);
    }
    return true;
}

/* Storing only a change keeps the line in the fast path's caches. */
static void publish(_Atomic int64_t *shared, int64_t value) {
    if (*shared != value) {
        *shared = value;
    }
}

static void set_gate(core *state) {
    const waiter *const oldest = semaphore_oldest(&state->admission);
    publish(&state->gate, oldest ? oldest->overtakable_until : NEVER);
    publish(&state->handover_at, !oldest                     ? NEVER
                                 : oldest->overtakable_until ? oldest->arrived_at + HANDOVER_AFTER
                                                             : 0);
    publish(&state->handover_cpu, oldest ? oldest->cpu : 0);
}

void lending_dispatch(core *state, nanos now) {
    waiter *oldest;
    while ((oldest = semaphore_oldest(&state->admission)) && try_grant(state, oldest, now)) {
    }
    if (oldest) {
        core_consider_growth(state);
    }
    set_gate(state);
}

/* The status that a newcomer is refused with, or PQPOOL_OK. */
static pqpool_status refusal_now(const core *state, nanos now) {
    const outage_state *const outage = &state->outage;
    if (state->closed) {
        return PQPOOL_ECLOSED;
    }
    if (state->suspended || state->live > 0 || !outage->ongoing) {
        return PQPOOL_OK;
    }
    const nanos unreachable_for = now - max_of(outage->since, state->dark_since);
    return outage->definite || unreachable_for > state->options->acquire_timeout
               ? outage->last.status
               : PQPOOL_OK;
}

static void enqueue(core *state, waiter *caller, bool returning, nanos now) {
    semaphore_enqueue(&state->admission, caller, returning);
    lending_dispatch(state, now);
    if (!caller->queued) {
        return;
    }
    const bool too_many =
        !returning && (int64_t)state->admission.waiters.count > state->options->max_waiters;
    if (now >= caller->deadline || too_many) {
        if (now >= caller->deadline) {
            time_out(state, caller);
        } else {
            refuse(state, caller, PQPOOL_EQUEUE_FULL);
        }
        /* Callers that never queue must still make the pool grow. */
        state->owed = max_of(state->owed, state->live < state->options->max_size);
        set_gate(state);
    } else if (caller->from_loop) {
        state->loop_deadline = min_of(state->loop_deadline, caller->deadline);
        core_sweep_by(state, caller->deadline);
    }
}

void lending_request(core *state, waiter *caller, bool may_overtake, nanos now) {
    const pqpool_status refusal = refusal_now(state, now);
    if (refusal != PQPOOL_OK) {
        refuse(state, caller, refusal);
        return;
    }
    if (may_overtake && (!caller->from_loop || state->admission.waiters.count == 0)) {
        /* Threads that take turns should share a connection, not keep one warm each. */
        parking_recall_recent(state, now);
        if (try_grant(state, caller, now)) {
            caller->overtook = state->admission.waiters.count > 0;
            return;
        }
    }
    enqueue(state, caller, false, now);
}

void lending_request_again(core *state, waiter *caller, nanos now) {
    caller->granted = NULL;
    caller->overtook = false;
    caller->overtakable_until = 0;
    if (state->closed) {
        refuse(state, caller, PQPOOL_ECLOSED);
    } else {
        enqueue(state, caller, true, now);
    }
}

void lending_wake_up(core *state, waiter *caller, nanos now) {
    caller->overtakable_until = 0;
    lending_dispatch(state, now);
    if (caller->queued && now >= caller->deadline) {
        time_out(state, caller);
        set_gate(state);
    }
}

void lending_withdraw(core *state, waiter *caller, nanos now) {
    semaphore_dequeue(&state->admission, caller);
    lending_dispatch(state, now);
}

void lending_expire_loop_waiters(core *state, nanos now) {
    if (now >= state->loop_deadline) {
        state->loop_deadline = NEVER;
        for (list_node *node = state->admission.waiters.first; node;) {
            waiter *const caller = waiter_of(node);
            node = node->next;
            if (caller->from_loop && now >= caller->deadline) {
                time_out(state, caller);
            } else if (caller->from_loop) {
                state->loop_deadline = min_of(state->loop_deadline, caller->deadline);
            }
        }
        /* Deadlines that lie close together share one pass over the queue. */
        state->loop_deadline = max_of(state->loop_deadline, now + MILLISECOND);
        lending_dispatch(state, now);
    }
    core_sweep_by(state, state->loop_deadline);
}

void lending_refuse_all(core *state, pqpool_status status) {
    while (state->admission.waiters.first) {
        refuse(state, semaphore_oldest(&state->admission), status);
    }
    set_gate(state);
}

/* True if the lease had been revoked, in which case the slot is now closing. */
static bool close_if_revoked(core *state, slot *record) {
    record->deadline = 0;
    if (state_of(record) != SLOT_REVOKED) {
        return false;
    }
    slot_move(state, record, SLOT_CLOSING);
    return true;
}

void lending_return(core *state, slot *record, bool chore_sent, bool coming_back, nanos now) {
    if (close_if_revoked(state, record)) {
        return;
    }
    record->idle_since = now;
    record->reply_pending = chore_sent;
    if (chore_sent) {
        record->chore_began_at = now;
        record->ripe_at = now + SOONEST_REPLY;
        record->due_at = now + state->options->validation_timeout;
        core_sweep_by(state, now + COLLECT_WITHIN);
    }
    const bool lifo = state->options->order == ORDER_LIFO;
    const bool wanted = state->admission.waiters.count > 0 && !(coming_back && lifo);
    if (lifo && !wanted && !chore_sent && !state->suspended && !record->errands &&
        !slot_is_spent(state, record, now)) {
        slot_move(state, record, SLOT_PARKED);
        return;
    }
    slot_shelve(state, record, now);
    if (wanted || state_of(record) != SLOT_IDLE) {
        lending_dispatch(state, now);
    }
}

void lending_take_back(core *state, slot *record, bool tend, nanos now) {
    if (close_if_revoked(state, record)) {
        return;
    }
    if (tend && !slot_is_spent(state, record, now)) {
        slot_tend(state, record, now);
        return;
    }
    if (record->reply_pending) {
        record->ripe_at = now + max_of(now - record->chore_began_at, SOONEST_REPLY);
        core_sweep_by(state, now + COLLECT_WITHIN);
    }
    slot_shelve(state, record, now);
}

void lending_revoke(core *state, slot *record, pqpool_status status, nanos now) {
    record->revoked_as = status;
    record->reason = status == PQPOOL_ETIMEOUT  ? PQPOOL_CLOSE_REVOKED
                     : status == PQPOOL_ECLOSED ? PQPOOL_CLOSE_SHUTDOWN
                                                : PQPOOL_CLOSE_BROKEN;
    slot_mark_dead(state, record, now);
    slot_move(state, record, SLOT_REVOKED);
    lending_dispatch(state, now);
}
