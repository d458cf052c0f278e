#include "pool/validator.h"

#include "core/upkeep.h"
#include "pool/connection.h"
#include "pool/workers.h"
#include "session/chores.h"
#include "session/reset.h"

#include <sys/epoll.h>

/* libpq shows nothing of a large query or COPY, but heavy leases give one away. */
static bool carried_bulk(connection *conn) {
    enum { HEAVY_LEASE_BYTES = 64 * 1024 };
    const uint64_t uses = conn->slot.uses - conn->uses_seen;
    if (uses == 0) {
        return false;
    }
    const uint64_t traffic = socket_bytes_sent(conn->socket) - conn->bytes_seen;
    conn->uses_seen += uses;
    conn->bytes_seen += traffic;
    return traffic > BLOAT_BYTES && traffic / uses > HEAVY_LEASE_BYTES;
}

static chores_state advance(connection *conn, unsigned errands, bool last_chance) {
    session *const self = &conn->session;
    self->todo |= (errands & ERRAND_PREPARE ? CHORE_PREPARE : 0U) |
                  (errands & ERRAND_VALIDATE ? CHORE_VALIDATE : 0U) |
                  (errands & ERRAND_CHECK_ROLE ? CHORE_CHECK_ROLE : 0U);
    /* What is only now sent has no reply to look for. */
    chores_state state = errands ? chores_begin(self) : CHORES_DONE;
    if (state == CHORES_DONE) {
        state = chores_advance(self, 0);
    }
    if (state == CHORES_FAILED) {
        return state;
    }
    if (state != CHORES_DONE && last_chance) {
        if (conn->pool->core.closed) {
            self->needs_cancel = self->current == CHORE_VALIDATE;
        } else {
            chores_give_up(self);
        }
        return CHORES_FAILED;
    }
    connection_watch(conn, EPOLL_CTL_MOD,
                     state == CHORES_DONE ? 0 : EPOLLIN | (state == CHORES_WRITING ? EPOLLOUT : 0));
    return state;
}

void validator_tend(connection *conn, bool last_chance) {
    pqpool *const pool = conn->pool;
    /* Errands that come late wait for a round, and a deadline, of their own. */
    const unsigned errands = conn->session.current ? 0 : atomic_exchange(&conn->slot.errands, 0);
    pool_unlock(pool);
    const bool bloated = errands && carried_bulk(conn);
    const chores_state state = bloated ? CHORES_DONE : advance(conn, errands, last_chance);
    pool_lock(pool);
    if (!chores_are_waiting(state)) {
        const nanos now = clock_now();
        if (bloated) {
            slot_retire_at(&conn->slot, 0, PQPOOL_CLOSE_BLOATED);
        }
        connection_report(conn, now);
        upkeep_tended(&pool->core, &conn->slot, now);
    }
}

static void run_hooks(job *task) {
    connection *const conn = CONTAINER_OF(task, connection, job);
    pqpool *const pool = conn->pool;
    session *const self = &conn->session;
    const pqpool_hooks *const hooks = pool_hooks(pool);
    const pqpool_connection_info info = connection_info(conn);
    const bool evicted = hooks->evict && hooks->evict(hooks->context, &info);
    const bool valid = evicted || !pool_hooks(pool)->validate ||
                       hooks->validate(hooks->context, self->conn, &info);
    const bool reusable = valid && session_is_reusable(self);
    self->needs_cancel = !reusable && session_inspect(self) != LEFT_QUIET;
    if (reusable) {
        session_restore_modes(self);
        self->todo |= reset_is_needed(self) ? CHORE_RESET : 0U;
    } else {
        session_restore_hooks(self);
    }
    self->marks = 0;
    pool_lock(pool);
    if (evicted || !reusable) {
        slot_retire_at(&conn->slot, 0, evicted ? PQPOOL_CLOSE_HOOK : PQPOOL_CLOSE_VALIDATION);
    }
    upkeep_validated(&pool->core, &conn->slot, hooks->validate != NULL, clock_now());
    pool_unlock(pool);
}

void validator_start_hooks(connection *conn) {
    pqpool *const pool = conn->pool;
    pool_unlock(pool);
    const bool started = worker_start(pool, &conn->job, run_hooks);
    pool_lock(pool);
    if (!started) {
        upkeep_validated(&pool->core, &conn->slot, false, clock_now());
    }
}
