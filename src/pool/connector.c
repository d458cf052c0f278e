#include "pool/connector.h"

#include "base/fork_guard.h"
#include "base/random.h"
#include "config/conninfo.h"
#include "pool/connection.h"
#include "pool/dial.h"
#include "pool/workers.h"
#include "session/chores.h"
#include "session/reset.h"

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

/* For a connect error that has not changed. */
#define REMINDER_INTERVAL (30 * SECOND)

struct pqpool_login {
    char **conninfo;
    pqpool_error cause;
};

pqpool_status pqpool_login_set(pqpool_login *login, const char *keyword, const char *value) {
    if (!login) {
        return PQPOOL_EMISUSE;
    }
    return keyword && value ? conninfo_set(login->conninfo, keyword, value, &login->cause)
                            : error_required(&login->cause, "keyword and value");
}

static bool fail(dialer *self, pqpool_status status, const char *why) {
    error_set(&self->cause, status, "%s", why);
    return false;
}

static bool fail_for_memory(dialer *self) {
    error_no_memory(&self->cause);
    return false;
}

static bool plan_route(dialer *self) {
    pqpool *const pool = self->job.pool;
    const pqpool_hooks *const hooks = pool_hooks(pool);
    self->route.conninfo = strdup(pool->config.conninfo);
    if (!self->route.conninfo) {
        return fail_for_memory(self);
    }
    pqpool_login login = {.conninfo = &self->route.conninfo};
    const bool supplied = !hooks->credentials ||
                          hooks->credentials(hooks->context, &login, self->attempt.after_refusal);
    if (login.cause.status != PQPOOL_OK) {
        error_set(&self->cause,
                  login.cause.status == PQPOOL_ENOMEM ? PQPOOL_ENOMEM : PQPOOL_ECONFIG,
                  "in the credentials hook: %s", login.cause.message);
        return false;
    }
    if (!supplied) {
        return fail(self, PQPOOL_EUNAVAILABLE, "the credentials hook failed");
    }
    fork_hold_off();
    const pqpool_status status = route_plan(&self->route, self->seed, &self->cause);
    fork_allow();
    return status == PQPOOL_OK;
}

/* Takes `pg` over. From here on the slot, not the dialer, lets others reach the socket. */
static connection *adopt(dialer *self, PGconn *pg) {
    pqpool *const pool = self->job.pool;
    pool_lock(pool);
    self->dismissed = pool->core.closed;
    connection *const conn = self->dismissed ? NULL : connection_vacancy(pool);
    if (conn) {
        pool_retain(pool);
        growth_adopt(&pool->core, &self->attempt, &conn->slot, self->deadline);
        conn->id = ++pool->last_id;
        conn->socket = self->socket;
        conn->behind_pooler = false;
        conn->introduced = conn->announced = false;
        conn->checked_until = conn->trusted_until = 0;
        conn->bytes_seen = conn->uses_seen = 0;
    }
    self->socket = (socket_id){0};
    pool_unlock(pool);
    if (!conn) {
        PQfinish(pg);
        error_no_memory(&self->cause);
    }
    return conn;
}

static bool run_chores(dialer *self, session *fresh, unsigned todo) {
    fresh->todo = todo;
    fresh->error_sink = &self->cause;
    error_set(&self->cause, PQPOOL_EUNAVAILABLE, "%s: the connection was lost during set-up",
              fresh->host);
    const chores_state state = chores_advance(fresh, self->deadline);
    /* At the deadline the sweep cuts the socket, which must not pass for the server's doing. */
    if (chores_are_waiting(state) || (state == CHORES_FAILED && clock_now() >= self->deadline)) {
        fresh->failed = false;
        chores_give_up(fresh);
    }
    fresh->error_sink = NULL;
    return state == CHORES_DONE && dial_progress(self, PHASE_DIALING);
}

