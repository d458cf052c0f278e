#include "session/chores.h"

#include "base/clock.h"
#include "base/error.h"
#include "session/prepare.h"
#include "session/reset.h"
#include "session/socket.h"
#include "session/watch.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

#define IDENTIFY_SQL "SELECT pg_catalog.pg_backend_pid()"
/* The server's own default, whatever session_sql or a borrower has set. */
#define ROLE_SQL                                                                                   \
    "SET LOCAL default_transaction_read_only TO DEFAULT; SELECT pg_catalog.pg_is_in_recovery(), "  \
    "pg_catalog.current_setting('default_transaction_read_only')::pg_catalog.bool"

static const char *name_of(chore task) {
    switch (task) {
    case CHORE_IDENTIFY:
        return "the first query";
    case CHORE_RESET:
        return "the session reset";
    case CHORE_SET_UP:
        return "session_sql";
    case CHORE_PREPARE:
        return "preparing the declared statements";
    case CHORE_VALIDATE:
        return "validation";
    case CHORE_EMPTY_CACHE:
        return "emptying the statement cache";
    default:
        return "the check of the server's role";
    }
}

static void fail_as(session *self, pqpool_close_reason reason) {
    if (!self->failed) {
        self->failed = true;
        self->failure = reason;
    }
}

/* Fails the chore in flight. Only the first cause is reported. */
static void fail_chore(session *self, pqpool_status status, const char *why, const char *sqlstate) {
    if (self->failed) {
        return;
    }
    const bool validating = self->current == CHORE_VALIDATE || self->current == CHORE_CHECK_ROLE;
    fail_as(self, validating ? PQPOOL_CLOSE_VALIDATION : PQPOOL_CLOSE_RESET);
    if (self->error_sink) {
        error_set(self->error_sink, status, "%s: %s failed: %s", self->host, name_of(self->current),
                  why);
        error_set_sqlstate(self->error_sink, sqlstate);
    } else {
        log_line(&self->context->log, TOPIC_CHORE, PQPOOL_LOG_WARNING,
                 "closing a connection to %s, as %s failed: %s", self->host, name_of(self->current),
                 why);
    }
}

static void lose_connection(session *self, const char *why, const char *sqlstate) {
    if (!self->failed && self->current) {
        fail_chore(self, PQPOOL_EUNAVAILABLE, why, sqlstate);
        self->failure = PQPOOL_CLOSE_BROKEN;
    }
    fail_as(self, PQPOOL_CLOSE_BROKEN);
}

static void fail_as_broken(session *self) {
    lose_connection(self, "the connection was lost", "");
}

static void on_server_message(void *argument, const PGresult *notice) {
    session *const self = argument;
    if (log_server_message(&self->context->log, self->host, notice)) {
        fail_as_broken(self);
    }
}

static void take_over(session *self) {
    if (self->driver != DRIVER_CHORES) {
        self->driver = DRIVER_CHORES;
        PQsetNoticeReceiver(self->conn, on_server_message, self);
        PQsetnonblocking(self->conn, 1);
    }
}

static void hand_back(session *self) {
    if (self->driver == DRIVER_CHORES) {
        for (PGnotify *queued; (queued = PQnotifies(self->conn));) {
            PQfreemem(queued);
        }
        self->driver = DRIVER_BORROWER;
        session_restore_modes(self);
    }
}

static send_outcome send_query(session *self, const char *sql) {
    return PQsendQuery(self->conn, sql) ? SEND_DONE : SEND_FAILED;
}

static send_outcome send_chore(session *self) {
    switch (self->current) {
    case CHORE_IDENTIFY:
        return send_query(self, IDENTIFY_SQL);
    case CHORE_RESET:
        return reset_send(self);
    case CHORE_SET_UP:
        return reset_send_set_up(self);
    case CHORE_PREPARE:
        return prepare_send(self);
    case CHORE_EMPTY_CACHE:
        return prepare_send_deallocations(self);
    case CHORE_VALIDATE:
        return send_query(self, options_of(self)->validation_sql);
    default:
        return self->role == ROLE_ANY ? SEND_NOTHING : send_query(self, ROLE_SQL);
    }
}

static bool reports_on(const session *self, const char *parameter) {
    const char *const value = PQparameterStatus(self->conn, parameter);
    return value && strcmp(value, "on") == 0;
}

/* A report may come from a SET rather than from the server's state, so it only prompts a check. */
static void notice_read_only_report(session *self) {
    const bool read_only =
        reports_on(self, "in_hot_standby") || reports_on(self, "default_transaction_read_only");
    if (read_only != self->reported_read_only) {
        self->todo |= CHORE_CHECK_ROLE;
    }
    self->reported_read_only = read_only;
}

static void send_next(session *self) {
    if (self->current) {
        return;
    }
    if (self->role != ROLE_ANY && !(self->todo & CHORE_RESET)) {
        notice_read_only_report(self);
    }
    if (self->todo == CHORE_PREPARE && !prepare_is_needed(self)) {
        self->todo = 0;
    }
    while (self->todo && !self->current && !self->failed) {
        take_over(self);
        self->current = (chore)(self->todo & -self->todo);
        self->todo &= ~(unsigned)self->current;
        const send_outcome outcome = send_chore(self);
        if (outcome == SEND_NOTHING) {
            self->current = CHORE_NONE;
        } else if (outcome == SEND_FAILED && PQstatus(self->conn) != CONNECTION_OK) {
            fail_as_broken(self);
        } else if (outcome == SEND_FAILED) {
            fail_chore(self, PQPOOL_ENOMEM, "out of memory", "");
        }
    }
}

