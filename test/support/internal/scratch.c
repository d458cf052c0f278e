#include "scratch.h"

#include "basics.h"
#include "client.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/random.h>

#define PREFIX_VARIABLE "PQPOOL_TEST_PREFIX"

const char *scratch_name(void) {
    uint32_t unique = 0;
    support_require(getrandom(&unique, sizeof unique, 0) > 0, "getrandom");
    const char *const prefix = support_getenv(PREFIX_VARIABLE);
    return format("%s_%08" PRIx32, prefix != NULL ? prefix : "pqpool_test", unique);
}

const char *scratch_shared_prefix(void) {
    unsetenv(PREFIX_VARIABLE);
    const char *const prefix = scratch_name();
    setenv(PREFIX_VARIABLE, prefix, true);
    return prefix;
}

void scratch_drop(const char *conninfo, const char *prefix) {
    PGconn *const conn = support_connect(conninfo);
    PGresult *const statements =
        PQexecParams(conn,
                     "SELECT format('DROP DATABASE IF EXISTS %I (FORCE)', datname), 1 AS turn"
                     " FROM pg_database WHERE datname ^@ $1::text UNION ALL"
                     " SELECT format('DROP OWNED BY %1$I; DROP ROLE %1$I', rolname), 2"
                     " FROM pg_roles WHERE rolname ^@ $1::text ORDER BY turn",
                     1, NULL, &prefix, NULL, NULL, 0);
    if (PQresultStatus(statements) != PGRES_TUPLES_OK) {
        support_fail("looking for the tests' databases: %s", PQerrorMessage(conn));
    }
    for (int row = 0; row < PQntuples(statements); row++) {
        support_sql(conn, PQgetvalue(statements, row, 0));
    }
    PQclear(statements);
    PQfinish(conn);
}
