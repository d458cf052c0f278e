/* Making a pool, and what is left to do when its last reference goes. */
#include "pool/pool.h"

#include "pool/connection.h"
#include "pool/fork.h"
#include "pool/maintenance.h"
#include "pool/workers.h"

#include <stdlib.h>
#include <unistd.h>

/* Promise 5's 10 ms, less room for a late tick. It binds only if the waiter's own timer is late. */
#define OVERTAKE_WINDOW (8 * MILLISECOND)

const pqpool_hooks *pool_hooks(const pqpool *pool) {
    static const pqpool_hooks NONE;
    return pool->freed ? &NONE : &pool->config.hooks;
}

void pool_observe(const pqpool *pool, pqpool_event event) {
    const pqpool_hooks *const hooks = pool_hooks(pool);
    if (hooks->observe) {
        hooks->observe(hooks->context, &event);
    }
}

void pool_reset_state(pqpool *pool) {
    const nanos now = clock_now();
    core_init(&pool->core, &pool->config.options, (uint64_t)now ^ (uint64_t)getpid() << 32);
    for (size_t i = 0; i < HINTS; i++) {
        pool->hints[i] = NULL;
    }
    pool->threads = 0;
    pool->cancels = 0;
    pool->started = false;
    pool->epoll_fd = -1;
    pool->timer_fd = -1;
    pool->connects = (histogram){0};
    pool->usage[0] = pool->usage[1] = (usage_sample){.at = now};
}

void pool_destroy(pqpool *pool) {
    fork_forget(pool);
    maintenance_close_descriptors(pool);
    for (slot *record = pool->core.slots; record;) {
        connection *const conn = connection_of(record);
        record = record->next_in_pool;
        free(conn);
    }
    catalog_free(&pool->context.declared);
    config_clear(&pool->config);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

static void apply_config(pqpool *pool) {
    const pqpool_config *const config = &pool->config;
    pool->context.config = config;
    pool->context.log.pool_name = config->options.name;
    pool->context.log.deliver = workers_deliver_log;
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
