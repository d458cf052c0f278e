/* The part of harness.h that calls the library. A program that uses none of it need not link it. */
#include "harness.h"

enum { READY_LIMIT_MS = 20000, CLOSE_LIMIT_MS = 10000 };

static void require_ok(pqpool_status status, const char *what, const pqpool_error *err) {
    if (status != PQPOOL_OK) {
        ck_abort_msg("%s: %s: %s", what, pqpool_strerror(status), err->message);
    }
}

static pqpool *ready(pqpool *pool, pqpool_error *err) {
    if (pool == NULL) {
        ck_abort_msg("opening the pool: %s", err->message);
    }
    require_ok(pqpool_wait_ready(pool, READY_LIMIT_MS, err), "waiting for the pool", err);
    return pool;
}

pqpool *open_pool(const char *conninfo, const char *options) {
    pqpool_error err = {0};
    return ready(pqpool_open(conninfo, options, &err), &err);
}

pqpool *create_pool(const char *conninfo, const char *options, const pqpool_hooks *hooks) {
    pqpool_error err = {0};
    pqpool_config *const config = pqpool_config_new();
    ck_assert_ptr_nonnull(config);
    require_ok(pqpool_config_set(config, "conninfo", conninfo, &err), "the conninfo", &err);
    require_ok(pqpool_config_parse(config, options ? options : "", &err), "the options", &err);
    if (hooks != NULL) {
        pqpool_config_set_hooks(config, hooks);
    }
    pqpool *const pool = pqpool_create(config, &err);
    pqpool_config_free(config);
    return ready(pool, &err);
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
