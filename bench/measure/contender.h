/* What the benchmark asks of anything that lends connections. */
#ifndef BENCH_CONTENDER_H
#define BENCH_CONTENDER_H

#include "measure/workload.h"

#include <pqpool.h>
#include <stdatomic.h>

typedef struct driver driver;
typedef struct worker worker;

typedef struct {
    const driver *driver;
    const char *conninfo;
    const workload *work;
    int threads;
    int connections;
    void (*body)(worker *self); /* replaces the driver's own loop */

    /* For pqpool alone, and optional. */
    const char *options;
    const pqpool_hooks *hooks;
    int pools; /* borrow from this many in turn */
} setup;

/* An open pool. Each driver's own state begins with this. */
typedef struct {
    setup setup;
} contender;

typedef union {
    PGconn *conn;
    pqpool_lease lease; /* which begins with the PGconn */
    struct Connection_S *zdb;
} loan;

/* One thread of a trial. */
struct worker {
    contender *contender;
    const workload *work;
    const atomic_bool *stop;
    int index;
    int next_pool;
    uint64_t random;
    uint64_t cycles;
    double *waits_ns;
    size_t wait_count;
    size_t wait_room;
    char padding[128]; /* keeps neighbours off each other's cache lines */
};

/* A step of the cycle. It counts an error when it returns false. */
typedef bool (*step)(worker *self, loan *lent);

struct driver {
    const char *name;  /* on the command line */
    const char *title; /* in reports */
    const char *(*version)(void);
    bool unpooled; /* has nothing to borrow, and runs one thread a connection */
    bool tcp_only;
    bool has_event_loop; /* serves all the callers of CALL_LOOP from one thread */

    /* Returns with every connection open. NULL in a peer that was not built in. */
    contender *(*open)(const setup *wanted);
    void (*close)(contender *pool);

    /* One thread's loop, and two of its steps for loops that live elsewhere. */
    void (*body)(worker *self);
    step borrow;
    step give_back;

    /* In place of those three: runs a trial in another process and returns its length. */
    int64_t (*run_elsewhere)(contender *pool, int64_t duration_ns, worker *workers);
};

void record_wait(worker *self, int64_t wait_ns);

static inline bool stopped(const worker *self) {
    /* Relaxed: joining the thread is what publishes its results. */
    return atomic_load_explicit(self->stop, memory_order_relaxed);
}

#endif
