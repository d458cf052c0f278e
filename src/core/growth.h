/* When to connect: demand, pacing, stalls and backoff. */
#ifndef PQPOOL_CORE_GROWTH_H
#define PQPOOL_CORE_GROWTH_H

#include "core/core.h"

/* An attempt that is silent this long no longer holds up another, or the next host. */
#define STALL_AFTER (2 * SECOND)

typedef enum {
    PHASE_PREPARING, /* the credentials hook or a name lookup; no socket yet */
    PHASE_DIALING,
    PHASE_IN_HOOK /* connected, and in on_connect */
} attempt_phase;

/* One connect. Guarded by the pool's lock. */
typedef struct {
    list_node link;
    attempt_phase phase;
    bool stalled;
    bool set_aside; /* stalled, and counting toward max_size only for connects to the same host */
    bool after_refusal; /* the last login before it was refused */
    nanos started_at;
    nanos heard_at;
    char host[HOST_SIZE]; /* empty until one is chosen */
} attempt;

static inline attempt *attempt_of(list_node *node) {
    return CONTAINER_OF(node, attempt, link);
}

/* Whether to begin an attempt now. Call it until false; that sets `grow_at`. */
bool growth_wanted(core *state, nanos now);

void growth_begin(core *state, attempt *connect, nanos now);

/* Notes a sign of life. False if the attempt must end: the pool closed, or its place is gone. */
bool growth_progress(core *state, attempt *connect, attempt_phase phase, nanos now);

/* The attempt has been silent too long. The sweep finds this out by itself after STALL_AFTER. */
void growth_stall(core *state, attempt *connect, nanos now);

/* Whether the attempts set aside at this one's host leave room for it there. */
bool growth_may_dial(const core *state, const attempt *connect);

/* Whether a silent attempt leaves room for another beside it. */
bool growth_has_room(const core *state);

/* Gives a connected attempt a slot for its set-up, which must end by `due_at`. */
void growth_adopt(core *state, const attempt *connect, slot *record, nanos due_at);

void growth_succeed(core *state, attempt *connect, slot *record, nanos now);

/* A NULL `cause` is no failure: the attempt was only told to end. */
void growth_fail(core *state, attempt *connect, const pqpool_error *cause, bool definite,
                 nanos now);

/* Forgets the outage, and the backoff with it. */
void growth_start_afresh(core *state);

#endif
