#include "session/session.h"

#include "session/watch.h"

#include <stdlib.h>
#include <sys/socket.h>

static void read_modes(session *self) {
    PGconn *const conn = self->conn;
    self->modes.verbosity = PQsetErrorVerbosity(conn, PQERRORS_DEFAULT);
    self->modes.visibility = PQsetErrorContextVisibility(conn, PQSHOW_CONTEXT_ERRORS);
    self->modes.nonblocking = PQisnonblocking(conn);
    session_restore_modes(self);
}

bool session_open(session *self, session_context *context, PGconn *conn, const char *host,
                  server_role role) {
    const pqpool_hooks *const hooks = &context->config->hooks;
    *self = (session){.conn = conn, .context = context, .host = host, .role = role};
    self->pooler = (int)context->config->options.pooler;
    self->modes.libpq_receiver = PQsetNoticeReceiver(conn, NULL, NULL);
    self->modes.receiver = hooks->on_notice ? hooks->on_notice : self->modes.libpq_receiver;
    self->modes.receiver_context = hooks->on_notice ? hooks->context : NULL;
    self->modes.processor = PQsetNoticeProcessor(conn, NULL, NULL);
    read_modes(self);
    return watch_start(self);
}

bool session_adopt_modes(session *self) {
    const bool same_hooks = PQsetNoticeReceiver(self->conn, NULL, NULL) == self->modes.receiver &&
                            PQsetNoticeProcessor(self->conn, NULL, NULL) == self->modes.processor;
    read_modes(self);
    return same_hooks;
}

PGconn *session_disown(session *self) {
    PGconn *const conn = self->conn;
    watch_stop(self);
    if (PQsetNoticeReceiver(conn, NULL, NULL) == self->modes.receiver) {
        PQsetNoticeReceiver(conn, self->modes.libpq_receiver, NULL);
    }
    self->conn = NULL;
    return conn;
}

void session_forget_statements(session *self) {
    free(self->prepared);
    self->prepared = NULL;
    self->prepared_count = 0;
    cache_clear(&self->cache);
}

void session_close(session *self) {
    /* What a borrower left unsent must not block us or reach the server: it may be a COMMIT. */
    if (self->driver != DRIVER_CHORES && session_inspect(self) == LEFT_UNFINISHED) {
        shutdown(PQsocket(self->conn), SHUT_RDWR);
    }
    PGconn *const conn = session_disown(self);
    /* In blocking mode, PQfinish would wait for room to say goodbye. */
    PQsetnonblocking(conn, 1);
    PQfinish(conn);
    session_forget_statements(self);
    free(self->restore_sql);
    free(self->set_up_steps);
    self->restore_sql = self->set_up_steps = NULL;
}

leftover session_inspect(const session *self) {
    if (!self->conn) {
        return LEFT_FREED;
    }
    const PGTransactionStatusType status = PQtransactionStatus(self->conn);
    if (status == PQTRANS_UNKNOWN) {
        return LEFT_BROKEN;
    }
    if (status == PQTRANS_ACTIVE || PQpipelineStatus(self->conn) != PQ_PIPELINE_OFF ||
        self->marks & MARK_UNSYNCED) {
        return LEFT_UNFINISHED;
    }
    if (status != PQTRANS_IDLE) {
        return LEFT_IN_TRANSACTION;
    }
    return self->marks & MARK_REPLACED ? LEFT_REPLACED : LEFT_QUIET;
}
