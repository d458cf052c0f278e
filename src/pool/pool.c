/* A pool's state at its start, and what is left to do when its last reference goes. */
#include "pool/pool.h"

#include "pool/fork.h"
#include "pool/maintenance.h"

#include <stdlib.h>
#include <unistd.h>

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
    pool->context.trial = (cache_trial){0};
    pool->usage[0] = pool->usage[1] = (usage_sample){.at = now};
}

void pool_destroy(pqpool *pool) {
    pool_lock(pool); /* a worker's farewell may still hold it */
    pthread_mutex_unlock(&pool->lock);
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
