/* Threads that keep a pool busy while a test does something else to it. */
#ifndef ADOPTION_LOAD_H
#define ADOPTION_LOAD_H

#include <pqpool.h>
#include <stdatomic.h>

typedef struct load load;
struct load {
    pqpool *pool;
    /* Runs on its own thread; the load ends when it returns. */
    void (*meanwhile)(load *self);
    /* Empty leases, leases with SQL, and execs. Those with SQL add one row to `notes`. */
    atomic_long borrows;
    atomic_long writes;
    atomic_long failures;
    atomic_bool done;
};

/* Returns once all have stopped, having checked that no borrow or write was lost. */
void load_run(load *self, int threads);

#endif
