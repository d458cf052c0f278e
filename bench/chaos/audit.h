/* The verdict. Each function prints its findings, one a line, and returns whether all are good. */
#ifndef CHAOS_AUDIT_H
#define CHAOS_AUDIT_H

#include "gauges.h"
#include "site.h"
#include "tellers.h"

#include <stdatomic.h>

/* A second set of books, kept by the pool's observer. */
typedef struct {
    _Atomic uint64_t seen[PQPOOL_EVENT_CLOSED + 1];
} event_counts;

bool finding(bool good, const char *pattern, ...) __attribute__((format(printf, 2, 3)));

/* These need stopped tellers and a closed pool. */
bool audit_money(const site *servers, tellers *staff);
bool audit_calls(tellers *staff);
bool audit_counters(pqpool *pool, const event_counts *events, tellers *staff);

bool audit_trend(const trend *use);
/* After the pool is freed: the process must return to `before` it was opened. */
bool audit_leftovers(gauges before);

#endif
