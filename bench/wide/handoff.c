/* Leases that are borrowed on one thread and given back on another. */
#include "wide/wide.h"

#include <sched.h>

enum { SLOTS = 4 }; /* with one in each thread's hands, still fewer than the pool has */

/* A loan with no connection ends the trial. */
static struct {
    loan lent;
    atomic_bool full;
    char padding[128];
} ring[SLOTS];

static void await_slot(int slot, bool full) {
    /* Acquire and release: the flag hands the loan, or the empty slot, to the other thread. */
    while (atomic_load_explicit(&ring[slot].full, memory_order_acquire) != full) {
        sched_yield();
    }
}

static void produce(worker *self, step borrow) {
    bool going = true;
    for (int slot = 0; going; slot = (slot + 1) % SLOTS) {
        loan lent = {0};
        going = !stopped(self) && borrow(self, &lent);
        await_slot(slot, false);
        ring[slot].lent = lent;
        atomic_store_explicit(&ring[slot].full, true, memory_order_release);
    }
}

static void consume(worker *self, step give_back) {
    for (int slot = 0;; slot = (slot + 1) % SLOTS) {
        await_slot(slot, true);
        loan lent = ring[slot].lent;
        atomic_store_explicit(&ring[slot].full, false, memory_order_release);
        if (lent.conn == NULL) {
            return;
        }
        if (self->work->sql != SQL_NONE) {
            run_with_libpq(lent.conn, self->work, &self->random);
        }
        give_back(self, &lent);
        self->cycles += !stopped(self);
    }
}

static void pass_leases(worker *self) {
    const driver *pool = self->contender->setup.driver;
    if (self->index == 0) {
        produce(self, pool->borrow);
    } else {
        consume(self, pool->give_back);
    }
}

void wide_handoff(const settings *asked) {
    static const struct {
        workload_id work;
        const char *options;
    } rows[] = {{WORK_EMPTY, "reset=on"}, {WORK_POINT, "reset=on"}, {WORK_POINT, "reset=off"}};
    for (int i = 0; i < COUNT_OF(rows); i++) {
        setup plan = usual_setup(asked, rows[i].work, 2);
        plan.options = rows[i].options;
        plan.body = pass_leases;
        figures found[2];
        compare_with_apr(asked, plan, found);
        cell_text("work", plan.work->name);
        cell_text("options", plan.options);
        cell_number("per_second", found[0].of[RATE]);
        cell_number("APR_per_second", found[1].of[RATE]);
        row_end();
    }
}
