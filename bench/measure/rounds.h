/* Contenders take turns, so that a machine's changing mood falls on all of them alike. */
#ifndef BENCH_ROUNDS_H
#define BENCH_ROUNDS_H

#include "measure/trial.h"

enum { MOST_ROUNDS = 99, MOST_CONTENDERS = 16 };

typedef struct {
    int64_t duration_ns; /* of one contender's turn */
    int rounds;
} schedule;

typedef struct {
    figures median;
    figures rounds[MOST_ROUNDS];
} outcome;

/* Warms each contender up, then fills one outcome for each. */
void measure(contender *const *pools, int count, schedule timing, outcome *outcomes);
/* The same, opening and closing them. */
void compare(const setup *setups, int count, schedule timing, outcome *outcomes);

/* "pqpool reset=off", "APR reslist" */
const char *setup_title(const setup *plan);
/* Adds the percentiles and the evenness to the current row. */
void report_latencies(const figures *found);

#endif
