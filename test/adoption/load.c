#include "load.h"

#include "fixtures.h"

#include <stdio.h>

#define WRITE "INSERT INTO notes VALUES (1)"

static pqpool_status borrow_once(pqpool *pool, int round, bool writes) {
    if (writes && round % 2 == 0) {
        return pqpool_exec(pool, WRITE, 0, NULL, NULL, NULL);
    }
    pqpool_lease lease;
    const pqpool_status status = pqpool_acquire(pool, &lease, NULL);
    if (status != PQPOOL_OK) {
        return status;
    }
    char label[32];
    snprintf(label, sizeof label, "round %d", round);
    pqpool_label(&lease, label);
    if (writes) {
        PQclear(PQexec(lease.conn, WRITE));
    }
    return pqpool_release(&lease);
}

static void work(void *context, int index) {
    load *self = context;
    if (index == 0) {
        self->meanwhile(self);
        self->done = true;
    }
    for (int round = index; !self->done; round++) {
        const bool writes = round % 5 < 2;
        self->failures += borrow_once(self->pool, round, writes) != PQPOOL_OK;
        self->writes += writes;
        self->borrows++;
    }
}

void load_run(load *self, int threads) {
    create_notes();
    const uint64_t borrows_before = stats_of(self->pool).borrows;
    run_threads(1 + threads, work, self);
    ck_assert_int_eq(self->failures, 0);
    ck_assert_int_gt(self->writes, 0);
    ck_assert_int_eq(rows_in("notes"), self->writes);
    const pqpool_stats stats = stats_of(self->pool);
    ck_assert_uint_eq(stats.borrows - borrows_before, self->borrows);
    ck_assert_uint_eq(stats.wait.count, stats.borrows);
    ck_assert_uint_eq(stats.active + stats.waiting, 0);
}
