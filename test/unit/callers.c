/* The simulated world's borrowers: threads and event loops. */
#include "core/lending.h"
#include "core/parking.h"
#include "world.h"

static void ask(world *w, fake_caller *caller) {
    static const nanos TIMEOUTS[] = {0, 2 * MILLISECOND, 100 * MILLISECOND, 5 * SECOND};
    waiter *const self = &caller->waiter;
    *self = (waiter){.from_loop = pick(w, 4) == 0, .arrived_at = ++w->now};
    self->deadline = w->now + (w->calm ? 5 * SECOND : TIMEOUTS[pick(w, COUNT_OF(TIMEOUTS))]);
    const bool open = parking_gate_is_open(&w->core, w->now);
    if (caller->hint && open && !self->from_loop && (self->ticket = parking_take(caller->hint))) {
        self->granted = caller->hint;
        caller->state = CALLER_GRANTED;
        return;
    }
    self->overtakable_until = self->from_loop ? 0 : w->now + OVERTAKE_WINDOW;
    caller->state = CALLER_WAITING;
    lending_request(&w->core, self, open, w->now);
}

static void wait_on(world *w, fake_caller *caller) {
    waiter *const self = &caller->waiter;
    if (self->from_loop && !w->calm && pick(w, 20) == 0) {
        lending_withdraw(&w->core, self, w->now);
        caller->state = CALLER_RESTING;
    } else if (!self->from_loop &&
               w->now >= min_of(self->deadline,
                                self->overtakable_until ? self->overtakable_until : NEVER)) {
        lending_wake_up(&w->core, self, w->now);
    }
}

static void check(world *w, fake_caller *caller) {
    waiter *const self = &caller->waiter;
    slot *const record = self->granted;
    fake_connection *const conn = fake_of(record);
    record->reply_pending =
        record->reply_pending && (w->server == SERVER_SILENT || w->now < conn->reply_at);
    if (!conn->dead && !record->reply_pending && !record->errands) {
        record->lent_at = w->now;
        record->stamp = self->ticket;
        conn->borrowers++;
        w->borrows++;
        caller->hint = record;
        caller->state = CALLER_HOLDING;
        return;
    }
    if (conn->dead) {
        slot_retire_at(record, 0, PQPOOL_CLOSE_BROKEN);
    }
    lending_take_back(&w->core, record,
                      record->reply_pending && (self->last_resort || self->from_loop), w->now);
    caller->state = CALLER_WAITING;
    lending_request_again(&w->core, self, w->now);
}

static void hold(world *w, fake_caller *caller) {
    slot *const record = caller->waiter.granted;
    const int64_t choice = pick(w, w->calm ? 8 : 10);
    if (choice == 9) {
        if (parking_pin(&w->core, record, caller->waiter.ticket)) {
            record->deadline = w->now + pick(w, 20 * MILLISECOND);
            core_sweep_by(&w->core, record->deadline);
        }
        return;
    }
    fake_of(record)->borrowers--;
    caller->state = CALLER_RESTING;
    if (choice < 4 && parking_put(record, caller->waiter.ticket)) {
        return;
    }
    if (choice == 8 && state_of(record) != SLOT_REVOKED) {
        slot_retire_at(record, 0, PQPOOL_CLOSE_DISCARDED);
    }
    fake_of(record)->reply_at = w->now + pick(w, 2 * MILLISECOND);
    /* The prediction that it comes back is right only by chance. */
    lending_return(&w->core, record, choice >= 4,
                   pick(w, 2) && parking_gate_is_open(&w->core, w->now), w->now);
}

void step_caller(world *w, fake_caller *caller) {
    switch (caller->state) {
    case CALLER_RESTING:
        if (w->resting) {
            return;
        }
        ask(w, caller);
        break;
    case CALLER_WAITING:
        wait_on(w, caller);
        break;
    case CALLER_GRANTED:
        check(w, caller);
        break;
    case CALLER_HOLDING:
        hold(w, caller);
        break;
    }
    world_settle(w);
}
