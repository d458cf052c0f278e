/* Runs a session's pending chores, one after another, in steps that need not block. */
#ifndef PQPOOL_SESSION_CHORES_H
#define PQPOOL_SESSION_CHORES_H

#include "session/session.h"

typedef enum {
    CHORES_DONE,
    CHORES_READING, /* waiting for a reply */
    CHORES_WRITING, /* and for room to send */
    CHORES_FAILED   /* close it; `failure` says why */
} chores_state;

static inline bool chores_are_waiting(chores_state state) {
    return state == CHORES_READING || state == CHORES_WRITING;
}

/* Sends the first pending chore, if any, and reads nothing. */
chores_state chores_begin(session *self);

/*
 * Goes on until all are done or `deadline` comes; 0 never waits. CHORES_DONE also means that the
 * socket was seen healthy during this call, so with no chores this is the borrow check.
 */
chores_state chores_advance(session *self, nanos deadline);

/* Declares the chore in flight late. */
void chores_give_up(session *self);

#endif
