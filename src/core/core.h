/*
 * The policy's state. Nothing under core/ does I/O, allocates or reads a clock: each function is
 * called with the pool's lock held (parking.h has the exceptions) and is told the time. It leaves
 * its decisions in `answered`, `doomed`, `to_tend` and the two alarms.
 */
#ifndef PQPOOL_CORE_CORE_H
#define PQPOOL_CORE_CORE_H

#include "config/options.h"
#include "core/hosts.h"
#include "core/semaphore.h"

/* Why connects fail. */
typedef struct {
    bool ongoing;
    bool definite; /* waiting will not help: the login or the configuration is refused */
    int failures;  /* in a row */
    nanos since;
    nanos last_at;
    pqpool_error last; /* kept after the outage, for reports */
} outage_state;

typedef struct {
    /* Read without the lock: newcomers may overtake while the coarse clock is below it (I5). */
    _Atomic nanos gate;
    /* Likewise, on the precise clock: from now on a release must serve the oldest waiter. */
    _Atomic nanos handover_at;
    _Atomic int64_t handover_cpu; /* where that waiter went to sleep */
    _Atomic bool closed;
    const option_set *options;

    _Alignas(CACHE_LINE) semaphore admission;
    list idle;
    list parkable; /* the parked slots and the lent ones that are not pinned */
    list vacant;
    slot *slots; /* all of them; only ever added to, at the front */
    bool suspended;

    list answered; /* waiters to wake */
    list doomed;   /* slots to close */
    list to_tend;  /* slots for the maintenance thread to take up */
    nanos sweep_at;
    nanos grow_at;
    nanos tick; /* between sweeps, while any slot is lent or parked */

    int64_t counted;
    int64_t live;
    nanos dark_since; /* when `live` last fell to 0 */
    list attempts;
    int64_t owed; /* connects wanted though nobody waits */
    int awaiting_ready;
    nanos next_attempt_at;
    nanos connected_at;
    outage_state outage;
    host_memory hosts;
    /* Connections that fail before their first use must not be replaced at full speed. */
    int stillborn; /* rounds of them in a row */
    nanos stillborn_at;
    pqpool_close_reason stillborn_reason;

    nanos loop_deadline; /* no waiter from a loop expires before this */
    nanos recheck_at;
    nanos rechecked_at;
    nanos recycle_before;
    uint64_t random;

    pqpool_stats counts; /* only the counters that change under the lock */
} core;

void core_init(core *state, const option_set *values, uint64_t seed);

/* Adds a zeroed slot to the vacant ones. */
void core_add_slot(core *state, slot *record);

/* The one place where a slot's state, its list and the counts change together (I2). */
void slot_move(core *state, slot *record, slot_state to);

void slot_doom(core *state, slot *record, pqpool_close_reason reason, nanos now);

/* The slot no longer counts as a working connection. */
void slot_mark_dead(core *state, slot *record, nanos now);

/* It closes when next free at or after `when`, unless something retires it sooner. */
void slot_retire_at(slot *record, nanos when, pqpool_close_reason reason);

/* Whether it should close rather than be lent again; if so, `record->reason` says why. */
bool slot_is_spent(core *state, slot *record, nanos now);

/* Starts the clock on a chore, for the maintenance thread to finish. */
void slot_tend(core *state, slot *record, nanos now);

/* Puts a free connection where it belongs: closed, tended or idle. */
void slot_shelve(core *state, slot *record, nanos now);

static inline void core_sweep_by(core *state, nanos when) {
    state->sweep_at = min_of(state->sweep_at, when);
}

/* The jittered pause after this many earlier failures in a row. */
nanos core_backoff(core *state, int failures);

static inline bool core_has_stillborn(const core *state, nanos now) {
    return state->stillborn > 0 && now - state->stillborn_at < 5 * SECOND;
}

/* Asks for a look at whether to connect, if a connect could begin at all. */
void core_consider_growth(core *state);

/* When the maintenance thread must next run. */
static inline nanos core_alarm(const core *state) {
    return state->to_tend.count > 0 ? 0 : min_of(state->sweep_at, state->grow_at);
}

#endif
