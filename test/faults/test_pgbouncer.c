/* Behind a real PgBouncer, in each of its modes and under each `pooler` value that suits it. */
#include "scene.h"

static cluster *server;
static bouncer *pooler;

/* Session mode comes first, so that tests can take a range. */
static const struct {
    const char *mode;
    const char *option;
} SETUPS[] = {
    {"session", "session"},
    {"session", "none"},
    {"session", "auto"},
    {"transaction", "auto"},
    {"transaction", "transaction"},
    {"session", "transaction"},
};

enum { SESSION, UNDECLARED, AUTO_SESSION, AUTO_TRANSACTION, TRANSACTION, CAUTIOUS, SETUP_COUNT };

static pqpool *bounced_pool(int setup, const char *keywords, const char *options) {
    pooler = bouncer_create(server, SETUPS[setup].mode, NULL);
    return start_pool(format("%s %s", bouncer_conninfo(pooler), keywords),
                      format("pooler=%s acquire_timeout=15s %s", SETUPS[setup].option, options),
                      NULL);
}

static void finish(pqpool *pool) {
    close_pool(pool);
    bouncer_destroy(pooler);
}

static bool read_own_setting(PGconn *conn, void *context) {
    (void)context;
    PGresult *result = PQexec(conn, "SHOW app.tenant");
    const bool found = PQntuples(result) == 1 && strcmp(PQgetvalue(result, 0, 0), "7") == 0;
    PQclear(result);
    return found;
}

static pqpool_status use_every_call(pqpool *pool, pqpool_error *err) {
    const pqpool_transaction options = {.settings = &(pqpool_setting){"app.tenant", "7"},
                                        .nsettings = 1};
    pqpool_status status = select_one(pool, err);
    if (status == PQPOOL_OK) {
        status = pqpool_transact(pool, &options, read_own_setting, NULL, err);
    }
    return status == PQPOOL_OK ? hold_briefly(pool, err) : status;
}

START_TEST(every_call_works_under_load_with_the_statement_cache_asked_for) {
    pqpool *pool = bounced_pool(_i, "", "max_size=4 statement_cache=8 validation_interval=100ms");
    crowd *callers = crowd_start(pool, 8, use_every_call, 0);
    crowd_await(callers, 100);
    crowd_stop_unharmed(callers);
    ck_assert_uint_eq(stats_of(pool).closed, 0);
    finish(pool);
}
END_TEST

START_TEST(a_forgotten_transaction_is_rolled_back) {
    pqpool *pool = bounced_pool(_i, "", "max_size=1");
    pqpool_lease lease = borrow(pool);
    run_sql(lease.conn, "BEGIN; INSERT INTO notes VALUES (1)");
    ck_assert_int_eq(pqpool_release(&lease), PQPOOL_EROLLEDBACK);
    ck_assert_int_eq(pool_long(pool, "BEGIN; COMMIT; SELECT count(*) FROM notes"), 0);
    ck_assert_uint_eq(stats_of(pool).created, 1);
    finish(pool);
}
END_TEST

START_TEST(session_mode_is_clean) {
    pqpool *pool = bounced_pool(_i, "", "max_size=1");
    pqpool_lease lease = borrow(pool);
    run_sql(lease.conn, "SET work_mem = '77kB'; SET TimeZone = 'Asia/Tokyo'; LISTEN news;"
                        "SELECT pg_advisory_lock(1); CREATE TEMP TABLE scratch (); "
                        "PREPARE mine AS SELECT 1; SET ROLE pg_monitor");
    pqpool_release(&lease);
    ck_assert_int_eq(
        pool_long(pool, "SELECT (current_setting('work_mem') = '77kB')::int"
                        " + (current_setting('TimeZone') = 'Asia/Tokyo')::int"
                        " + (current_user <> session_user)::int"
                        " + (to_regclass('scratch') IS NOT NULL)::int"
                        " + (SELECT count(*) FROM pg_listening_channels())"
                        " + (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory')"
                        " + (SELECT count(*) FROM pg_prepared_statements WHERE name = 'mine')"),
        0);
    ck_assert_uint_eq(stats_of(pool).created, 1);
    finish(pool);
}
END_TEST

