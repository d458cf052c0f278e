#include "core/core.h"

#include "base/random.h"
#include "core/deque.h"

#include <string.h>

/* One dead connection suggests others, but a stream of deaths must not become a stream of SQL. */
#define RECHECK_SPACING (250 * MILLISECOND)

#define RECYCLE_POLL (20 * MILLISECOND)

#define FIRST_BACKOFF (25 * MILLISECOND)
#define LONGEST_BACKOFF SECOND

void core_init(core *state, const option_set *values, uint64_t seed) {
    memset(state, 0, sizeof *state);
    state->gate = NEVER;
    state->handover_at = NEVER;
    state->options = values;
    state->admission.limit = values->max_size;
    state->loop_deadline = NEVER;
    state->recheck_at = NEVER;
    state->random = seed;
}

void core_add_slot(core *state, slot *record) {
    record->next_in_pool = state->slots;
    state->slots = record;
    slot_move(state, record, SLOT_VACANT);
}

static bool holds_permit(slot_state state) {
    return state == SLOT_LENT || state == SLOT_PARKED;
}

static list *list_for(core *state, slot_state to, bool pinned) {
    switch (to) {
    case SLOT_VACANT:
        return &state->vacant;
    case SLOT_TENDED:
        return &state->to_tend;
    case SLOT_IDLE:
        return &state->idle;
    case SLOT_LENT:
    case SLOT_PARKED:
        return pinned ? NULL : &state->parkable;
    case SLOT_CLOSING:
        return &state->doomed;
    default:
        return NULL;
    }
}

void slot_move(core *state, slot *record, slot_state to) {
    const uint64_t word = record->word;
    /* A lease granted while others wait must come back through the lock, to serve them (I6). */
    const bool pinned = to == SLOT_LENT &&
                        (state->admission.waiters.count > 0 || state->options->order == ORDER_FIFO);
    if (record->owner) {
        list_remove(record->owner, &record->link);
    }
    record->owner = list_for(state, to, pinned);
    if (to == SLOT_IDLE) {
        deque_insert(record->owner, record);
    } else if (record->owner) {
        list_append(record->owner, &record->link);
    }
    state->admission.taken += holds_permit(to) - holds_permit(word_state(word));
    if (record->counted && (to == SLOT_VACANT || to == SLOT_REVOKED)) {
        record->counted = false;
        state->counted--;
        state->counts.closed++;
        state->counts.closed_by[record->reason]++;
        core_consider_growth(state);
    }
    const uint64_t next = to == SLOT_LENT ? word_next_ticket(word) : word_with(word, to);
    /* Release: a borrower who finds it parked must see everything done to the connection. */
    atomic_store_explicit(&record->word, next | (pinned ? WORD_PINNED : 0), memory_order_release);
}

void slot_mark_dead(core *state, slot *record, nanos now) {
    if (record->live) {
        record->live = false;
        if (--state->live == 0) {
            state->dark_since = now;
        }
    }
}

nanos core_backoff(core *state, int failures) {
    const nanos backoff = min_of(FIRST_BACKOFF << min_of(failures, 8), LONGEST_BACKOFF);
    return backoff - random_below(&state->random, backoff / 4);
}

static void learn_from_death(core *state, const slot *record, pqpool_close_reason reason,
                             nanos now) {
    const bool faulty = reason == PQPOOL_CLOSE_BROKEN || reason == PQPOOL_CLOSE_VALIDATION ||
                        reason == PQPOOL_CLOSE_RESET;
    const bool stillborn = (faulty || reason == PQPOOL_CLOSE_HOOK) && record->uses == 0 &&
                           now - record->born_at < SECOND;
    if (stillborn && record->born_at > state->stillborn_at) {
        state->stillborn =
            core_has_stillborn(state, now) ? (int)min_of(state->stillborn + 1, 16) : 1;
        state->stillborn_at = now;
        state->stillborn_reason = reason;
        state->next_attempt_at =
            max_of(state->next_attempt_at, now + core_backoff(state, state->stillborn - 1));
    }
    /* Otherwise replacements that fail the recheck would ask for the next, for ever. */
    if (faulty && !(stillborn && reason == PQPOOL_CLOSE_VALIDATION)) {
        state->recheck_at = max_of(now, state->rechecked_at + RECHECK_SPACING);
        core_sweep_by(state, state->recheck_at);
    }
}

void slot_doom(core *state, slot *record, pqpool_close_reason reason, nanos now) {
    if (record->counted) {
        learn_from_death(state, record, reason, now);
    }
    if (reason == PQPOOL_CLOSE_RECYCLED) {
        state->owed++;
    }
    record->reason = reason;
    slot_mark_dead(state, record, now);
    slot_move(state, record, SLOT_CLOSING);
}

void slot_retire_at(slot *record, nanos when, pqpool_close_reason reason) {
    if (when < record->retire_at) {
        record->retire_at = when;
        record->reason = reason;
    }
}

/* One at a time, and only while replacements arrive, so that working connections are not lost. */
static void recycle_or_wait(core *state, slot *record, nanos now) {
    if (state->owed > 0 || state->outage.ongoing || state->suspended) {
        core_sweep_by(state, now + RECYCLE_POLL);
    } else {
        slot_retire_at(record, now, PQPOOL_CLOSE_RECYCLED);
    }
}

bool slot_is_spent(core *state, slot *record, nanos now) {
    const nanos lifetime = state->options->max_lifetime;
    if (state->closed) {
        slot_retire_at(record, now, PQPOOL_CLOSE_SHUTDOWN);
    } else if (state->live > state->options->max_size) {
        slot_retire_at(record, now, PQPOOL_CLOSE_SHRUNK);
    } else if (now - record->born_at >= lifetime / 1000 * record->lifetime_permille) {
        slot_retire_at(record, now, PQPOOL_CLOSE_LIFETIME);
    } else if (record->born_at <= state->recycle_before) {
        recycle_or_wait(state, record, now);
    }
    return record->retire_at <= now;
}

void slot_tend(core *state, slot *record, nanos now) {
    if (!record->reply_pending) {
        record->due_at = now + state->options->validation_timeout;
    }
    core_sweep_by(state, record->due_at);
    slot_move(state, record, SLOT_TENDED);
}

void slot_shelve(core *state, slot *record, nanos now) {
    if (slot_is_spent(state, record, now)) {
        slot_doom(state, record, record->reason, now);
    } else if (record->errands) {
        slot_tend(state, record, now);
    } else {
        slot_move(state, record, SLOT_IDLE);
    }
}

void core_consider_growth(core *state) {
    if (state->counted < state->options->max_size) {
        state->grow_at = min_of(state->grow_at, state->next_attempt_at);
    }
}