static bool meet_pooler(dialer *self, connection *conn) {
    pqpool *const pool = conn->pool;
    const session *const fresh = &conn->session;
    const bool unstable = !session_is_stable(fresh);
    pool_lock(pool);
    conn->behind_pooler = fresh->pooler != POOLER_NONE;
    const bool news = unstable && !pool->unstable_sessions;
    pool->unstable_sessions = pool->unstable_sessions || unstable;
    pool_unlock(pool);
    if (news) {
        POOL_WARN(
            pool, TOPIC_CHANGE,
            "%s. In transaction mode a pooler shares server sessions among its clients, so the "
            "pool can only roll back what a borrower left open: settings, roles, advisory locks "
            "and temporary tables may reach other clients. Use SET LOCAL or pqpool_transact's "
            "settings. Declared and cached statements are not prepared",
            fresh->pooler == POOLER_AUTO ? "connected through a pooler of unknown mode; set "
                                           "pooler=session or pooler=transaction"
                                         : "pooler=transaction");
    }
    return !(unstable && pool->config.options.session_sql) ||
           fail(self, PQPOOL_ECONFIG,
                "session_sql cannot work through a pooler in transaction mode; use ALTER ROLE ... "
                "SET, or set pooler=session if that is its mode");
}

static bool run_on_connect(dialer *self, connection *conn) {
    const pqpool_hooks *const hooks = pool_hooks(conn->pool);
    session *const fresh = &conn->session;
    bool approved = true;
    if (hooks->on_connect) {
        const pqpool_connection_info info = connection_info(conn);
        approved = dial_progress(self, PHASE_IN_HOOK) &&
                   hooks->on_connect(hooks->context, fresh->conn, &info);
    }
    conn->introduced = approved;
    if (hooks->on_connect && clock_now() >= self->deadline) {
        return fail(self, PQPOOL_EUNAVAILABLE,
                    "the on_connect hook took longer than connect_timeout");
    }
    if (!approved) {
        return fail(self,
                    PQstatus(fresh->conn) == CONNECTION_OK ? PQPOOL_ECONFIG : PQPOOL_EUNAVAILABLE,
                    "the on_connect hook returned false");
    }
    const leftover left = session_inspect(fresh);
    if (left == LEFT_BROKEN) {
        return fail(self, PQPOOL_EUNAVAILABLE, "the connection was lost in the on_connect hook");
    }
    if (left != LEFT_QUIET) {
        return fail(self, PQPOOL_ECONFIG,
                    "the on_connect hook left a transaction or a statement unfinished");
    }
    if (session_resets(fresh) && (fresh->marks & MARK_SET_SESSION || fresh->wipe)) {
        return fail(
            self, PQPOOL_ECONFIG,
            "the on_connect hook ran SET, LISTEN or PREPARE, which the first reset would undo; "
            "use session_sql or pqpool_declare");
    }
    return session_adopt_modes(fresh) || fail(self, PQPOOL_ECONFIG,
                                              "the on_connect hook set a notice receiver or "
                                              "processor, which cannot be restored for "
                                              "later borrowers; use the on_notice hook");
}

static bool set_up(dialer *self, connection *conn, PGconn *pg) {
    session *const fresh = &conn->session;
    if (!session_open(fresh, &conn->pool->context, pg, conn->slot.host, self->route.role) ||
        !connection_note_identity(conn) || !connection_watch(conn, EPOLL_CTL_ADD, 0)) {
        return fail_for_memory(self);
    }
    if (!run_chores(self, fresh, CHORE_IDENTIFY) || !meet_pooler(self, conn)) {
        return false;
    }
    if (!reset_remember_login(fresh)) {
        return fail_for_memory(self);
    }
    if (!run_on_connect(self, conn)) {
        return false;
    }
    /* If the hook ran SQL, the first borrower must still find what later ones will. */
    const unsigned reset = reset_is_needed(fresh) ? CHORE_RESET : 0U;
    fresh->marks = 0;
    return run_chores(self, fresh, reset | CHORE_SET_UP | CHORE_PREPARE | CHORE_CHECK_ROLE);
}

static bool publish(dialer *self, connection *conn) {
    pqpool *const pool = conn->pool;
    pool_lock(pool);
    conn->announced = conn->slot.due_at != NEVER; /* or the sweep has cut the socket */
    conn->slot.due_at = NEVER;
    pool_unlock(pool);
    if (!conn->announced) {
        return fail(self, PQPOOL_EUNAVAILABLE, "set-up took longer than connect_timeout");
    }
    const nanos took = clock_now() - self->attempt.started_at;
    pool_observe(pool, (pqpool_event){.kind = PQPOOL_EVENT_CONNECTED,
                                      .connection_id = conn->id,
                                      .duration_ns = took});
    pool_lock(pool);
    const bool recovered = pool->core.outage.ongoing && pool->core.live == 0;
    pool->login_refused = false;
    histogram_record(&pool->connects, took);
    connection_report(conn, clock_now());
    growth_succeed(&pool->core, &self->attempt, &conn->slot, clock_now());
    pool_unlock(pool);
    if (recovered) {
        log_line(&pool->context.log, TOPIC_CONNECT, PQPOOL_LOG_INFO, "connected again, to %s",
                 self->attempt.host);
    }
    return true;
}

