/* Threads for whatever may block. Each serves one job, so none waits behind another. */
#ifndef PQPOOL_POOL_WORKERS_H
#define PQPOOL_POOL_WORKERS_H

#include "pool/pool.h"

/* False, with errno set, if no thread could be made. */
bool worker_start(pqpool *pool, job *task, void (*run)(job *task));

#endif
