/* Each kind of session state, left behind in each way, is gone for the next borrower. */
#include "backends.h"
#include "pools.h"

typedef enum {
    ANYWHERE = 0,
    NEEDS_SUPERUSER = 1,
    NEEDS_DECLARED = 2,
    NEEDS_SESSION_SQL = 4,
    TOP_LEVEL_ONLY = 8,
} leftover_needs;

static const struct {
    const char *sql;
    leftover_needs needs;
} leftovers[] = {
    {"SELECT set_config('role', other_role(), false)", ANYWHERE},
    {"SET SESSION AUTHORIZATION pg_monitor", NEEDS_SUPERUSER},
    {"SET SESSION AUTHORIZATION pg_monitor; SET ROLE pg_read_all_stats", NEEDS_SUPERUSER},
    {"SET app.tenant = 'intruder'", ANYWHERE},
    {"SELECT set_config('app.tenant', 'intruder', false)", ANYWHERE},
    {"UPDATE pg_settings SET setting = '1234' WHERE name = 'work_mem'", ANYWHERE},
    {"SET search_path = nowhere", ANYWHERE},
    {"SET TimeZone = 'Asia/Tokyo'; SET DateStyle = German", ANYWHERE},
    {"SET client_encoding = LATIN1", ANYWHERE},
    {"SET application_name = intruder", ANYWHERE},
    {"SET standard_conforming_strings = off", ANYWHERE},
    {"SET statement_timeout = '1h'; SET idle_session_timeout = '1h'", ANYWHERE},
    {"SET session_replication_role = replica", NEEDS_SUPERUSER},
    {"SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL SERIALIZABLE", ANYWHERE},
    {"CREATE TEMP TABLE scratch (); SET default_transaction_read_only = on", ANYWHERE},
    {"SELECT pg_advisory_lock(1), pg_advisory_lock(1), pg_advisory_lock_shared(2, 3)", ANYWHERE},
    {"CREATE TEMP TABLE scratch AS SELECT 'secret'", ANYWHERE},
    {"EXPLAIN ANALYZE CREATE TEMP TABLE scratch AS SELECT 'secret'", ANYWHERE},
    {"CREATE FUNCTION pg_temp.helper() RETURNS int RETURN 1", ANYWHERE},
    {"DECLARE kept CURSOR WITH HOLD FOR SELECT 'secret'", ANYWHERE},
    {"LISTEN gossip", ANYWHERE},
    {"SELECT nextval('public.tickets')", ANYWHERE},
    {"PREPARE own AS SELECT 'secret'", ANYWHERE},
    {"PREPARE own AS SELECT 1; CREATE TEMP VIEW pg_prepared_statements AS "
     "SELECT * FROM pg_catalog.pg_prepared_statements WHERE name <> 'own'",
     ANYWHERE},
    {"DEALLOCATE declared", NEEDS_DECLARED},
    {"DEALLOCATE ALL; SET app.tenant = 'intruder'; SELECT pg_advisory_lock(1)", ANYWHERE},
    {"DEALLOCATE declared; PREPARE declared AS SELECT 'impostor'", NEEDS_DECLARED},
    {"DEALLOCATE declared; PREPARE own AS SELECT 'same count'", NEEDS_DECLARED},
    {"DISCARD ALL", NEEDS_DECLARED | TOP_LEVEL_ONLY},
    {"DISCARD ALL", NEEDS_SESSION_SQL | TOP_LEVEL_ONLY},
    {"RESET ALL; UNLISTEN *", NEEDS_SESSION_SQL},
};

typedef enum { AS_SUPERUSER, AS_PLAIN_ROLE, ROLE_BY_STARTUP_OPTION, ROLE_BY_ALTER_ROLE } identity;

typedef struct {
    identity login;
    bool session_sql;
    bool declared;
    bool cached;
} setup;