/* With the lock held, which it releases meanwhile. */
static void give_up(pqpool *pool, attempt *connect, const pqpool_error *cause) {
    const nanos now = clock_now();
    const bool refused = cause && cause->status == PQPOOL_EREJECTED;
    /* With a credentials hook, a refusal is believed only once fresh ones were refused too. */
    const bool definite =
        cause && (cause->status == PQPOOL_ECONFIG ||
                  (refused && (!pool->config.hooks.credentials || connect->after_refusal)));
    pool->login_refused = pool->login_refused || refused;
    const uint64_t complaint = cause ? hash_text(cause->message) : 0;
    const bool news = cause && (complaint != pool->complaint || now >= pool->complain_again_at ||
                                !pool->core.outage.ongoing);
    if (news) {
        pool->complaint = complaint;
        pool->complain_again_at = now + REMINDER_INTERVAL;
    }
    growth_fail(&pool->core, connect, cause, definite, now);
    pool_unlock(pool);
    pool_announce(pool);
    if (news) {
        POOL_WARN(pool, TOPIC_CONNECT, "cannot connect: %s", cause->message);
    }
    pool_lock(pool);
}

static void abandon(dialer *self, connection *conn) {
    pqpool *const pool = self->job.pool;
    if (conn) {
        /* Closed here, since the attempt holds its place in max_size only until it ends. */
        pool_lock(pool);
        conn->slot.due_at = NEVER;
        slot_retire_at(&conn->slot, 0,
                       pool->core.closed ? PQPOOL_CLOSE_SHUTDOWN : PQPOOL_CLOSE_BROKEN);
        hosts_note(&pool->core.hosts, conn->slot.host, HOST_FAILED, clock_now());
        pool_unlock(pool);
        connection_close(conn);
    }
    pool_lock(pool);
    if (conn) {
        slot_move(&pool->core, &conn->slot, SLOT_VACANT);
        pool->references--; /* this thread holds another */
    }
    const bool failed = !self->dismissed && !pool->core.closed;
    give_up(pool, &self->attempt, failed ? &self->cause : NULL);
    pool_unlock(pool);
    if (failed) {
        pool_observe(pool, (pqpool_event){.kind = PQPOOL_EVENT_CONNECT_FAILED,
                                          .status = self->cause.status,
                                          .duration_ns = clock_now() - self->attempt.started_at,
                                          .message = self->cause.message});
    }
}

static void run_attempt(job *task) {
    dialer *const self = CONTAINER_OF(task, dialer, job);
    PGconn *const pg = plan_route(self) ? dial(self) : NULL;
    connection *const conn = pg ? adopt(self, pg) : NULL;
    if (conn && set_up(self, conn, pg) && publish(self, conn)) {
        pool_announce(task->pool);
    } else {
        abandon(self, conn);
    }
    route_free(&self->route);
    free(self);
}

void connector_grow(pqpool *pool) {
    core *const state = &pool->core;
    while (growth_wanted(state, clock_now())) {
        dialer *const self = calloc(1, sizeof *self);
        attempt stand_in;
        attempt *const connect = self ? &self->attempt : &stand_in;
        growth_begin(state, connect, clock_now());
        if (self) {
            self->seed = (uint64_t)random_below(&state->random, INT64_MAX);
            connect->after_refusal = pool->login_refused;
            pool_unlock(pool);
            const bool started = worker_start(pool, &self->job, run_attempt);
            pool_lock(pool);
            if (started) {
                continue;
            }
        }
        pqpool_error cause;
        error_set(&cause, PQPOOL_ENOMEM, "no memory or thread is left for a connect");
        give_up(pool, connect, &cause);
        free(self);
    }
}

bool connector_take_socket(pqpool *pool, socket_id *socket) {
    LIST_EACH (node, &pool->core.attempts) {
        dialer *const self = CONTAINER_OF(attempt_of(node), dialer, attempt);
        if (self->socket.inode) {
            *socket = self->socket;
            self->socket = (socket_id){0};
            return true;
        }
    }
    return false;
}
