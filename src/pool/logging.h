/* Delivers log lines to the hook or to stderr, either of which may block. */
#ifndef PQPOOL_POOL_LOGGING_H
#define PQPOOL_POOL_LOGGING_H

#include "base/log.h"

/* From now on, this thread's lines are delivered by workers. */
void logging_never_block_here(void);

void logging_deliver(logger *log, pqpool_log_level level, const char *line);

#endif
