#include "pool/connection.h"

#include "core/control.h"
#include "core/upkeep.h"
#include "pool/interrupt.h"

#include <stdlib.h>

connection *connection_vacancy(pqpool *pool) {
    if (!pool->core.vacant.first) {
        connection *const made = aligned_alloc(CACHE_LINE, sizeof *made);
        if (!made) {
            return NULL;
        }
        *made = (connection){.pool = pool};
        core_add_slot(&pool->core, &made->slot);
    }
    return connection_of(slot_of(pool->core.vacant.first));
}

bool connection_note_identity(connection *conn) {
    PGconn *const pg = conn->session.conn;
    const socket_id socket = socket_identify(PQsocket(pg));
    canceller *const key = pg ? canceller_new(pg) : NULL;
    pool_lock(conn->pool);
    canceller *const replaced = conn->canceller;
    conn->canceller = key;
    conn->socket = socket;
    conn->backend_pid = PQbackendPID(pg);
    /* A borrower must not undo a revocation by reconnecting. */
    const bool revoked = state_of(&conn->slot) == SLOT_REVOKED;
    pthread_mutex_unlock(&conn->pool->lock);
    canceller_drop(replaced);
    if (revoked) {
        socket_cut(socket);
    }
    return key != NULL;
}

void connection_reconnected(session *self) {
    connection_note_identity(CONTAINER_OF(self, connection, session));
}

/* An event can outlive its connection, so the record's spare address bits say whose it is. */
bool connection_watch(connection *conn, int operation, uint32_t events) {
    struct epoll_event wanted = {.events = events | EPOLLRDHUP | EPOLLONESHOT,
                                 .data.ptr = (char *)conn + conn->id % CACHE_LINE};
    return epoll_ctl(conn->pool->epoll_fd, operation, PQsocket(conn->session.conn), &wanted) == 0;
}

connection *connection_of_event(const struct epoll_event *event) {
    const size_t tag = (uintptr_t)event->data.ptr % CACHE_LINE;
    connection *const conn = event->data.ptr ? (connection *)((char *)event->data.ptr - tag) : NULL;
    return conn && conn->id % CACHE_LINE == tag ? conn : NULL;
}

pqpool_connection_info connection_info(const connection *conn) {
    const nanos now = clock_now();
    return (pqpool_connection_info){
        .id = conn->id,
        .host = conn->slot.host,
        .backend_pid = conn->backend_pid,
        .uses = conn->slot.uses,
        .age_ms = (now - conn->slot.born_at) / MILLISECOND,
        .idle_ms = (now - max_of(conn->slot.idle_since, conn->returned_at)) / MILLISECOND,
    };
}

bool connection_passes(connection *conn, lease_hook hook, nanos due_at) {
    pqpool *const pool = conn->pool;
    const pqpool_connection_info info = connection_info(conn);
    conn->slot.hook_due_at = due_at;
    if (due_at - clock_now() <= LONGEST_TICK) {
        pool_lock(pool);
        core_sweep_by(&pool->core, due_at);
        pool_unlock(pool);
    }
    const bool approved = hook(pool->config.hooks.context, conn->session.conn, &info);
    conn->slot.hook_due_at = 0;
    return approved && state_of(&conn->slot) == SLOT_LENT;
}

void connection_report(connection *conn, nanos now) {
    session *const self = &conn->session;
    if (self->lock_blocked) {
        self->lock_blocked = false;
        conn->slot.prepare_again_at = now + LONGEST_TICK / 2;
        core_sweep_by(&conn->pool->core, now + LONGEST_TICK);
    }
    if (!self->failed) {
        return;
    }
    if (self->failure == PQPOOL_CLOSE_DEMOTED && conn->slot.retire_at > 0) {
        control_demote(&conn->pool->core, conn->slot.host, now);
    }
    slot_retire_at(&conn->slot, 0, self->failure);
}

bool connection_closes_slowly(const connection *conn) {
    const pqpool_hooks *const hooks = pool_hooks(conn->pool);
    return hooks->on_close || hooks->observe || (conn->behind_pooler && conn->session.needs_cancel);
}

void connection_close(connection *conn) {
    pqpool *const pool = conn->pool;
    session *const self = &conn->session;
    const pqpool_close_reason reason = conn->slot.reason;
    if (self->failed && self->failure == PQPOOL_CLOSE_DEMOTED && conn->introduced) {
        POOL_WARN(pool, TOPIC_CHANGE, "%s is no longer %s; its connections are being replaced",
                  conn->slot.host, role_is_for_writing(self->role) ? "writable" : "a standby");
    }
    if (self->needs_cancel && cancel_start(pool, conn->canceller) && conn->behind_pooler) {
        cancel_await(conn->canceller);
    }
    const pqpool_hooks *const hooks = pool_hooks(pool);
    if (conn->introduced && hooks->on_close && reason != PQPOOL_CLOSE_DETACHED) {
        const pqpool_connection_info info = connection_info(conn);
        hooks->on_close(hooks->context, self->conn, &info, reason);
    }
    connection_watch(conn, EPOLL_CTL_DEL, 0);
    session_close(self);
    connection_note_identity(conn); /* that it has none */
    if (conn->announced) {
        pool_observe(pool, (pqpool_event){.kind = PQPOOL_EVENT_CLOSED,
                                          .connection_id = conn->id,
                                          .duration_ns = clock_now() - conn->slot.born_at,
                                          .reason = reason});
    }
}
