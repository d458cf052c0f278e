/* pqpool, through the shared library. */
#include "drivers/drivers.h"
#include "measure/cycle.h"

#include <stdlib.h>

enum { PATIENCE_MS = 60000 };

typedef struct {
    contender base;
    int count;
    pqpool *pools[];
} our_pools;

pqpool *pool_of(const contender *ours) {
    return ((const our_pools *)ours)->pools[0];
}

void require_ok(pqpool_status status, const pqpool_error *err) {
    if (status != PQPOOL_OK) {
        fail("pqpool: %s", err != NULL ? err->message : pqpool_strerror(status));
    }
}

pqpool_lease *borrow_many(pqpool *pool, int count) {
    pqpool_lease *leases = allocate(count, sizeof *leases);
    for (int i = 0; i < count; i++) {
        pqpool_error err;
        require_ok(pqpool_acquire_timed(pool, PATIENCE_MS, &leases[i], &err), &err);
    }
    return leases;
}

void release_many(pqpool_lease *leases, int count) {
    for (int i = 0; i < count; i++) {
        require_ok(pqpool_release(&leases[i]), NULL);
    }
    free(leases);
}

static pqpool *open_full_pool(const setup *wanted) {
    pqpool_error err;
    pqpool_config *config = pqpool_config_new();
    const char *options = format("%s max_size=%d", wanted->options != NULL ? wanted->options : "",
                                 wanted->connections);
    require_ok(pqpool_config_set(config, "conninfo", wanted->conninfo, &err), &err);
    require_ok(pqpool_config_parse(config, options, &err), &err);
    pqpool_config_set_hooks(config, wanted->hooks);
    pqpool *pool = pqpool_create(config, &err);
    pqpool_config_free(config);
    require_ok(pool != NULL ? PQPOOL_OK : err.status, &err);
    if (wanted->work->call == CALL_DECLARED) {
        require_ok(pqpool_declare(pool, DECLARED_NAME, workload_sql(wanted->work), 1, NULL, &err),
                   &err);
    }
    pqpool_lease *leases = borrow_many(pool, wanted->connections);
    /* A backend's first query is slow, and in a large pool the warm-up would not reach them all. */
    const workload first = {.sql = wanted->work->sql};
    uint64_t random = 0;
    for (int i = 0; i < wanted->connections && first.sql != SQL_NONE; i++) {
        run_with_libpq(leases[i].conn, &first, &random);
    }
    release_many(leases, wanted->connections);
    return pool;
}

static contender *open_pools(const setup *wanted) {
    const int count = wanted->pools > 0 ? wanted->pools : 1;
    our_pools *ours = allocate(1, sizeof *ours + count * sizeof(pqpool *));
    ours->base.setup = *wanted;
    ours->count = count;
    for (int i = 0; i < count; i++) {
        ours->pools[i] = open_full_pool(wanted);
    }
    return &ours->base;
}

static void close_pools(contender *base) {
    our_pools *ours = (our_pools *)base;
    for (int i = 0; i < ours->count; i++) {
        require_ok(pqpool_close(ours->pools[i], PATIENCE_MS), NULL);
        pqpool_free(ours->pools[i]);
    }
    free(ours);
}

INLINED bool succeeded(pqpool_status status, const pqpool_error *err) {
    return status == PQPOOL_OK || count_error("pqpool: %s", err->message);
}

static inline bool borrow(worker *self, loan *lent) {
    pqpool_error err;
    return succeeded(pqpool_acquire(pool_of(self->contender), &lent->lease, &err), &err);
}

static inline bool borrow_in_turn(worker *self, loan *lent) {
    const our_pools *ours = (const our_pools *)self->contender;
    self->next_pool = self->next_pool + 1 < ours->count ? self->next_pool + 1 : 0;
    pqpool_error err;
    return succeeded(pqpool_acquire(ours->pools[self->next_pool], &lent->lease, &err), &err);
}

static inline bool give_back(worker *self, loan *lent) {
    (void)self;
    const pqpool_status status = pqpool_release(&lent->lease);
    return status == PQPOOL_OK || count_error("pqpool_release: %s", pqpool_strerror(status));
}

static bool transaction_body(PGconn *conn, void *asked) {
    return send_request(conn, asked);
}

/* The calls that borrow for themselves. */
static bool call_once(worker *self, loan *unused) {
    (void)unused;
    pqpool *pool = pool_of(self->contender);
    request asked = next_request(self->work, &self->random);
    const char *value = asked.key_text;
    pqpool_error err;
    if (self->work->call == CALL_TRANSACT) {
        return succeeded(pqpool_transact(pool, NULL, transaction_body, &asked, &err), &err);
    }
    PGresult *result = NULL;
    const pqpool_query declared = {.name = DECLARED_NAME, .nparams = 1, .values = &value};
    const pqpool_status status =
        self->work->call == CALL_DECLARED
            ? pqpool_exec_query(pool, &declared, &result, &err)
            : pqpool_exec(pool, asked.sql, asked.nparams, &value, &result, &err);
    if (status != PQPOOL_OK) {
        PQclear(result);
    }
    return succeeded(status, &err) && check_answer(result, asked.key);
}

static void body(worker *self) {
    const setup *plan = &self->contender->setup;
    if (self->work->call == CALL_LOOP) {
        run_event_loop(self, pool_of(self->contender), plan->threads);
    } else if (self->work->call != CALL_LEASE) {
        while (timed(self, call_once, NULL) && !stopped(self)) {
            self->cycles++;
        }
    } else if (plan->pools > 0) {
        run_cycles(self, borrow_in_turn, use_with_libpq, give_back);
    } else {
        run_cycles(self, borrow, use_with_libpq, give_back);
    }
}

const driver our_driver = {
    .name = "pqpool",
    .title = "pqpool",
    .has_event_loop = true,
    .open = open_pools,
    .close = close_pools,
    .body = body,
    .borrow = borrow,
    .give_back = give_back,
};
