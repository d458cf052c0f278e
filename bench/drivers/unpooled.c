/* The two ways to do without a pool: a connection for each thread, or one for each query. */
#include "drivers/drivers.h"
#include "measure/cycle.h"

#include <stdlib.h>

typedef struct {
    contender base;
    int count;
    PGconn *conns[];
} connections;

static contender *open_connections(const setup *wanted, int count) {
    connections *all = allocate(1, sizeof *all + count * sizeof(PGconn *));
    all->base.setup = *wanted;
    all->count = count;
    for (int i = 0; i < count; i++) {
        all->conns[i] = connect_for(wanted->work, wanted->conninfo);
    }
    return &all->base;
}

static void close_connections(contender *base) {
    connections *all = (connections *)base;
    for (int i = 0; i < all->count; i++) {
        PQfinish(all->conns[i]);
    }
    free(all);
}

static contender *open_dedicated(const setup *wanted) {
    return open_connections(wanted, wanted->connections);
}

static inline bool take_own(worker *self, loan *lent) {
    lent->conn = ((const connections *)self->contender)->conns[self->index];
    return true;
}

static inline bool keep(worker *self, loan *lent) {
    (void)self;
    (void)lent;
    return true;
}

static void dedicated_body(worker *self) {
    run_cycles(self, take_own, use_with_libpq, keep);
}

const driver dedicated_driver = {
    .name = "dedicated",
    .title = "dedicated connections",
    .unpooled = true,
    .open = open_dedicated,
    .close = close_connections,
    .body = dedicated_body,
    .borrow = take_own,
    .give_back = keep,
};

static contender *open_nothing(const setup *wanted) {
    return open_connections(wanted, 0);
}

static inline bool dial(worker *self, loan *lent) {
    lent->conn = connect_for(self->work, self->contender->setup.conninfo);
    return true;
}

static inline bool hang_up(worker *self, loan *lent) {
    (void)self;
    PQfinish(lent->conn);
    return true;
}

static void connect_each_body(worker *self) {
    run_cycles(self, dial, use_with_libpq, hang_up);
}

const driver connect_each_driver = {
    .name = "connect",
    .title = "connect per query",
    .unpooled = true,
    .open = open_nothing,
    .close = close_connections,
    .body = connect_each_body,
    .borrow = dial,
    .give_back = hang_up,
};
