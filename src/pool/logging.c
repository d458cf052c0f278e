#include "pool/logging.h"

#include "pool/workers.h"

#include <stdio.h>
#include <stdlib.h>

static _Thread_local bool must_not_block;

void logging_never_block_here(void) {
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

void logging_deliver(logger *log, pqpool_log_level level, const char *line) {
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
