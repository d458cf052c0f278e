#include "core/parking.h"

enum { RECENT = 2 };

static void unlist(core *state, slot *record) {
    list_remove(&state->parkable, &record->link);
    record->owner = NULL;
}

bool parking_pin(core *state, slot *record, uint64_t ticket) {
    uint64_t word = ticket;
    if (!atomic_compare_exchange_strong(&record->word, &word, ticket | WORD_PINNED)) {
        return word == (ticket | WORD_PINNED);
    }
    unlist(state, record);
    return true;
}

void parking_recall(core *state, slot *record, nanos now) {
    if (record->owner != &state->parkable) {
        return;
    }
    /* One step, as a borrower may be flipping the word as fast as we could retry. */
    const uint64_t word = atomic_fetch_or(&record->word, WORD_PINNED);
    unlist(state, record);
    if (word_state(word) == SLOT_PARKED) {
        record->idle_since = max_of(record->idle_since, record->lent_at);
        slot_shelve(state, record, now);
    }
}

void parking_recall_all(core *state, nanos now) {
    while (state->parkable.first) {
        parking_recall(state, slot_of(state->parkable.first), now);
    }
}

void parking_recall_recent(core *state, nanos now) {
    list_node *node = state->parkable.last;
    for (int looked = 0; node && looked < RECENT; looked++) {
        if (state_of(slot_of(node)) == SLOT_PARKED) {
            parking_recall(state, slot_of(node), now);
            return;
        }
        node = node->prev;
    }
}

int64_t parking_count(const core *state, int64_t enough) {
    int64_t parked = 0;
    for (list_node *node = state->parkable.last; node && parked < enough; node = node->prev) {
        parked += state_of(slot_of(node)) == SLOT_PARKED;
    }
    return parked;
}
