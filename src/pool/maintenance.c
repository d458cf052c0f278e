#include "pool/maintenance.h"

#include "core/control.h"
#include "core/lending.h"
#include "core/upkeep.h"
#include "pool/connection.h"
#include "pool/connector.h"
#include "pool/explain.h"
#include "pool/interrupt.h"
#include "pool/logging.h"
#include "pool/stats.h"
#include "pool/validator.h"
#include "pool/workers.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum { EVENT_BATCH = 64 };

/* The functions down to run() are called with the lock held, and release it around each act. */

static void report_leak(connection *conn, nanos now) {
    pqpool *const pool = conn->pool;
    const holder_text holder = explain_holder(conn, now);
    pool_unlock(pool);
    POOL_WARN(pool, TOPIC_LEAK, "possible leak: the lease of %s, is past leak_warning",
              holder.text);
    pool_lock(pool);
}

static void probe_network(connection *conn) {
    pqpool *const pool = conn->pool;
    const socket_id socket = conn->socket;
    const uint64_t pinned = conn->slot.word;
    pool_unlock(pool);
    const bool dead = socket_is_black_holed(socket);
    pool_lock(pool);
    if (dead && conn->slot.word == pinned) {
        lending_revoke(&pool->core, &conn->slot, PQPOOL_EUNAVAILABLE, clock_now());
        /* The others probably share its path, and look just as healthy. */
        control_assign(&pool->core, ERRAND_VALIDATE, conn->slot.host, clock_now());
        interrupt_revoked(conn, "the server has stopped acknowledging packets");
    }
}

static void sweep_slots(pqpool *pool) {
    const pqpool_hooks *const hooks = &pool->config.hooks;
    const sweep round = upkeep_begin(&pool->core, hooks->validate || hooks->evict, clock_now());
    for (slot *record = pool->core.slots; record; record = record->next_in_pool) {
        connection *const conn = connection_of(record);
        switch (upkeep_slot(&pool->core, record, &round)) {
        case DUTY_NONE:
            break;
        case DUTY_REVOKE:
            interrupt_revoked(conn, "its deadline passed");
            break;
        case DUTY_REPORT_LEAK:
            report_leak(conn, round.now);
            break;
        case DUTY_PROBE_NETWORK:
            probe_network(conn);
            break;
        case DUTY_RUN_HOOKS:
            validator_start_hooks(conn);
            break;
        case DUTY_CUT:
            interrupt_statement(conn);
            break;
        case DUTY_GIVE_UP:
            validator_tend(conn, true);
            break;
        }
    }
    stats_sample_usage(pool, round.now);
}

static void see_event(const struct epoll_event *event) {
    connection *const conn = connection_of_event(event);
    if (!conn) {
        return; /* the timer is cleared by setting it again */
    }
    if (state_of(&conn->slot) == SLOT_TENDED) {
        if (!conn->slot.owner) {
            validator_tend(conn, false);
        }
    } else if (event->events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) {
        upkeep_hang_up(&conn->pool->core, &conn->slot, clock_now());
    }
}

/* False once the pool has closed and needs this thread no more. */
static bool work(pqpool *pool) {
    core *const state = &pool->core;
    const bool closed = state->closed;
    /* Only those here now: a steady stream of them must not starve the timers. */
    for (size_t left = state->to_tend.count; left > 0; left--) {
        validator_tend(connection_of(upkeep_take_tended(state)), false);
    }
    if (closed || clock_now() >= state->sweep_at) {
        sweep_slots(pool);
    }
    for (socket_id socket; closed && connector_take_socket(pool, &socket);) {
        pool_unlock(pool);
        socket_cut(socket);
        pool_lock(pool);
    }
    if (clock_now() >= state->grow_at) {
        connector_grow(pool);
    }
    return !closed || state->counted > 0;
}

static void run(job *task) {
    pqpool *const pool = task->pool;
    logging_never_block_here();
    struct epoll_event events[EVENT_BATCH];
    for (int count = 0;; count = epoll_wait(pool->epoll_fd, events, EVENT_BATCH, -1)) {
        pool_lock(pool);
        pool->timer_at = 0;
        for (int i = 0; i < count; i++) {
            see_event(&events[i]);
        }
        const bool needed = work(pool);
        pool->timer_at = needed ? NEVER : 0;
        pool_unlock(pool);
        if (!needed) {
            return;
        }
    }
}

void maintenance_close_descriptors(pqpool *pool) {
    if (pool->epoll_fd >= 0) {
        close(pool->epoll_fd);
    }
    if (pool->timer_fd >= 0) {
        close(pool->timer_fd);
    }
    pool->epoll_fd = -1;
    pool->timer_fd = -1;
}

pqpool_status maintenance_start(pqpool *pool, pqpool_error *err) {
    if (pool->started || pool->core.closed) {
        return PQPOOL_OK;
    }
    struct epoll_event ring = {.events = EPOLLIN};
    pool->timer_at = 0;
    pool->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (pool->epoll_fd >= 0) {
        pool->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    }
    pool->started = pool->timer_fd >= 0 &&
                    epoll_ctl(pool->epoll_fd, EPOLL_CTL_ADD, pool->timer_fd, &ring) == 0 &&
                    worker_start(pool, &pool->maintenance, run);
    if (pool->started) {
        return PQPOOL_OK;
    }
    error_from_errno(err, "start the pool's thread and descriptors");
    maintenance_close_descriptors(pool);
    return PQPOOL_ENOMEM;
}
