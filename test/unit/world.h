/* A pool with a fake clock, server and threads: it stands in for src/pool and src/session. */
#ifndef UNIT_WORLD_H
#define UNIT_WORLD_H

#include "base/random.h"
#include "core/growth.h"
#include "core/lending.h"

enum { SLOTS = 48, CALLERS = 16, DIALS = 24, LARGEST_POOL = 8 };

typedef enum { SERVER_UP, SERVER_DOWN, SERVER_SILENT, SERVER_REFUSING, SERVER_STATES } server_state;

typedef struct {
    slot slot;
    bool dead;
    bool in_hooks;
    nanos reply_at;
    int borrowers;
} fake_connection;

typedef enum { CALLER_RESTING, CALLER_WAITING, CALLER_GRANTED, CALLER_HOLDING } caller_state;

typedef struct {
    waiter waiter;
    caller_state state;
    slot *hint;
} fake_caller;

typedef struct {
    attempt attempt;
    bool active;
    slot *adopted;
} fake_dial;

typedef struct {
    core core;
    option_set options;
    uint64_t seed;
    uint64_t random;
    nanos now;
    int64_t size_bound;
    server_state server;
    bool calm;    /* callers are patient and well-behaved */
    bool resting; /* nobody starts to borrow */
    bool with_hooks;
    fake_connection connections[SLOTS];
    fake_caller callers[CALLERS];
    fake_dial dials[DIALS];
    uint64_t borrows;
    uint64_t failures;
    uint64_t attempts;
} world;

void world_start(world *w, uint64_t seed, const char *option_text);
void world_end(world *w);

static inline int64_t pick(world *w, int64_t bound) {
    return random_below(&w->random, bound);
}

static inline fake_connection *fake_of(slot *record) {
    return CONTAINER_OF(record, fake_connection, slot);
}

/* What pool_unlock does, and then the invariants. Every step ends with it. */
void world_settle(world *w);

/* Each takes one step, if it has one to take. */
void step_caller(world *w, fake_caller *caller);
void step_connection(world *w, fake_connection *conn);
void step_dial(world *w, fake_dial *dial);
void step_maintenance(world *w);

/* Gives everyone a turn, a tick apart. */
void world_run(world *w, nanos duration, nanos tick);

#endif
