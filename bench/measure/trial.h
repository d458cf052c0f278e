/* One timed run of one contender. */
#ifndef BENCH_TRIAL_H
#define BENCH_TRIAL_H

#include "measure/contender.h"

typedef enum {
    CYCLES,
    RATE,        /* cycles a second */
    WAIT_P50_NS, /* of the borrow; of the whole call where pqpool borrows for itself */
    WAIT_P99_NS,
    WAIT_P999_NS,
    WAIT_MAX_NS,
    EVENNESS, /* the slowest thread's cycles over the fastest's */
    SWITCHES, /* this process's context switches a cycle */
    CPU_NS,   /* this process's time a cycle */
    FIGURES
} figure;

/* All NAN after an error. */
typedef struct {
    double of[FIGURES];
} figures;

/* Runs longer if `duration_ns` is too short for a single cycle. */
figures run_trial(contender *pool, int64_t duration_ns);
figures no_figures(void);

/* Sorts `values`. NAN if there are none, or if any is NAN. */
double median(double *values, size_t count);

#endif
