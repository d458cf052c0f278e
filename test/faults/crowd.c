#include "crowd.h"

#include "harness.h"
#include "team.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

struct crowd {
    pqpool *pool;
    errand task;
    int rest_ms;
    atomic_bool stopping;
    team threads;
    pthread_mutex_t lock;
    tally sum; /* under lock */
};

static void record(tally *sum, pqpool_status status, const pqpool_error *error, double began_ms) {
    const double ended_ms = now_ms();
    if (ended_ms - began_ms > sum->longest_ms) {
        sum->longest_ms = ended_ms - began_ms;
    }
    if (status != PQPOOL_OK) {
        sum->failures++;
        sum->last_error = *error;
    } else if (sum->successes++ == 0) {
        sum->first_success_ms = ended_ms;
    }
}

static void repeat(void *context, int index) {
    (void)index;
    crowd *people = context;
    do {
        pqpool_error error = {0};
        const double began_ms = now_ms();
        const pqpool_status status = people->task(people->pool, &error);
        pthread_mutex_lock(&people->lock);
        record(&people->sum, status, &error, began_ms);
        pthread_mutex_unlock(&people->lock);
        pause_ms(people->rest_ms);
    } while (!people->stopping);
}

crowd *crowd_start(pqpool *pool, int threads, errand task, int rest_ms) {
    crowd *people = malloc(sizeof *people);
    ck_assert_ptr_nonnull(people);
    *people =
        (crowd){.pool = pool, .task = task, .rest_ms = rest_ms, .lock = PTHREAD_MUTEX_INITIALIZER};
    team_start(&people->threads, threads, repeat, people);
    return people;
}

static tally crowd_tally(crowd *people) {
    pthread_mutex_lock(&people->lock);
    const tally sum = people->sum;
    pthread_mutex_unlock(&people->lock);
    return sum;
}

void crowd_await(crowd *people, int count) {
    const int goal = crowd_tally(people).successes + count;
    WAIT_UNTIL(crowd_tally(people).successes >= goal);
}

tally crowd_stop(crowd *people) {
    people->stopping = true;
    team_join(&people->threads);
    const tally sum = people->sum;
    free(people);
    return sum;
}

void crowd_stop_unharmed(crowd *people) {
    const tally sum = crowd_stop(people);
    ck_assert_msg(sum.failures == 0, "%d of %d calls failed, the last with: %s", sum.failures,
                  sum.failures + sum.successes, sum.last_error.message);
}

pqpool_status select_one(pqpool *pool, pqpool_error *err) {
    return pqpool_exec(pool, "SELECT 1", 0, NULL, NULL, err);
}

pqpool_status hold_briefly(pqpool *pool, pqpool_error *err) {
    PQPOOL_SCOPED pqpool_lease lease = {0};
    const pqpool_status status = pqpool_acquire(pool, &lease, err);
    if (status == PQPOOL_OK) {
        PQclear(PQexec(lease.conn, "SELECT pg_sleep(0.005)"));
    }
    return status;
}
