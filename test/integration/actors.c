#include "actors.h"

#include "team.h"

#include <stdio.h>
#include <stdlib.h>

static void *acquire_once(void *argument) {
    waiter *self = argument;
    self->status = pqpool_acquire_timed(self->pool, self->timeout_ms, &self->lease, &self->error);
    self->done = true;
    return NULL;
}

void waiter_launch(waiter *self, pqpool *pool, int timeout_ms) {
    *self = (waiter){.pool = pool, .timeout_ms = timeout_ms};
    ck_assert_int_eq(pthread_create(&self->thread, NULL, acquire_once, self), 0);
}

void waiter_start(waiter *self, pqpool *pool, int timeout_ms) {
    const uint64_t ahead = stats_of(pool).waiting;
    waiter_launch(self, pool, timeout_ms);
    WAIT_UNTIL(self->done || stats_of(pool).waiting > ahead);
}

pqpool_status waiter_join(waiter *self) {
    WAIT_UNTIL(self->done);
    pthread_join(self->thread, NULL);
    return self->status;
}

void waiter_finish(waiter *self) {
    ck_assert_msg(waiter_join(self) == PQPOOL_OK, "%s", self->error.message);
    ASSERT_OK(pqpool_release(&self->lease));
}

static void *execute_once(void *argument) {
    sleeper *self = argument;
    self->result = PQexec(self->conn, self->sql);
    return NULL;
}

void sleeper_start(sleeper *self, PGconn *conn, const char *sql) {
    *self = (sleeper){.conn = conn, .pid = PQbackendPID(conn), .sql = sql};
    ck_assert_int_eq(pthread_create(&self->thread, NULL, execute_once, self), 0);
    WAIT_UNTIL(backend_sleeps(self->pid));
}

const char *sleeper_join(sleeper *self) {
    pthread_join(self->thread, NULL);
    return sqlstate_of(self->result);
}

static struct {
    pqpool *pool;
    long turns;
    crew_turn turn;
    team threads;
    pthread_barrier_t start;
    atomic_long turns_taken;
    atomic_bool stopping;
} crew;

static _Thread_local unsigned seed;

int random_below(int bound) {
    return rand_r(&seed) % bound;
}

static void take_turns(void *unused, int index) {
    (void)unused;
    seed = (unsigned)index + 1;
    pthread_barrier_wait(&crew.start);
    for (long i = 0; i < crew.turns && !crew.stopping; i++) {
        crew.turn(crew.pool);
        /* Relaxed, or the count would order the turns and hide the pool's races from TSan. */
        atomic_fetch_add_explicit(&crew.turns_taken, 1, memory_order_relaxed);
    }
}

void crew_start(pqpool *pool, int size, long turns, crew_turn turn) {
    crew.pool = pool;
    crew.turns = turns;
    crew.turn = turn;
    crew.turns_taken = 0;
    crew.stopping = false;
    pthread_barrier_init(&crew.start, NULL, (unsigned)size + 1);
    team_start(&crew.threads, size, take_turns, NULL);
    pthread_barrier_wait(&crew.start);
}

void crew_join(void) {
    team_join(&crew.threads);
    pthread_barrier_destroy(&crew.start);
}

void crew_stop(void) {
    crew.stopping = true;
    crew_join();
}

void crew_run(pqpool *pool, int size, long turns, crew_turn turn) {
    crew_start(pool, size, turns, turn);
    crew_join();
}

long crew_turns_taken(void) {
    return crew.turns_taken;
}

void empty_turn(pqpool *pool) {
    pqpool_lease lease = borrow(pool);
    ASSERT_OK(pqpool_release(&lease));
}

void query_turn(pqpool *pool) {
    char token[32];
    snprintf(token, sizeof token, "%d", random_below(INT_MAX));
    pqpool_lease lease = borrow(pool);
    PGresult *result = PQexecParams(lease.conn, "SELECT $1::text", 1, NULL,
                                    (const char *const[]){token}, NULL, NULL, 0);
    REQUIRE(PQntuples(result) == 1, "%s", PQerrorMessage(lease.conn));
    REQUIRE(strcmp(PQgetvalue(result, 0, 0), token) == 0, "got another borrower's answer");
    PQclear(result);
    ASSERT_OK(pqpool_release(&lease));
}

void end_with_detach(pqpool_lease *lease) {
    PQfinish(pqpool_detach(lease));
}

void end_with_discard(pqpool_lease *lease) {
    ASSERT_OK(pqpool_discard(lease));
}
