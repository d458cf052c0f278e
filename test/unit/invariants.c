#include "invariants.h"

#include "core/growth.h"

static bool contains(const list *items, const list_node *wanted) {
    LIST_EACH (node, items) {
        if (node == wanted) {
            return true;
        }
    }
    return false;
}

static const char *check_slot(const core *state, const slot *record) {
    const slot_state now = state_of(record);
    const bool has_permit = now == SLOT_LENT || now == SLOT_PARKED;
    if ((now == SLOT_IDLE) != contains(&state->idle, &record->link) ||
        (now == SLOT_VACANT) != contains(&state->vacant, &record->link)) {
        return "I2: a slot is not in the list of its state";
    }
    if ((has_permit && !(record->word & WORD_PINNED)) !=
        contains(&state->parkable, &record->link)) {
        return "I3: the parkable list is not the unpinned slots";
    }
    if (record->live && (!record->counted || now == SLOT_CLOSING)) {
        return "I2: a slot is live but uncounted or closing";
    }
    if ((now == SLOT_IDLE || now == SLOT_PARKED) && (record->errands || record->retire_at <= 0)) {
        return "I2: a slot can be lent though it has an errand or is retired";
    }
    return now == SLOT_PARKED && record->reply_pending ? "I3: parked with a reply pending" : NULL;
}

static const char *check_slots(const core *state) {
    int64_t permits = 0;
    int64_t counted = 0;
    int64_t live = 0;
    for (const slot *record = state->slots; record; record = record->next_in_pool) {
        const char *const broken = check_slot(state, record);
        if (broken) {
            return broken;
        }
        permits += state_of(record) == SLOT_LENT || state_of(record) == SLOT_PARKED;
        counted += record->counted;
        live += record->live;
    }
    LIST_EACH (node, &state->idle) {
        if (node->next && slot_of(node)->idle_since > slot_of(node->next)->idle_since) {
            return "I2: the deque is out of order";
        }
    }
    const bool agree = permits == state->admission.taken && counted == state->counted &&
                       live == state->live &&
                       state->counts.created - state->counts.closed == (uint64_t)counted;
    return agree ? NULL : "I2: the counts differ from the slots";
}

static const char *check_queue(const core *state, nanos overtake_window) {
    const waiter *const oldest = semaphore_oldest(&state->admission);
    if (!oldest) {
        return state->gate == NEVER ? NULL : "I5: the gate is closed though nobody waits";
    }
    LIST_EACH (node, &state->admission.waiters) {
        if (node->next && waiter_of(node)->arrived_at > waiter_of(node->next)->arrived_at) {
            return "I5: the queue is out of order";
        }
    }
    if (state->gate > oldest->arrived_at + overtake_window) {
        return "I5: the gate stays open too long";
    }
    const bool within_reach = state->parkable.count > 0 ||
                              (state->idle.count > 0 && semaphore_has_permit(&state->admission));
    return within_reach && !oldest->overtakable_until
               ? "I6: a waiter may sleep beside a free connection"
               : NULL;
}

int64_t sockets_in_use(const core *state) {
    int64_t sockets = state->counted;
    LIST_EACH (node, &state->attempts) {
        sockets += !attempt_of(node)->stalled || attempt_of(node)->phase != PHASE_PREPARING;
    }
    return sockets;
}

const char *broken_invariant(const core *state, int64_t size_bound, nanos overtake_window) {
    const char *const broken = check_slots(state);
    if (broken) {
        return broken;
    }
    return sockets_in_use(state) > size_bound ? "I4: more connections than max_size"
                                              : check_queue(state, overtake_window);
}
