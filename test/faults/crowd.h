/* Threads that repeat one errand against a pool while a test breaks things. */
#ifndef FAULTS_CROWD_H
#define FAULTS_CROWD_H

#include <pqpool.h>

typedef pqpool_status (*errand)(pqpool *pool, pqpool_error *err);

typedef struct {
    int successes;
    int failures;
    pqpool_error last_error;
    double longest_ms;
    double first_success_ms; /* by now_ms() */
} tally;

typedef struct crowd crowd;

/* Each thread rests `rest_ms` after each errand. */
crowd *crowd_start(pqpool *pool, int threads, errand task, int rest_ms);
/* Waits for `count` more successes. */
void crowd_await(crowd *people, int count);
/* These free the crowd; the second fails the test if any errand failed. */
tally crowd_stop(crowd *people);
void crowd_stop_unharmed(crowd *people);

/* Errands. `hold_briefly` fails only if its acquire does. */
pqpool_status select_one(pqpool *pool, pqpool_error *err);
pqpool_status hold_briefly(pqpool *pool, pqpool_error *err);

#endif
