/*
 * The loops that every C contender runs. They are inlined into each driver with its steps, so that
 * all pay the same, and none for an indirect call. A cycle that ends after the stop is not counted,
 * but its wait is, or a starved thread would leave no trace.
 */
#ifndef BENCH_CYCLE_H
#define BENCH_CYCLE_H

#include "base/program.h"
#include "measure/contender.h"

#define INLINED static inline __attribute__((always_inline))

/* Reading the clock costs more than an empty cycle. A prime, to miss a pool's own sampling. */
enum { EMPTY_CYCLES_PER_SAMPLE = 1021 };

INLINED bool timed(worker *self, step action, loan *lent) {
    const int64_t start_ns = now_ns();
    const bool done = action(self, lent);
    record_wait(self, now_ns() - start_ns);
    return done;
}

INLINED void run_empty_cycles(worker *self, step borrow, step give_back) {
    uint64_t cycles = 0;
    for (int until_sample = EMPTY_CYCLES_PER_SAMPLE;; cycles++) {
        loan lent;
        bool borrowed = false;
        if (__builtin_expect(--until_sample > 0, true)) {
            borrowed = borrow(self, &lent);
        } else {
            borrowed = timed(self, borrow, &lent);
            until_sample = EMPTY_CYCLES_PER_SAMPLE;
        }
        if (!borrowed || !give_back(self, &lent) || stopped(self)) {
            break;
        }
    }
    self->cycles = cycles;
}

INLINED void run_cycles(worker *self, step borrow, step use, step give_back) {
    if (self->work->sql == SQL_NONE) {
        run_empty_cycles(self, borrow, give_back);
        return;
    }
    for (loan lent; timed(self, borrow, &lent); self->cycles++) {
        const bool answered = use(self, &lent);
        if (!give_back(self, &lent) || !answered || stopped(self)) {
            break;
        }
    }
}

static inline bool use_with_libpq(worker *self, loan *lent) {
    return run_with_libpq(lent->conn, self->work, &self->random);
}

#endif
