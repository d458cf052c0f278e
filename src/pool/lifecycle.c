/* Opening a pool, waiting for it to be ready, and taking it down. */
#include "core/control.h"
#include "core/lending.h"
#include "pool/connection.h"
#include "pool/explain.h"
#include "pool/fork.h"
#include "pool/interrupt.h"
#include "pool/logging.h"
#include "pool/loop.h"
#include "pool/maintenance.h"

#include <stdlib.h>

/* Only a thread stuck on a silent network, or in a hook, needs longer to end. */
#define THREAD_GRACE (250 * MILLISECOND)

static void apply_config(pqpool *pool) {
    const pqpool_config *const config = &pool->config;
    pool->context.config = config;
    pool->context.log.pool_name = config->options.name;
    pool->context.log.deliver = logging_deliver;
    pool->context.on_reconnect = connection_reconnected;
    catalog_init(&pool->context.declared);
    pool->check_span = clock_coarse_span(config->options.check_window);
    pool->overtake_span = clock_coarse_span(OVERTAKE_WINDOW);
    pool->watches_leases = config->hooks.on_borrow || config->hooks.on_return ||
                           config->hooks.observe || config->options.max_uses != OFF;
}

pqpool *pqpool_create(const pqpool_config *config, pqpool_error *err) {
    if (!config) {
        error_required(err, "config");
        return NULL;
    }
    if (options_check(&config->options, err) != PQPOOL_OK) {
        return NULL;
    }
    pqpool *const pool = aligned_alloc(CACHE_LINE, sizeof *pool);
    if (!pool) {
        error_no_memory(err);
        return NULL;
    }
    *pool = (pqpool){.references = 1, .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP};
    pqpool_status status = config_copy(&pool->config, config, err);
    apply_config(pool);
    pool_reset_state(pool);
    fork_remember(pool);
    if (status == PQPOOL_OK && config->options.min_idle > 0) {
        pool_lock(pool);
        status = maintenance_start(pool, err);
        pool_unlock(pool);
    }
    if (status != PQPOOL_OK) {
        pool_drop(pool);
        return NULL;
    }
    return pool;
}

pqpool *pqpool_open(const char *conninfo, const char *options, pqpool_error *err) {
    pqpool_config *const config = pqpool_config_new();
    if (!config) {
        error_no_memory(err);
        return NULL;
    }
    const bool valid =
        pqpool_config_set(config, "conninfo", conninfo ? conninfo : "", err) == PQPOOL_OK &&
        pqpool_config_parse(config, options ? options : "", err) == PQPOOL_OK;
    pqpool *const pool = valid ? pqpool_create(config, err) : NULL;
    pqpool_config_free(config);
    return pool;
}

/* With the lock held: waits for the next pool_announce. False, at once, past the deadline. */
static bool await_change(pqpool *pool, nanos deadline) {
    if (clock_now() >= deadline) {
        return false;
    }
    const uint32_t seen = pool->changes;
    pool_unlock(pool);
    futex_wait(&pool->changes, seen, deadline);
    pool_lock(pool);
    return true;
}

static bool is_ready(const core *state) {
    return state->live >= max_of(state->options->min_idle, 1);
}

pqpool_status pqpool_wait_ready(pqpool *pool, int timeout_ms, pqpool_error *err) {
    if (!pool) {
        return error_required(err, "pool");
    }
    core *const state = &pool->core;
    waiter caller = {.arrived_at = clock_now()};
    caller.deadline = after(caller.arrived_at, from_timeout_ms(timeout_ms));
    pool_retain(pool);
    pool_lock(pool);
    caller.status = maintenance_start(pool, err);
    if (caller.status == PQPOOL_OK) {
        state->awaiting_ready++;
        core_consider_growth(state);
        while (!state->closed && !is_ready(state) && !state->outage.definite &&
               await_change(pool, caller.deadline)) {
        }
        state->awaiting_ready--;
        if (state->closed || !is_ready(state)) {
            state->owed = max_of(state->owed, state->live == 0); /* for those who poll */
            caller.status = state->closed           ? PQPOOL_ECLOSED
                            : state->outage.ongoing ? state->outage.last.status
                                                    : PQPOOL_EUNAVAILABLE;
            explain_failure(pool, &caller, clock_now(), err);
        }
    }
    pool_unlock(pool);
    pool_drop(pool);
    return caller.status;
}

static bool revoke_all(pqpool *pool) {
    bool any = false;
    for (slot *record = pool->core.slots; record; record = record->next_in_pool) {
        if (state_of(record) == SLOT_LENT) {
            any = true;
            lending_revoke(&pool->core, record, PQPOOL_ECLOSED, clock_now());
            interrupt_revoked(connection_of(record), "the pool is closing");
        }
    }
    return any;
}

pqpool_status pqpool_close(pqpool *pool, int timeout_ms) {
    if (!pool) {
        return PQPOOL_EMISUSE;
    }
    const nanos now = clock_now();
    const nanos deadline = after(now, from_timeout_ms(timeout_ms));
    pool_retain(pool);
    pool_lock(pool);
    control_close(&pool->core, now);
    loops_refuse_uncollected(pool, now);
    pool_announce(pool);
    while (pool->core.counted > 0 && await_change(pool, deadline)) {
    }
    const bool revoked = revoke_all(pool);
    pool_unlock(pool);
    futex_await_zero(&pool->threads, min_of(deadline, clock_now() + THREAD_GRACE));
    pool_drop(pool);
    return revoked ? PQPOOL_ETIMEOUT : PQPOOL_OK;
}

void pqpool_free(pqpool *pool) {
    if (!pool) {
        return;
    }
    pqpool_close(pool, 0);
    futex_await_zero(&pool->threads, clock_now() + THREAD_GRACE);
    pool_lock(pool);
    pool->freed = true;
    pool_unlock(pool);
    pool_drop(pool);
}