static void see_error(session *self, const PGresult *result) {
    const char *const sqlstate = result_field(result, PG_DIAG_SQLSTATE);
    if (!is_statement_error(result)) {
        pqpool_error cause;
        error_from_result(&cause, PQPOOL_EUNAVAILABLE, result);
        lose_connection(self, cause.message, sqlstate);
    } else if (self->current == CHORE_PREPARE) {
        prepare_see_result(self, result);
    } else if (self->current == CHORE_RESET && self->keeping &&
               (is_plan_cache_error(result) || strcmp(sqlstate, "42P05") == 0)) {
        /* The audit is gone, or session_sql prepares something: both need a reset that wipes. */
        self->wipe = true;
        self->todo |= CHORE_RESET;
    } else {
        fail_chore(self, self->current == CHORE_SET_UP ? PQPOOL_ECONFIG : PQPOOL_EUNAVAILABLE,
                   result_field(result, PG_DIAG_MESSAGE_PRIMARY), sqlstate);
    }
}

static void see_role(session *self, const PGresult *result) {
    const bool standby = *PQgetvalue(result, 0, 0) == 't';
    const bool read_only = standby || *PQgetvalue(result, 0, 1) == 't';
    if (self->role == ROLE_PRIMARY && !read_only) {
        self->role = ROLE_WRITABLE; /* a primary that turns read-only is being fenced off */
    }
    const bool fits[] = {[ROLE_ANY] = true,
                         [ROLE_PRIMARY] = !standby,
                         [ROLE_WRITABLE] = !read_only,
                         [ROLE_STANDBY] = standby,
                         [ROLE_READ_ONLY] = read_only};
    if (!fits[self->role]) {
        error_set(self->error_sink, PQPOOL_EUNAVAILABLE,
                  "%s: the server does not match target_session_attrs", self->host);
        fail_as(self, PQPOOL_CLOSE_DEMOTED);
    }
}

static void see_result(session *self, const PGresult *result) {
    const ExecStatusType status = PQresultStatus(result);
    if (status == PGRES_FATAL_ERROR || status == PGRES_BAD_RESPONSE) {
        see_error(self, result);
    } else if (is_copy(status)) {
        fail_chore(self, PQPOOL_ECONFIG, "it starts a COPY", "");
    } else if (self->current == CHORE_PREPARE) {
        prepare_see_result(self, result);
    } else if (self->current == CHORE_RESET) {
        reset_see_result(self, result);
    } else if (self->current == CHORE_SET_UP) {
        self->set_up_results++;
    } else if (self->current == CHORE_CHECK_ROLE && PQntuples(result) == 1) {
        see_role(self, result);
    } else if (self->current == CHORE_IDENTIFY && self->pooler == POOLER_AUTO &&
               PQntuples(result) == 1 &&
               strtol(PQgetvalue(result, 0, 0), NULL, 10) == PQbackendPID(self->conn)) {
        self->pooler = POOLER_NONE; /* a pooler invents the pid that it tells its clients */
    }
}

static void finish_chore(session *self) {
    if (!session_is_quiet(self)) {
        fail_chore(self, PQPOOL_ECONFIG, "it leaves a transaction open", "");
    } else if (self->current == CHORE_RESET) {
        reset_succeeded(self, false);
    } else if (self->current == CHORE_SET_UP) {
        reset_split_set_up(self);
    }
    self->current = CHORE_NONE;
}

static void read_input(session *self) {
    take_over(self);
    const bool readable = PQconsumeInput(self->conn);
    /* PQisBusy also parses, which passes an idle connection's messages to on_server_message. */
    while (!PQisBusy(self->conn) && self->current && !self->failed && readable) {
        PGresult *const result = PQgetResult(self->conn);
        if (result) {
            see_result(self, result);
            PQclear(result);
        } else if (PQstatus(self->conn) != CONNECTION_OK) {
            break;
        } else if (self->syncs_due == 0) {
            finish_chore(self);
        }
    }
    if (!readable) {
        fail_as_broken(self);
    }
}

static chores_state state_now(session *self) {
    if (PQstatus(self->conn) != CONNECTION_OK) {
        fail_as_broken(self);
    }
    if (self->failed) {
        return CHORES_FAILED;
    }
    if (!self->current) {
        return CHORES_DONE;
    }
    return PQflush(self->conn) > 0 ? CHORES_WRITING : CHORES_READING;
}

chores_state chores_begin(session *self) {
    send_next(self);
    const chores_state state = state_now(self);
    if (state == CHORES_DONE) {
        hand_back(self);
    }
    return state;
}

chores_state chores_advance(session *self, nanos deadline) {
    chores_state state = chores_begin(self);
    while (state != CHORES_FAILED) {
        const short wanted = POLLIN | POLLRDHUP | (state == CHORES_WRITING ? POLLOUT : 0);
        const int events = socket_wait(PQsocket(self->conn), wanted, self->current ? deadline : 0);
        if (!events) {
            break;
        }
        read_input(self);
        if (events & ~(POLLIN | POLLOUT)) {
            fail_as_broken(self);
        }
        state = chores_begin(self);
        /* A server that never stops sending must not keep us here. */
        if (state == CHORES_DONE || (deadline != NEVER && clock_now() >= deadline)) {
            break;
        }
    }
    return self->failed ? CHORES_FAILED : state;
}

void chores_give_up(session *self) {
    self->needs_cancel = true;
    fail_chore(self, PQPOOL_EUNAVAILABLE, "no answer came in time", "");
}
