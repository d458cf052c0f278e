/* What the pool remembers of a thread. It holds no pointer, so it outlives any pool safely. */
#ifndef PQPOOL_POOL_HABIT_H
#define PQPOOL_POOL_HABIT_H

#include "base/nanos.h"

#include <stdbool.h>

typedef struct {
    uint32_t hint;     /* its cell in every pool's hints; 0, which stays empty, until it has one */
    uint32_t streak;   /* how often in a row it borrowed again straight after a contended release */
    nanos released_at; /* of that release, until the next acquire has judged it */
} habit;

/* The initial-exec model makes this one load, with no call, in a shared library too. */
extern _Thread_local habit this_thread __attribute__((tls_model("initial-exec")));

/*
 * Handing a connection to a sleeping waiter costs two thread switches. A thread that reliably
 * borrows again at once keeps it instead, for as long as promise 5 lets it overtake.
 */
enum { CONVINCING_STREAK = 16 };
#define AT_ONCE (50 * MICROSECOND)

static inline bool habit_predicts_return(void) {
    return this_thread.streak >= CONVINCING_STREAK;
}

static inline void habit_note_acquire(nanos now) {
    if (this_thread.released_at) {
        const bool at_once = now - this_thread.released_at < AT_ONCE;
        this_thread.streak = at_once ? this_thread.streak + !habit_predicts_return() : 0;
        this_thread.released_at = 0;
    }
}

#endif
