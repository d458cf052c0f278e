/* The server's side of a test: connections outside any pool, results, and what backends do. */
#ifndef SUPPORT_BACKENDS_H
#define SUPPORT_BACKENDS_H

#include "harness.h"

/* Runs until something stops it. */
#define ENDLESS_SQL "SELECT pg_sleep(600)"

enum { BYTEA_OID = 17, INT8_OID = 20, INT4_OID = 23, TEXT_OID = 25 };

PGconn *connect_directly(const char *conninfo);
/* For the test's database. */
const char *conninfo_for(const char *role, const char *password);

/* "00000" on success, "" for an error that libpq made. Clears the result. */
const char *sqlstate_of(PGresult *result);
void drain_results(PGconn *conn);

bool backend_exists(int pid);
bool backend_sleeps(int pid);
/* Backends of the test's database that are inside pg_sleep. */
long sleeper_count(void);
/* Returns once the backend has gone. */
void kill_backend(int pid);
long advisory_locks(void);
long rows_in(const char *table);

#endif
