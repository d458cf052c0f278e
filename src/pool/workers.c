#include "pool/workers.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static _Thread_local bool must_not_block;

/* With the lock held, which this releases. */
static void join_finished_thread(pqpool *pool, bool succeed_it) {
    const bool has_earlier = pool->has_finished_thread;
    const pthread_t earlier = pool->finished_thread;
    pool->has_finished_thread = succeed_it;
    pool->finished_thread = pthread_self();
    pthread_mutex_unlock(&pool->lock);
    if (has_earlier) {
        pthread_join(earlier, NULL);
    }
}

static void *worker_main(void *argument) {
    job *const task = argument;
    pqpool *const pool = task->pool;
    pthread_setname_np(pthread_self(), "pqpool");
    task->run(task);

    /* Each thread joins the one that ended before it, so joining the last waits for them all. */
    pool_lock(pool);
    pool->threads--;
    const bool abandoned = pool->freed;
    if (abandoned) {
        pthread_detach(pthread_self());
        pthread_mutex_unlock(&pool->lock);
    } else {
        join_finished_thread(pool, true);
    }
    pool_announce(pool);
    pool_drop(pool);
    return NULL;
}

bool worker_start(pqpool *pool, job *task, void (*run)(job *task)) {
    *task = (job){pool, run};
    pool_retain(pool);
    pool->threads++;
    /* The thread inherits the mask, so it never runs with a signal unblocked. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    const int failure = pthread_create(&thread, NULL, worker_main, task);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure) {
        pool->threads--;
        pool->references--; /* the caller holds another */
        pool_announce(pool);
        errno = failure;
    }
    return !failure;
}

void workers_join(pqpool *pool, nanos deadline) {
    for (uint32_t seen = pool->changes; pool->threads > 0 && clock_now() < deadline;
         seen = pool->changes) {
        futex_wait(&pool->changes, seen, deadline);
    }
    pool_lock(pool);
    join_finished_thread(pool, false);
}

void workers_never_block_here(void) {
    must_not_block = true;
}

typedef struct {
    job job;
    pqpool_log_level level;
    char line[LOG_LINE_SIZE];
} log_job;

static void emit(const pqpool *pool, pqpool_log_level level, const char *line) {
    const pqpool_hooks *const hooks = pool_hooks(pool);
    if (hooks->log) {
        hooks->log(hooks->context, level, line);
    } else if (!pool->config.hooks.log) {
        fprintf(stderr, "pqpool: %s\n", line);
    }
}

static void run_log_job(job *task) {
    log_job *const entry = CONTAINER_OF(task, log_job, job);
    emit(task->pool, entry->level, entry->line);
    free(entry);
}

void workers_deliver_log(logger *log, pqpool_log_level level, const char *line) {
    pqpool *const pool = CONTAINER_OF(log, pqpool, context.log);
    if (level < PQPOOL_LOG_WARNING && !pool->config.hooks.log) {
        return;
    }
    log_job *const entry = must_not_block ? malloc(sizeof *entry) : NULL;
    if (entry) {
        entry->level = level;
        snprintf(entry->line, sizeof entry->line, "%s", line);
    }
    if (!entry || !worker_start(pool, &entry->job, run_log_job)) {
        free(entry);
        emit(pool, level, line);
    }
}