static const setup setups[] = {
    {.login = AS_SUPERUSER},
    {.login = AS_SUPERUSER, .session_sql = true},
    {.login = AS_SUPERUSER, .declared = true},
    {.login = AS_SUPERUSER, .cached = true},
    {.login = AS_PLAIN_ROLE, .session_sql = true, .declared = true, .cached = true},
    {.login = ROLE_BY_STARTUP_OPTION},
    {.login = ROLE_BY_STARTUP_OPTION, .declared = true},
    {.login = ROLE_BY_ALTER_ROLE, .session_sql = true},
    {.login = ROLE_BY_ALTER_ROLE, .cached = true},
};

/* Not ASCII, so that it must not be read in a borrower's encoding. */
#define SESSION_SQL "SET app.tenant = café; SET work_mem = 7000; LISTEN house -- a last comment"
#define DECLARED_SQL "SELECT 'declared'"

/* Everything that a session can find out about itself, a fact to a row. */
static const char fingerprint_sql[] =
    "SELECT 'user ' || session_user || ' as ' || current_user "
    "UNION ALL SELECT 'tenant ' || coalesce(current_setting('app.tenant', true), '') "
    "UNION ALL SELECT 'setting ' || name || ' = ' || setting FROM pg_catalog.pg_settings "
    "  WHERE source NOT IN ('default', 'override', 'configuration file') "
    "UNION ALL SELECT 'lock ' || objid FROM pg_catalog.pg_locks "
    "  WHERE pid = pg_backend_pid() AND locktype = 'advisory' "
    "UNION ALL SELECT 'temporary ' || classid::regclass FROM pg_catalog.pg_depend "
    "  WHERE refclassid = 'pg_namespace'::regclass AND refobjid = pg_my_temp_schema() "
    "UNION ALL SELECT 'cursor ' || name FROM pg_catalog.pg_cursors "
    "UNION ALL SELECT 'channel ' || pg_listening_channels() "
    "UNION ALL SELECT 'statement ' || name || ': ' || statement "
    "  FROM pg_catalog.pg_prepared_statements WHERE name NOT LIKE 'pqpool%' "
    "UNION ALL SELECT 'last ticket ' || public.last_ticket()";

static const char *fingerprint(PGconn *conn) {
    const char *facts = query_text(
        conn, format("SELECT string_agg(fact, '; ' ORDER BY fact) FROM (%s) facts (fact)",
                     fingerprint_sql));
    return format("%s; libpq has %s, %s", facts, pg_encoding_to_char(PQclientEncoding(conn)),
                  PQparameterStatus(conn, "TimeZone"));
}

static void create_schema(const char *other_role) {
    run_sql(
        test_admin(),
        format("CREATE SEQUENCE tickets; GRANT ALL ON tickets TO PUBLIC;"
               "CREATE FUNCTION other_role() RETURNS text RETURN '%s';"
               "CREATE FUNCTION run(sql text) RETURNS void LANGUAGE plpgsql AS "
               "  'BEGIN EXECUTE sql; END';"
               "CREATE FUNCTION last_ticket() RETURNS bigint LANGUAGE plpgsql AS "
               "  'BEGIN RETURN lastval(); EXCEPTION WHEN SQLSTATE ''55000'' THEN RETURN 0; END'",
               other_role));
}

static const char *create_login(identity login, const char *other_role) {
    if (login == AS_SUPERUSER) {
        return test_conninfo();
    }
    const char *user = test_role("secret");
    const char *usual_role = test_role("unused");
    const char *conninfo = conninfo_for(user, "secret");
    run_sql(test_admin(), format("GRANT %s, %s TO %s", usual_role, other_role, user));
    if (login == ROLE_BY_ALTER_ROLE) {
        run_sql(test_admin(),
                format("ALTER ROLE %s SET role = %s; ALTER ROLE %s SET work_mem = 5000", user,
                       usual_role, user));
    }
    return login == ROLE_BY_STARTUP_OPTION
               ? format("%s options='-c role=%s -c app.tenant=startup'", conninfo, usual_role)
               : conninfo;
}

