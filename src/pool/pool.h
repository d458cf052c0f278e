/* The running pool: the policy and the sessions, joined by one lock. */
#ifndef PQPOOL_POOL_POOL_H
#define PQPOOL_POOL_POOL_H

#include "base/clock.h"
#include "base/error.h"
#include "base/futex.h"
#include "base/histogram.h"
#include "core/core.h"
#include "session/session.h"
#include "session/socket.h"

#include <pthread.h>

enum { LABEL_SIZE = 64, HINTS = 256 };

/* Work for a thread of its own. `run` may free the job. */
typedef struct job {
    pqpool *pool;
    void (*run)(struct job *task);
} job;

typedef struct canceller canceller;

typedef struct pqpool_connection {
    _Alignas(CACHE_LINE) slot slot;
    pqpool *pool;

    /* These belong to whichever thread has the slot. Both times are on the coarse clock. */
    nanos checked_until; /* the socket needs no poll before this */
    nanos trusted_until; /* and the lease needs no bookkeeping */
    session session;
    job job;
    nanos returned_at;
    struct pqpool_connection *next_to_close;
    bool introduced; /* to on_connect, so on_close must follow */
    bool announced;  /* to the observer, likewise */
    uint64_t bytes_seen;
    uint64_t uses_seen;
    /* Written by that thread and read by any. They count on when the slot is reused. */
    histogram waits;
    histogram holds;
    _Atomic uint64_t resets;

    /* Guarded by the pool's lock. The thread that has the slot may also read them. */
    uint64_t id;
    int backend_pid;
    bool behind_pooler;
    socket_id socket;
    canceller *canceller;
    uint64_t labelled_ticket;
    char label[LABEL_SIZE];
} connection;

/* A blocked acquire. */
typedef struct {
    waiter waiter;
    _Atomic uint32_t signal;
} sleeper;

enum { SIGNAL_AWAKE, SIGNAL_ASLEEP, SIGNAL_ANSWERED };

/* Both are guarded by the pool's lock, but for `requests` and `in_loop`: the loop's thread's. */
struct pqpool_request {
    waiter waiter; /* once answered, its link is in the loop's `ready` */
    list_node in_loop;
    pqpool_loop *loop;
    void *context;
};

struct pqpool_loop {
    list_node in_pool;
    pqpool *pool;
    int fd;
    bool signalled;
    bool inherited; /* across a fork, and so inert */
    list requests;
    list ready;
};

/* Totals at one moment, from which the dump derives recent rates. */
typedef struct {
    nanos at;
    uint64_t borrows;
    uint64_t held_ns;
} usage_sample;

struct pqpool {
    /* The connection that each thread borrowed last. Threads share cells beyond HINTS - 1. */
    _Atomic(connection *) hints[HINTS];
    core core;

    /* Constant, but for the live options. */
    pqpool_config config;
    session_context context;
    nanos check_span;    /* check_window, on the coarse clock */
    nanos overtake_span; /* likewise */
    bool watches_leases; /* a hook or an option needs to see every borrow and return */

    /* The owner, each thread, each open slot, each loop and each waiting call hold one (I8). */
    _Atomic int references;
    _Atomic bool freed;
    _Atomic uint32_t threads;
    _Atomic int cancels;
    _Atomic uint32_t changes; /* see pool_announce */

    pthread_mutex_t lock;
    /* The rest is guarded by `lock`, except that the descriptors are constant once started. */
    bool started;
    job maintenance;
    int epoll_fd;
    int timer_fd;
    nanos timer_at; /* 0 while the maintenance thread is awake */
    list loops;
    uint64_t last_id;
    uint64_t stalls;
    uint64_t complaint; /* a hash of the connect error logged last */
    nanos complain_again_at;
    bool login_refused;
    bool unstable_sessions; /* a pooler that may be in transaction mode has been met */
    histogram connects;
    usage_sample usage[2]; /* the older, then the newer */

    list_node in_registry; /* guarded by fork.c's lock */
};

static inline connection *connection_of(slot *record) {
    return CONTAINER_OF(record, connection, slot);
}

static inline void pool_lock(pqpool *pool) {
    pthread_mutex_lock(&pool->lock);
}

/* Also carries out what the policy decided: wakes waiters, sets the alarm, closes connections. */
void pool_unlock(pqpool *pool);

/* Wakes pqpool_wait_ready and pqpool_close, which sleep on `changes`. */
static inline void pool_announce(pqpool *pool) {
    pool->changes++;
    futex_wake(&pool->changes);
}

static inline void pool_retain(pqpool *pool) {
    pool->references++;
}

void pool_destroy(pqpool *pool);

static inline void pool_drop(pqpool *pool) {
    if (--pool->references == 0) {
        pool_destroy(pool);
    }
}

/* None once the pool is freed, as their context may be gone. */
static inline const pqpool_hooks *pool_hooks(const pqpool *pool) {
    static const pqpool_hooks NONE;
    return pool->freed ? &NONE : &pool->config.hooks;
}

static inline void pool_observe(const pqpool *pool, pqpool_event event) {
    const pqpool_hooks *const hooks = pool_hooks(pool);
    if (hooks->observe) {
        hooks->observe(hooks->context, &event);
    }
}

/* For a fresh pool, or one that a child has just inherited. */
void pool_reset_state(pqpool *pool);

#define POOL_WARN(pool, topic, ...)                                                                \
    log_line(&(pool)->context.log, topic, PQPOOL_LOG_WARNING, __VA_ARGS__)

#endif
