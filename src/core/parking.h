/* The fast path: one compare-and-swap to borrow and one to return. Modelled in test/model. */
#ifndef PQPOOL_CORE_PARKING_H
#define PQPOOL_CORE_PARKING_H

#include "base/macros.h"
#include "core/core.h"

/* Needs no lock. Relaxed: a waiter that is still arriving has no claim to be first. */
static inline bool parking_gate_is_open(const core *state, nanos coarse_now) {
    return coarse_now < atomic_load_explicit(&state->gate, memory_order_relaxed);
}

/* Needs no lock. Returns the new lease's ticket, or 0 if the slot is not parked. */
static inline uint64_t parking_take(slot *record) {
    /* Relaxed: only a guess, which the exchange confirms. */
    uint64_t word = atomic_load_explicit(&record->word, memory_order_relaxed);
    if (!LIKELY((word & (WORD_STATE | WORD_PINNED)) == SLOT_PARKED)) {
        return 0;
    }
    const uint64_t ticket = word + WORD_GENERATION + SLOT_LENT - SLOT_PARKED;
    /* Acquire: pairs with the release that parked it. */
    const bool taken = atomic_compare_exchange_strong_explicit(
        &record->word, &word, ticket, memory_order_acquire, memory_order_relaxed);
    return LIKELY(taken) ? ticket : 0;
}

/* Needs no lock. False if the lease was pinned, and so must come back through the lock. */
static inline bool parking_put(slot *record, uint64_t ticket) {
    /* Release: publishes the borrower's use of the connection to the next one. */
    return atomic_compare_exchange_strong_explicit(&record->word, &ticket,
                                                   ticket + SLOT_PARKED - SLOT_LENT,
                                                   memory_order_release, memory_order_relaxed);
}

/*
 * Brings a slot under the lock's control: a parked one is shelved and a lent one pinned. This is
 * how every change of policy reaches the fast path, which reads no flag for any of them.
 */
void parking_recall(core *state, slot *record, nanos now);
void parking_recall_all(core *state, nanos now);

/* Recalls one of the slots lent most lately, if it is parked, and disturbs no other. */
void parking_recall_recent(core *state, nanos now);

/* Pins the lease with this ticket; false if it has ended or was revoked. */
bool parking_pin(core *state, slot *record, uint64_t ticket);

/* Counts no further than `enough`. */
int64_t parking_count(const core *state, int64_t enough);

#endif
