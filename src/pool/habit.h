/* What the pool remembers of a thread. It holds no pointer, so it outlives any pool safely. */
#ifndef PQPOOL_POOL_HABIT_H
#define PQPOOL_POOL_HABIT_H

#include "base/nanos.h"

#include <stdbool.h>

typedef struct {
    uint32_t hint;     /* its cell in every pool's hints; 0, which stays empty, until it has one */
    int credit;        /* earned by borrowing again straight after a contended release */
    nanos released_at; /* of that release, until the next acquire has judged it */
    nanos turn_began_at; /* when the queue last served it without overtaking */
} habit;

/* The initial-exec model makes this one load, with no call, in a shared library too. */
extern _Thread_local habit this_thread __attribute__((tls_model("initial-exec")));

/*
 * Handing a connection to a sleeping waiter costs two thread switches. A thread that reliably
 * borrows again at once keeps it instead, for as long as promise 5 lets it overtake.
 */
enum { CONVINCING = 16, MOST_CREDIT = 32, COST_OF_A_MISS = 12 };
#define AT_ONCE (50 * MICROSECOND)

static inline bool habit_predicts_return(void) {
    return this_thread.credit >= CONVINCING;
}

static inline void habit_note_acquire(nanos now) {
    if (this_thread.released_at) {
        const int change = now - this_thread.released_at < AT_ONCE ? 1 : -COST_OF_A_MISS;
        this_thread.credit = (int)min_of(max_of(this_thread.credit + change, 0), MOST_CREDIT);
        this_thread.released_at = 0;
    }
}

#endif
