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

#endif
