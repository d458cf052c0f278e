#include "base/fork_guard.h"

#include "base/clock.h"
#include "base/futex.h"

/* A thread that takes longer is waiting on the network, and so holds none of those locks. */
#define LONGEST_HOLD_OFF (250 * MILLISECOND)

/* Each side sets its own word and then reads the other's, so one of them always sees the other. */
static _Atomic uint32_t holding_off;
static _Atomic uint32_t forking;

void fork_hold_off(void) {
    for (holding_off++; forking; holding_off++) {
        fork_allow();
        futex_await_zero(&forking, NEVER);
    }
}

void fork_allow(void) {
    if (--holding_off == 0 && forking) {
        futex_wake(&holding_off);
    }
}

void fork_guard_close(void) {
    forking = true;
    futex_await_zero(&holding_off, clock_now() + LONGEST_HOLD_OFF);
}

void fork_guard_open(void) {
    forking = false;
    futex_wake(&forking);
}

void fork_guard_reset(void) {
    forking = false;
    holding_off = 0;
}
