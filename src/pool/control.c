/* Changing a running pool. */
#include "core/control.h"
#include "config/conninfo.h"
#include "config/suggest.h"
#include "pool/explain.h"
#include "pool/maintenance.h"

#include <stdio.h>
#include <string.h>

/* PQPOOL_OK means that the lock is held. */
static pqpool_status lock_open_pool(pqpool *pool, pqpool_error *err) {
    if (!pool) {
        return error_required(err, "pool");
    }
    pool_lock(pool);
    if (!pool->core.closed) {
        return PQPOOL_OK;
    }
    pool_unlock(pool);
    return explain_closed(pool, err);
}

pqpool_status pqpool_set(pqpool *pool, const char *key, const char *value, pqpool_error *err) {
    if (!key || !value) {
        return error_required(err, "key and value");
    }
    const pqpool_option *const option = options_find(key);
    if (!option) {
        return conninfo_is_keyword(key)
                   ? error_set(err, PQPOOL_ECONFIG,
                               "%s cannot change while the pool is open; use the credentials hook",
                               key)
                   : refuse_unknown_key(key, NULL, err);
    }
    pqpool_status status = lock_open_pool(pool, err);
    if (status != PQPOOL_OK) {
        return status;
    }
    status = options_set_live(&pool->config.options, option, value, err);
    if (status == PQPOOL_OK) {
        control_apply(&pool->core, clock_now());
    }
    if (status == PQPOOL_OK && pool->config.options.min_idle > 0) {
        status = maintenance_start(pool, err);
    }
    pool_unlock(pool);
    pool_announce(pool);
    return status;
}

static pqpool_status set_suspended(pqpool *pool, bool suspended) {
    const pqpool_status status = lock_open_pool(pool, NULL);
    if (status == PQPOOL_OK) {
        control_suspend(&pool->core, suspended, clock_now());
        pool_unlock(pool);
    }
    return status;
}

pqpool_status pqpool_suspend(pqpool *pool) {
    return set_suspended(pool, true);
}

pqpool_status pqpool_resume(pqpool *pool) {
    return set_suspended(pool, false);
}

pqpool_status pqpool_recycle(pqpool *pool) {
    const pqpool_status status = lock_open_pool(pool, NULL);
    if (status == PQPOOL_OK) {
        control_recycle(&pool->core, clock_now());
        pool_unlock(pool);
    }
    return status;
}

pqpool_status pqpool_declare(pqpool *pool, const char *name, const char *sql, int nparams,
                             const Oid *types, pqpool_error *err) {
    if (!name || !sql) {
        return error_required(err, "name and sql");
    }
    if (!*name || strlen(name) >= STATEMENT_NAME_SIZE || ascii_starts_with(name, RESERVED_PREFIX)) {
        return error_set(
            err, PQPOOL_EMISUSE,
            "a statement's name has 1 to 63 bytes and does not start with " RESERVED_PREFIX);
    }
    if (statement_check_nparams(nparams, err) != PQPOOL_OK) {
        return PQPOOL_EMISUSE;
    }
    pqpool_status status = lock_open_pool(pool, err);
    if (status != PQPOOL_OK) {
        return status;
    }
    const bool known = catalog_find(&pool->context.declared, name) != NULL;
    statement *added = NULL;
    if (pool->unstable_sessions || pool->config.options.pooler == POOLER_TRANSACTION) {
        status = error_set(err, PQPOOL_ECONFIG,
                           "named statements cannot work through a pooler in transaction mode; set "
                           "pooler=session if that is its mode");
    } else if ((added = statement_new(sizeof *added, &(statement_text){sql, nparams, types}))) {
        snprintf(added->name, sizeof added->name, "%s", name);
        status = catalog_add(&pool->context.declared, added, err);
    } else {
        status = error_no_memory(err);
    }
    if (status == PQPOOL_OK && !known) {
        control_assign(&pool->core, ERRAND_PREPARE, NULL, clock_now());
    }
    pool_unlock(pool);
    return status;
}