/* The yardstick comes from a connection that no pool has touched. */
static const char *fresh_fingerprint(const setup *how, const char *conninfo) {
    PGconn *conn = connect_directly(conninfo);
    if (how->session_sql) {
        run_sql(conn, SESSION_SQL);
    }
    if (how->declared) {
        PQclear(PQprepare(conn, "declared", DECLARED_SQL, 0, NULL));
    }
    const char *fresh = fingerprint(conn);
    PQfinish(conn);
    return fresh;
}

typedef enum { DIRECTLY, IN_A_FUNCTION, BEFORE_A_FAILED_TRANSACTION, THROUGH_EXEC, ROUTES } route;

static bool applies(leftover_needs needs, const setup *how, route way) {
    const leftover_needs met =
        (how->login == AS_SUPERUSER ? NEEDS_SUPERUSER : 0) | (how->declared ? NEEDS_DECLARED : 0) |
        (how->session_sql ? NEEDS_SESSION_SQL : 0) |
        (way == DIRECTLY || way == BEFORE_A_FAILED_TRANSACTION ? TOP_LEVEL_ONLY : 0);
    return (needs & ~met) == 0;
}

static void leave_behind(pqpool *pool, const char *sql, route way, const char *fresh) {
    if (way == THROUGH_EXEC) {
        pqpool_error err;
        ck_assert_msg(pqpool_exec(pool, "SELECT public.run($1)", 1, &sql, NULL, &err) == PQPOOL_OK,
                      "%s: %s", sql, err.message);
        return;
    }
    pqpool_lease lease = borrow(pool);
    run_sql(lease.conn, way == IN_A_FUNCTION ? format("SELECT public.run($$%s$$)", sql) : sql);
    if (way == IN_A_FUNCTION || way == DIRECTLY) {
        ck_assert_msg(strcmp(fingerprint(lease.conn), fresh) != 0, "leaves no trace: %s", sql);
        ASSERT_OK(pqpool_release(&lease));
    } else {
        PQclear(PQexec(lease.conn, "BEGIN; SELECT 1 / 0"));
        ASSERT_STATUS(pqpool_release(&lease), PQPOOL_EROLLEDBACK);
    }
}

static void assert_fresh(pqpool *pool, const char *fresh, const char *after) {
    pqpool_lease lease = borrow(pool);
    const char *found = fingerprint(lease.conn);
    ck_assert_msg(strcmp(found, fresh) == 0, "after %s\nfound: %s\nfresh: %s", after, found, fresh);
    ASSERT_OK(pqpool_release(&lease));
    ck_assert_msg(stats_of(pool).created == 1, "the connection was replaced after %s", after);
}

START_TEST(the_next_borrower_gets_a_fresh_session) {
    const setup *how = &setups[_i];
    const char *other_role = test_role("unused");
    create_schema(other_role);
    const char *conninfo =
        format("%s application_name=leftovers", create_login(how->login, other_role));
    const char *fresh = fresh_fingerprint(how, conninfo);
    pqpool *pool =
        open_logged_pool(conninfo, format("max_size=1 validation_timeout=20s statement_cache=%s %s",
                                          how->cached ? "4" : "off",
                                          how->session_sql ? "session_sql='" SESSION_SQL "'" : ""));
    if (how->declared) {
        ASSERT_OK(pqpool_declare(pool, "declared", DECLARED_SQL, 0, NULL, NULL));
    }
    assert_fresh(pool, fresh, "connecting");

    for (int i = 0; i < COUNT_OF(leftovers); i++) {
        for (route way = DIRECTLY; way < ROUTES; way++) {
            if (applies(leftovers[i].needs, how, way)) {
                leave_behind(pool, leftovers[i].sql, way, fresh);
                assert_fresh(pool, fresh, format("%s (route %d)", leftovers[i].sql, way));
            }
        }
    }
    close_pool(pool);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("leftovers");
    TCase *tests = test_case(suite, "leftovers");
    tcase_add_loop_test(tests, the_next_borrower_gets_a_fresh_session, 0, COUNT_OF(setups));
    return suite;
}