/* PgBouncer applies these with SET, so a bare RESET ALL would lose them. */
START_TEST(connect_time_parameters_survive_leases_and_exec) {
    pqpool *pool =
        bounced_pool(_i, "client_encoding=LATIN1 application_name='it\\'s me'", "max_size=1");
    for (int round = 0; round < 3; round++) {
        pqpool_lease lease = borrow(pool);
        ck_assert_str_eq(query_text(lease.conn, "SHOW client_encoding"), "LATIN1");
        ck_assert_str_eq(query_text(lease.conn, "SHOW application_name"), "it's me");
        pqpool_release(&lease);
        ck_assert_int_eq(select_one(pool, NULL), PQPOOL_OK);
    }
    ck_assert_uint_eq(stats_of(pool).created, 1);
    finish(pool);
}
END_TEST

START_TEST(a_pooler_known_to_keep_sessions_gets_set_up_and_named_statements) {
    pqpool *pool = bounced_pool(_i, "", "max_size=1 session_sql=\"SET work_mem = '77kB'\"");
    ck_assert_int_eq(pqpool_declare(pool, "memory", "SHOW work_mem", 0, NULL, NULL), PQPOOL_OK);
    for (int round = 0; round < 3; round++) {
        PGresult *result;
        ck_assert_int_eq(pqpool_exec_query(pool, &(pqpool_query){.name = "memory"}, &result, NULL),
                         PQPOOL_OK);
        ck_assert_str_eq(PQgetvalue(result, 0, 0), "77kB");
        PQclear(result);
    }
    ck_assert_int_eq(logged("transaction mode"), 0);
    finish(pool);
}
END_TEST

START_TEST(otherwise_nothing_is_prepared_and_the_log_says_so_once) {
    pqpool *pool = bounced_pool(_i, "", "max_size=3 statement_cache=8");
    use_connections(pool, 3);
    for (int round = 0; round < 5; round++) {
        ck_assert_int_eq(select_one(pool, NULL), PQPOOL_OK);
    }
    ck_assert_int_eq(pool_long(pool, "SELECT count(*) FROM pg_prepared_statements"), 0);
    ck_assert_int_eq(pqpool_declare(pool, "one", "SELECT 1", 0, NULL, NULL), PQPOOL_ECONFIG);
    WAIT_UNTIL(logged("transaction mode") > 0);
    finish(pool);
    ck_assert_int_eq(logged("transaction mode"), 1);
}
END_TEST

START_TEST(a_detected_pooler_refuses_session_sql_before_running_it) {
    pqpool *pool = bounced_pool(_i, "", "session_sql='INSERT INTO notes VALUES (2)'");
    ASSERT_CONTAINS(failed_acquire(pool, 15000, PQPOOL_ECONFIG).message, "ALTER ROLE");
    ck_assert_int_eq(server_long(server, "SELECT count(*) FROM notes"), 0);
    finish(pool);
}
END_TEST

START_TEST(transaction_mode_refuses_session_sql_at_open) {
    pqpool_error error;
    ck_assert_ptr_null(
        pqpool_open(cluster_conninfo(server), "pooler=transaction session_sql='SELECT 1'", &error));
    ck_assert_int_eq(error.status, PQPOOL_ECONFIG);
    ASSERT_CONTAINS(error.message, "ALTER ROLE");
}
END_TEST

START_TEST(transaction_mode_sends_no_reset) {
    pooler = bouncer_create(server, "transaction", NULL);
    proxy *link = proxy_create(bouncer_conninfo(pooler));
    pqpool *pool = open_logged_pool(proxy_conninfo(link), "pooler=transaction max_size=1");
    const int before = proxy_count(link).round_trips;
    for (int round = 0; round < 10; round++) {
        use_connections(pool, 1);
    }
    ck_assert_int_eq(proxy_count(link).round_trips - before, 10);
    finish(pool);
    proxy_destroy(link);
}
END_TEST

