/* The cost of one action, repeated on the calling thread. */
#ifndef BENCH_STOPWATCH_H
#define BENCH_STOPWATCH_H

#include "measure/rounds.h"

/* What actions share. */
typedef struct {
    const char *conninfo;
    pqpool *pool;
    pqpool_lease lease;
    pqpool_loop *loop;
    pqpool_config *config;
    const char *config_path;
    pqpool *other_pool;
    PGconn *detached;
    pqpool_error err;
} fixture;

typedef void (*action)(fixture *at);

typedef struct {
    const char *name;
    action timed;
    action before; /* these two are optional, and not timed */
    action after;
} timed_call;

/* The median over the rounds of the mean time. */
double time_call_ns(const timed_call *call, fixture *at, schedule timing);

/* Actions that more than one group times. */
void get_stats(fixture *at);
void dump(fixture *at);
void queue_and_cancel(fixture *at);

#endif
