/* The periodic sweep: what to reap, validate, revoke or report, and news from the sockets. */
#ifndef PQPOOL_CORE_UPKEEP_H
#define PQPOOL_CORE_UPKEEP_H

#include "core/core.h"

/* While any slot is lent or parked, a sweep comes at least this often. */
#define LONGEST_TICK SECOND

/* What the caller must do for a slot, outside the lock. */
typedef enum {
    DUTY_NONE,
    DUTY_REVOKE, /* its lease was just revoked: cancel the statement and cut the socket */
    DUTY_REPORT_LEAK,
    DUTY_PROBE_NETWORK, /* a long lease: ask the kernel whether the peer still answers */
    DUTY_RUN_HOOKS,     /* now WORKING: run them, then call upkeep_validated */
    DUTY_CUT,           /* a worker overran: interrupt its statement */
    DUTY_GIVE_UP        /* a chore is late, or the pool closed: one last look, then upkeep_tended */
} duty;

typedef struct {
    nanos now;
    bool recheck;
    bool with_hooks; /* validation begins on a worker */
} sweep;

/* The lock may be dropped between these calls. upkeep_slot is called for each slot. */
sweep upkeep_begin(core *state, bool with_hooks, nanos now);
duty upkeep_slot(core *state, slot *record, const sweep *round);

/* The next slot for the maintenance thread to take up, or NULL. */
slot *upkeep_take_tended(core *state);

/* The chores of a tended slot have ended; to close it, call slot_retire_at first. */
void upkeep_tended(core *state, slot *record, nanos now);

/* After the hooks. To close the slot, call slot_retire_at first. `by_hook`: no validation_sql. */
void upkeep_validated(core *state, slot *record, bool by_hook, nanos now);

/* The peer closed the socket of a slot that is not tended. */
void upkeep_hang_up(core *state, slot *record, nanos now);

#endif
