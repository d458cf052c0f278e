/* A libpq event proc that turns what it sees of a lease into marks. */
#ifndef PQPOOL_SESSION_WATCH_H
#define PQPOOL_SESSION_WATCH_H

#include "session/session.h"

bool watch_start(session *self);
void watch_stop(session *self);

/* Whether the server refused a prepared statement, gone or outdated, before running anything. */
bool is_plan_cache_error(const PGresult *result);

/* Whether the server itself sent this error and lives on, so that its outcome is known. */
bool is_statement_error(const PGresult *result);

static inline bool is_copy(ExecStatusType status) {
    return status == PGRES_COPY_IN || status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH;
}

/* Logs a message that no borrower is there to receive. Returns whether it ends the session. */
bool log_server_message(logger *log, const char *host, const PGresult *notice);

#endif
