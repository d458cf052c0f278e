#include "backends.h"

PGconn *connect_directly(const char *conninfo) {
    PGconn *conn = PQconnectdb(conninfo);
    ck_assert_msg(PQstatus(conn) == CONNECTION_OK, "%s", PQerrorMessage(conn));
    return conn;
}

const char *conninfo_for(const char *role, const char *password) {
    return format("%s user=%s password='%s'", test_conninfo(), role, password);
}

const char *sqlstate_of(PGresult *result) {
    const char *code = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *sqlstate = "00000";
    if (PQresultStatus(result) == PGRES_FATAL_ERROR) {
        sqlstate = code != NULL ? format("%s", code) : "";
    }
    PQclear(result);
    return sqlstate;
}

void drain_results(PGconn *conn) {
    for (PGresult *result = PQgetResult(conn); result != NULL; result = PQgetResult(conn)) {
        PQclear(result);
    }
}

static bool backend_matches(int pid, const char *condition) {
    return query_long(test_admin(), format("SELECT count(*) FROM pg_stat_get_activity(%d) WHERE %s",
                                           pid, condition)) > 0;
}

bool backend_exists(int pid) {
    return backend_matches(pid, "true");
}

bool backend_sleeps(int pid) {
    return backend_matches(pid, "wait_event_type = 'Timeout'");
}

long sleeper_count(void) {
    return query_long(test_admin(), "SELECT count(*) FROM pg_stat_activity"
                                    " WHERE datname = current_database()"
                                    " AND wait_event = 'PgSleep'");
}

void kill_backend(int pid) {
    run_sql(test_admin(), format("SELECT pg_terminate_backend(%d)", pid));
    WAIT_UNTIL(!backend_exists(pid));
}

long advisory_locks(void) {
    return rows_in("pg_locks JOIN pg_database d ON d.oid = database "
                   "WHERE locktype = 'advisory' AND datname = current_database()");
}

long rows_in(const char *table) {
    return query_long(test_admin(), format("SELECT count(*) FROM %s", table));
}
