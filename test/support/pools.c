#include "pools.h"

enum { CLOSE_LIMIT_MS = 10000 };

static void require_ok(pqpool_status status, const char *what, const pqpool_error *err) {
    if (status != PQPOOL_OK) {
        ck_abort_msg("%s: %s: %s", what, pqpool_strerror(status), err->message);
    }
}

static pqpool *opened(pqpool *pool, const pqpool_error *err) {
    if (pool == NULL) {
        ck_abort_msg("opening the pool: %s", err->message);
    }
    return pool;
}

static pqpool *ready(pqpool *pool) {
    pqpool_error err = {0};
    require_ok(pqpool_wait_ready(pool, LONG_WAIT_MS, &err), "waiting for the pool", &err);
    return pool;
}

pqpool *open_pool(const char *conninfo, const char *options) {
    pqpool_error err = {0};
    return ready(opened(pqpool_open(conninfo, options, &err), &err));
}

pqpool *start_pool(const char *conninfo, const char *options, const pqpool_hooks *hooks) {
    pqpool_error err = {0};
    pqpool_config *const config = pqpool_config_new();
    ck_assert_ptr_nonnull(config);
    require_ok(pqpool_config_set(config, "conninfo", conninfo, &err), "the conninfo", &err);
    require_ok(pqpool_config_parse(config, options ? options : "", &err), "the options", &err);
    pqpool_config_set_hooks(config, hooks != NULL ? hooks : &(pqpool_hooks){.log = capture_log});
    pqpool *const pool = pqpool_create(config, &err);
    pqpool_config_free(config);
    return opened(pool, &err);
}

pqpool *create_pool(const char *conninfo, const char *options, const pqpool_hooks *hooks) {
    return ready(start_pool(conninfo, options, hooks));
}

pqpool *open_logged_pool(const char *conninfo, const char *options) {
    return create_pool(conninfo, options, NULL);
}

void close_pool(pqpool *pool) {
    const pqpool_status status = pqpool_close(pool, CLOSE_LIMIT_MS);
    ck_assert_msg(status == PQPOOL_OK, "closing the pool: %s", pqpool_strerror(status));
    pqpool_free(pool);
}

pqpool_lease borrow(pqpool *pool) {
    pqpool_lease lease;
    pqpool_error err;
    require_ok(pqpool_acquire(pool, &lease, &err), "borrowing", &err);
    return lease;
}

pqpool_stats stats_of(pqpool *pool) {
    pqpool_stats stats;
    pqpool_get_stats(pool, &stats, sizeof stats);
    return stats;
}

uint64_t closed_by(pqpool *pool, pqpool_close_reason reason) {
    return stats_of(pool).closed_by[reason];
}

void borrow_many(pqpool *pool, pqpool_lease *leases, int count) {
    for (int i = 0; i < count; i++) {
        leases[i] = borrow(pool);
    }
}

void release_many(pqpool_lease *leases, int count) {
    for (int i = 0; i < count; i++) {
        ASSERT_OK(pqpool_release(&leases[i]));
    }
}

void fill_pool(pqpool *pool, int count) {
    pqpool_lease leases[MOST_LEASES];
    ck_assert_int_le(count, MOST_LEASES);
    borrow_many(pool, leases, count);
    release_many(leases, count);
}

void run_on_lease(pqpool *pool, const char *sql) {
    pqpool_lease lease = borrow(pool);
    run_sql(lease.conn, sql);
    ASSERT_OK(pqpool_release(&lease));
}

const char *text_on_lease(pqpool *pool, const char *sql) {
    pqpool_lease lease = borrow(pool);
    const char *text = query_text(lease.conn, sql);
    ASSERT_OK(pqpool_release(&lease));
    return text;
}

int next_backend(pqpool *pool) {
    pqpool_lease lease = borrow(pool);
    const int pid = PQbackendPID(lease.conn);
    ASSERT_OK(pqpool_release(&lease));
    return pid;
}
