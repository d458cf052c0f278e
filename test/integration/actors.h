/* Threads that play the pool's other users. */
#ifndef INTEGRATION_ACTORS_H
#define INTEGRATION_ACTORS_H

#include "backends.h"
#include "pools.h"

#include <pthread.h>
#include <stdatomic.h>

/* One acquire. It keeps the lease that it gets. */
typedef struct {
    pthread_t thread;
    pqpool *pool;
    int timeout_ms;
    atomic_bool done;
    pqpool_status status;
    pqpool_error error;
    pqpool_lease lease;
} waiter;

void waiter_launch(waiter *self, pqpool *pool, int timeout_ms);
/* Launches it, and returns once the pool has queued it or the acquire has ended. */
void waiter_start(waiter *self, pqpool *pool, int timeout_ms);
pqpool_status waiter_join(waiter *self);
/* Joins a waiter that must succeed, and releases its lease. */
void waiter_finish(waiter *self);

/* One blocked PQexec. */
typedef struct {
    pthread_t thread;
    PGconn *conn;
    int pid;
    const char *sql;
    PGresult *result;
} sleeper;

/* `sql` calls pg_sleep. Returns once the server is inside that call. */
void sleeper_start(sleeper *self, PGconn *conn, const char *sql);
/* Returns the statement's sqlstate_of(). */
const char *sleeper_join(sleeper *self);

/* One turn of one member of the crew. */
typedef void (*crew_turn)(pqpool *pool);

/* Starts `size` threads together, each taking `turns` turns. One crew runs at a time. */
void crew_start(pqpool *pool, int size, long turns, crew_turn turn);
void crew_join(void);
/* Ends the crew after the turns in progress. */
void crew_stop(void);
void crew_run(pqpool *pool, int size, long turns, crew_turn turn);
long crew_turns_taken(void);
/* Each member of the crew draws from a fixed sequence of its own. */
int random_below(int bound);

/* Turns that must succeed: a lease that runs no SQL, and one that checks a query's answer. */
void empty_turn(pqpool *pool);
void query_turn(pqpool *pool);

/* For tables of the ways that a lease can end. */
void end_with_detach(pqpool_lease *lease);
void end_with_discard(pqpool_lease *lease);

#endif
