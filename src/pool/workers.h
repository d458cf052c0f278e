/* Threads for whatever may block. Each serves one job, so none waits behind another. */
#ifndef PQPOOL_POOL_WORKERS_H
#define PQPOOL_POOL_WORKERS_H

#include "pool/pool.h"

/* False, with errno set, if no thread could be made. */
bool worker_start(pqpool *pool, job *task, void (*run)(job *task));

/* From now on, this thread's log lines are delivered by workers. */
void workers_never_block_here(void);

void workers_deliver_log(logger *log, pqpool_log_level level, const char *line);

#endif
