#include "common.h"

#include <glob.h>

pqpool *open_logged_pool(const char *conninfo, const char *options) {
    return create_pool(conninfo, options, &(pqpool_hooks){.log = capture_log});
}

PGconn *connect_directly(const char *conninfo) {
    PGconn *conn = PQconnectdb(conninfo);
    ck_assert_msg(PQstatus(conn) == CONNECTION_OK, "%s", PQerrorMessage(conn));
    return conn;
}

const char *conninfo_for(const char *role, const char *password) {
    return format("%s user=%s password='%s'", test_conninfo(), role, password);
}

void borrow_many(pqpool *pool, pqpool_lease *leases, int count) {
    for (int i = 0; i < count; i++) {
        leases[i] = borrow(pool);
    }
}

void release_many(pqpool_lease *leases, int count) {
    for (int i = 0; i < count; i++) {
        ASSERT_OK(pqpool_release(&leases[i]));
    }
}

void fill_pool(pqpool *pool, int count) {
    pqpool_lease leases[MOST_LEASES];
    ck_assert_int_le(count, MOST_LEASES);
    borrow_many(pool, leases, count);
    release_many(leases, count);
}

void run_on_lease(pqpool *pool, const char *sql) {
    pqpool_lease lease = borrow(pool);
    run_sql(lease.conn, sql);
    ASSERT_OK(pqpool_release(&lease));
}

const char *text_on_lease(pqpool *pool, const char *sql) {
    pqpool_lease lease = borrow(pool);
    const char *text = query_text(lease.conn, sql);
    ASSERT_OK(pqpool_release(&lease));
    return text;
}

int next_backend(pqpool *pool) {
    pqpool_lease lease = borrow(pool);
    const int pid = PQbackendPID(lease.conn);
    ASSERT_OK(pqpool_release(&lease));
    return pid;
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

uint64_t closed_by(pqpool *pool, pqpool_close_reason reason) {
    return stats_of(pool).closed_by[reason];
}

static bool backend_matches(int pid, const char *condition) {
    return query_long(test_admin(), format("SELECT count(*) FROM pg_stat_get_activity(%d) WHERE %s",
                                           pid, condition)) > 0;
}

bool backend_exists(int pid) {
    return backend_matches(pid, "true");
}

bool backend_waits_for(int pid, const char *event) {
    return backend_matches(pid, format("wait_event_type = '%s'", event));
}

bool backend_sleeps(int pid) {
    return backend_waits_for(pid, "Timeout");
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

static int count_paths(const char *pattern) {
    glob_t paths;
    REQUIRE(glob(pattern, GLOB_NOSORT, NULL, &paths) == 0, "cannot list %s", pattern);
    const int count = (int)paths.gl_pathc;
    globfree(&paths);
    return count;
}

int thread_count(void) {
    return count_paths("/proc/self/task/*");
}

int descriptor_count(void) {
    return count_paths("/proc/self/fd/*");
}

footprint footprint_without_a_pool(const char *conninfo) {
    /* A first pool starts whatever threads the runtime keeps for itself, such as TSan's. */
    close_pool(open_pool(conninfo, NULL));
    pause_ms(20);
    return (footprint){thread_count(), descriptor_count()};
}

bool footprint_is_within(footprint limit) {
    return thread_count() <= limit.threads && descriptor_count() <= limit.descriptors;
}