START_TEST(a_plain_proxy_is_not_taken_for_a_pooler) {
    proxy *link = proxy_create(cluster_conninfo(server));
    pqpool *pool = open_logged_pool(proxy_conninfo(link), "session_sql='SELECT 1'");
    ck_assert_int_eq(pqpool_declare(pool, "one", "SELECT 1", 0, NULL, NULL), PQPOOL_OK);
    close_pool(pool);
    ck_assert_int_eq(logged("pooler"), 0);
    proxy_destroy(link);
}
END_TEST

typedef enum { BY_DEADLINE, BY_CANCEL, BY_DISCARD, BY_RELEASE, ENDINGS } ending;

static void end_statement(pqpool_lease *lease, ending how) {
    if (how == BY_DEADLINE) {
        pqpool_set_deadline(lease, 20);
        pending_sqlstate(lease->conn);
        ck_assert_int_eq(pqpool_release(lease), PQPOOL_ETIMEOUT);
    } else if (how == BY_CANCEL) {
        ck_assert_int_eq(pqpool_cancel(lease), PQPOOL_OK);
        ck_assert_str_eq(pending_sqlstate(lease->conn), "57014");
        ck_assert_int_eq(pqpool_release(lease), PQPOOL_OK);
    } else if (how == BY_DISCARD) {
        ck_assert_int_eq(pqpool_discard(lease), PQPOOL_OK);
    } else {
        ck_assert_int_eq(pqpool_release(lease), PQPOOL_EUNCERTAIN);
    }
}

static void end_long_statements(void) {
    cluster_sql(server, "SELECT pg_terminate_backend(pid, 20000) FROM pg_stat_activity "
                        "WHERE wait_event = 'PgSleep'");
}

/* PgBouncer forgets a client's cancel key as soon as its socket closes. */
START_TEST(an_abandoned_statement_stops_on_the_server) {
    end_long_statements();
    pqpool *pool = bounced_pool(_i / ENDINGS == 0 ? SESSION : AUTO_TRANSACTION, "", "max_size=1");
    pqpool_lease lease = borrow(pool);
    start_long_statement(server, &lease);
    end_statement(&lease, _i % ENDINGS);
    WAIT_UNTIL(long_statements(server) == 0);
    use_connections(pool, 1);
    finish(pool);
}
END_TEST

START_TEST(an_interrupted_set_up_stops_on_the_server) {
    end_long_statements();
    pqpool *pool = bounced_pool(SESSION, "", "max_size=1 session_sql='" ENDLESS_SQL "'");
    WAIT_UNTIL(long_statements(server) == 1);
    close_pool(pool);
    WAIT_UNTIL(long_statements(server) == 0);
    bouncer_destroy(pooler);
}
END_TEST

/* PgBouncer gives 08P01 for both, where a server gives a code for each cause. */
static const struct {
    const char *keywords;
    const char *reason;
} REFUSALS[] = {{"password=wrong", "authentication failed"},
                {"options=-cwork_mem=1MB", "unsupported startup"}};

START_TEST(a_bad_login_is_a_refusal) {
    pqpool *pool = bounced_pool(AUTO_TRANSACTION, REFUSALS[_i].keywords, "");
    ASSERT_CONTAINS(failed_acquire(pool, 10000, PQPOOL_EREJECTED).message, REFUSALS[_i].reason);
    finish(pool);
}
END_TEST

