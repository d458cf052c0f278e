#include "core/upkeep.h"

#include "core/control.h"
#include "core/deque.h"
#include "core/lending.h"
#include "core/parking.h"

#define SHORTEST_TICK (5 * MILLISECOND)
#define RESTING_TICK (4 * SECOND)

/* Soft limits are looked at once a tick, so that an idle pool wakes rarely whatever its size. */
static void plan_next_sweep(core *state, nanos now) {
    const option_set *const values = state->options;
    const nanos shortest = min_of(min_of(values->validation_interval, values->idle_timeout),
                                  min_of(values->max_lifetime, values->leak_warning));
    const nanos resting_tick = max_of(min_of(shortest / 8, RESTING_TICK), SHORTEST_TICK);
    /* A lease on a parked slot begins unseen, so a sweep must come before it could expire. */
    state->tick = min_of(min_of(resting_tick, LONGEST_TICK), values->lease_timeout);
    state->sweep_at = now + (state->admission.taken > 0 ? state->tick : resting_tick);
}

/* Only long-unused ones count as spares here, or a trickle's own spare would close and reopen. */
static void reap(core *state, nanos now) {
    int64_t unused = 0;
    LIST_EACH (node, &state->idle) {
        if (now - slot_of(node)->idle_since < state->options->idle_timeout) {
            break;
        }
        unused++;
    }
    for (; unused > state->options->min_idle; unused--) {
        slot_doom(state, deque_coldest(&state->idle), PQPOOL_CLOSE_IDLE, now);
    }
}

sweep upkeep_begin(core *state, bool with_hooks, nanos now) {
    const sweep round = {now, now >= state->recheck_at, with_hooks};
    plan_next_sweep(state, now);
    state->grow_at = now;
    if (round.recheck) {
        state->recheck_at = NEVER;
        state->rechecked_at = now;
    }
    core_sweep_by(state, state->recheck_at);
    parking_recall_all(state, now);
    lending_dispatch(state, now);
    lending_expire_loop_waiters(state, now);
    reap(state, now);
    return round;
}

/* Otherwise makes sure that a sweep comes when it does. */
static bool has_come(core *state, nanos when, nanos now) {
    if (now < when) {
        core_sweep_by(state, when);
    }
    return now >= when;
}

static duty look_at_idle(core *state, slot *record, const sweep *round) {
    const nanos now = round->now;
    if (slot_is_spent(state, record, now)) {
        slot_doom(state, record, record->reason, now);
    } else if (record->reply_pending) {
        if (now - record->chore_began_at >= COLLECT_WITHIN / 2) {
            slot_tend(state, record, now);
        } else {
            core_sweep_by(state, now + COLLECT_WITHIN);
        }
    } else if (round->recheck ||
               now - record->validated_at >= state->options->validation_interval) {
        state->counts.validations++;
        record->validated_at = now;
        if (round->with_hooks) {
            record->due_at = now + state->options->validation_timeout;
            core_sweep_by(state, record->due_at);
            slot_move(state, record, SLOT_WORKING);
            return DUTY_RUN_HOOKS;
        }
        upkeep_validated(state, record, false, now);
    } else if (now >= record->prepare_again_at) {
        record->prepare_again_at = NEVER;
        record->errands |= ERRAND_PREPARE;
        slot_tend(state, record, now);
    }
    return DUTY_NONE;
}

static duty look_at_lease(core *state, slot *record, nanos now) {
    const uint64_t ticket = ticket_of(record);
    /* Pinned first, so that the lease stays the same one while we look. */
    if (!parking_pin(state, record, ticket)) {
        return DUTY_NONE;
    }
    const nanos lent_at = slot_has_holder(record) ? record->lent_at : now;
    const nanos deadline =
        record->deadline ? record->deadline : after(lent_at, state->options->lease_timeout);
    const nanos hook_due_at = record->hook_due_at;
    if (has_come(state, min_of(deadline, hook_due_at ? hook_due_at : NEVER), now)) {
        lending_revoke(state, record, PQPOOL_ETIMEOUT, now);
        return DUTY_REVOKE;
    }
    if (record->deadline != NEVER && record->warned_ticket != ticket &&
        now - lent_at >= state->options->leak_warning) {
        record->warned_ticket = ticket;
        state->counts.leaks++;
        return DUTY_REPORT_LEAK;
    }
    return now - lent_at >= SECOND ? DUTY_PROBE_NETWORK : DUTY_NONE;
}

duty upkeep_slot(core *state, slot *record, const sweep *round) {
    switch (state_of(record)) {
    case SLOT_IDLE:
        return look_at_idle(state, record, round);
    case SLOT_LENT:
        return look_at_lease(state, record, round->now);
    case SLOT_TENDED:
        /* One that still waits to be taken up may have its reply already. */
        return !record->owner && (state->closed || has_come(state, record->due_at, round->now))
                   ? DUTY_GIVE_UP
                   : DUTY_NONE;
    case SLOT_WORKING:
        if (record->due_at == NEVER ||
            !(state->closed || has_come(state, record->due_at, round->now))) {
            return DUTY_NONE;
        }
        record->due_at = NEVER;
        slot_retire_at(record, 0,
                       state->closed     ? PQPOOL_CLOSE_SHUTDOWN
                       : record->counted ? PQPOOL_CLOSE_VALIDATION
                                         : PQPOOL_CLOSE_BROKEN);
        slot_mark_dead(state, record, round->now);
        return DUTY_CUT;
    default:
        return DUTY_NONE;
    }
}

slot *upkeep_take_tended(core *state) {
    slot *const record = slot_of(list_pop(&state->to_tend));
    if (record) {
        record->owner = NULL;
        core_sweep_by(state, state->closed ? 0 : record->due_at);
    }
    return record;
}

void upkeep_tended(core *state, slot *record, nanos now) {
    record->reply_pending = false;
    slot_shelve(state, record, now);
    lending_dispatch(state, now);
}

void upkeep_validated(core *state, slot *record, bool by_hook, nanos now) {
    record->errands |= (by_hook ? 0U : ERRAND_VALIDATE) | ERRAND_CHECK_ROLE | ERRAND_PREPARE;
    slot_shelve(state, record, now);
}

void upkeep_hang_up(core *state, slot *record, nanos now) {
    parking_recall(state, record, now);
    if (state_of(record) == SLOT_IDLE) {
        slot_tend(state, record, now); /* to read the server's last words */
    } else if (state_of(record) == SLOT_LENT) {
        slot_retire_at(record, 0, PQPOOL_CLOSE_BROKEN);
        slot_mark_dead(state, record, now);
    } else if (state_of(record) == SLOT_WORKING) {
        record->errands |= ERRAND_VALIDATE; /* its worker may have finished with the socket */
    }
}