START_TEST(a_full_pooler_is_no_refusal) {
    pooler = bouncer_create(server, "transaction", "max_client_conn = 1\n");
    PGconn *occupant = NULL;
    WAIT_UNTIL((PQfinish(occupant), occupant = PQconnectdb(bouncer_conninfo(pooler)),
                PQstatus(occupant) == CONNECTION_OK));
    pqpool *pool = start_pool(bouncer_conninfo(pooler), "acquire_timeout=15s", NULL);
    WAIT_UNTIL(stats_of(pool).connect_failures > 0);
    ASSERT_CONTAINS(failed_acquire(pool, 10, PQPOOL_EUNAVAILABLE).message, "max_client_conn");
    PQfinish(occupant);
    use_connections(pool, 1);
    finish(pool);
}
END_TEST

/* The client's socket stays quiet and connects succeed: only deadlines can tell. */
START_TEST(an_outage_behind_the_pooler_is_bounded_and_heals) {
    cluster *hidden = cluster_create(NULL);
    pooler =
        bouncer_create(hidden, _i == 0 ? "session" : "transaction", "server_login_retry = 0.1\n");
    pqpool *pool =
        open_logged_pool(bouncer_conninfo(pooler), "acquire_timeout=1s connect_timeout=1s");
    use_connections(pool, 2);
    cluster_stop(hidden, STOP_IMMEDIATE);
    for (int round = 0; round < 4; round++) {
        pqpool_error error;
        const pqpool_query query = {.sql = "SELECT 1", .timeout_ms = 300};
        ck_assert_int_ne(pqpool_exec_query(pool, &query, NULL, &error), PQPOOL_OK);
        ck_assert_msg(error.status != PQPOOL_EREJECTED && error.status != PQPOOL_ECONFIG, "%s",
                      error.message);
    }
    cluster_start(hidden);
    WAIT_UNTIL(select_one(pool, NULL) == PQPOOL_OK);
    finish(pool);
    cluster_destroy(hidden);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("pgbouncer");
    if (!cluster_available() || !bouncer_available()) {
        test_skip("PgBouncer", "it, or PostgreSQL's server, is not installed");
        return suite;
    }
    server = cluster_create(NULL);
    cluster_sql(server, "CREATE TABLE notes (id int)");
    TCase *tests = test_case(suite, "pgbouncer");
    tcase_add_loop_test(tests, every_call_works_under_load_with_the_statement_cache_asked_for, 0,
                        SETUP_COUNT);
    tcase_add_loop_test(tests, a_forgotten_transaction_is_rolled_back, 0, SETUP_COUNT);
    tcase_add_loop_test(tests, session_mode_is_clean, SESSION, AUTO_SESSION + 1);
    tcase_add_test(tests, a_plain_proxy_is_not_taken_for_a_pooler);
    tcase_add_loop_test(tests, connect_time_parameters_survive_leases_and_exec, SESSION,
                        SESSION + 1);
    tcase_add_loop_test(tests, connect_time_parameters_survive_leases_and_exec, AUTO_SESSION,
                        SETUP_COUNT);
    tcase_add_loop_test(tests, a_pooler_known_to_keep_sessions_gets_set_up_and_named_statements,
                        SESSION, UNDECLARED + 1);
    tcase_add_loop_test(tests, otherwise_nothing_is_prepared_and_the_log_says_so_once, AUTO_SESSION,
                        SETUP_COUNT);
    tcase_add_loop_test(tests, a_detected_pooler_refuses_session_sql_before_running_it,
                        AUTO_SESSION, AUTO_TRANSACTION + 1);
    tcase_add_test(tests, transaction_mode_refuses_session_sql_at_open);
    tcase_add_test(tests, transaction_mode_sends_no_reset);
    tcase_add_loop_test(tests, an_abandoned_statement_stops_on_the_server, 0, 2 * ENDINGS);
    tcase_add_loop_test(tests, a_bad_login_is_a_refusal, 0, COUNT_OF(REFUSALS));
    tcase_add_test(tests, an_interrupted_set_up_stops_on_the_server);
    tcase_add_test(tests, a_full_pooler_is_no_refusal);
    tcase_add_loop_test(tests, an_outage_behind_the_pooler_is_bounded_and_heals, 0, 2);
    return suite;
}
