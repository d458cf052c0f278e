/* TLS with SCRAM, where a readable socket may hold no message and a message may need no read. */
#include "scene.h"

static cluster *server;

static const char *verified(void) {
    return format("%s user=app password=secret sslmode=verify-full sslrootcert='%s' "
                  "channel_binding=require",
                  cluster_conninfo(server), cluster_certificate(server));
}

START_TEST(leases_are_encrypted_clean_and_reused) {
    pqpool *pool = open_logged_pool(verified(), "max_size=1 check_window=0");
    for (int round = 0; round < 20; round++) {
        PQPOOL_SCOPED pqpool_lease lease = borrow(pool);
        ck_assert(PQsslInUse(lease.conn));
        ck_assert_str_ne(query_text(lease.conn, "SHOW work_mem"), "77kB");
        run_sql(lease.conn, "SET work_mem = '77kB'");
    }
    ck_assert_uint_eq(stats_of(pool).created, 1);
    close_pool(pool);
}
END_TEST

static pqpool_status echo_many_records(pqpool *pool, pqpool_error *err) {
    static const char zeros[200000];
    const pqpool_query query = {.sql = "SELECT $1::bytea",
                                .nparams = 1,
                                .values = (const char *[]){zeros},
                                .lengths = (int[]){sizeof zeros},
                                .formats = (int[]){1},
                                .binary_result = true};
    PGresult *result;
    const pqpool_status status = pqpool_exec_query(pool, &query, &result, err);
    const bool whole = status == PQPOOL_OK && PQgetlength(result, 0, 0) == sizeof zeros;
    PQclear(result);
    return whole ? PQPOOL_OK : PQPOOL_EQUERY;
}

START_TEST(threads_share_connections_for_messages_of_many_records) {
    pqpool *pool = open_logged_pool(verified(), "max_size=3 acquire_timeout=15s");
    crowd *callers = crowd_start(pool, 6, echo_many_records, 0);
    crowd_await(callers, 100);
    crowd_stop_unharmed(callers);
    ck_assert_uint_eq(stats_of(pool).closed, 0);
    close_pool(pool);
}
END_TEST

/* Replies of every size near a record's 16 kB: the tail may wait inside TLS, unseen by poll. */
START_TEST(a_reply_that_ends_just_past_a_record_is_read_whole) {
    pqpool *pool = open_logged_pool(verified(), "max_size=1");
    for (int size = 7900; size < 17000; size += 37) {
        const pqpool_query query = {.sql = "SELECT repeat('x', $1)",
                                    .nparams = 1,
                                    .values = (const char *[]){format("%d", size)},
                                    .timeout_ms = 10000};
        ck_assert_int_eq(pqpool_exec_query(pool, &query, NULL, NULL), PQPOOL_OK);
    }
    close_pool(pool);
}
END_TEST

START_TEST(killed_idle_backends_are_never_lent) {
    pqpool *pool = open_logged_pool(verified(), "max_size=4 min_idle=4 acquire_timeout=15s");
    use_connections(pool, 4);
    cluster_sql(
        server,
        "SELECT pg_terminate_backend(pid, 20000) FROM pg_stat_activity WHERE usename = 'app'");
    pause_ms(50);
    use_connections(pool, 4);
    ck_assert_uint_eq(stats_of(pool).created, 8);
    close_pool(pool);
}
END_TEST

START_TEST(a_deadline_frees_the_borrower_and_stops_the_statement) {
    pqpool *pool = open_logged_pool(verified(), "max_size=1 acquire_timeout=15s");
    pqpool_lease lease = borrow(pool);
    start_long_statement(server, &lease);
    pqpool_set_deadline(&lease, 50);
    pending_sqlstate(lease.conn);
    ck_assert_int_eq(pqpool_release(&lease), PQPOOL_ETIMEOUT);
    WAIT_UNTIL(long_statements(server) == 0);
    use_connections(pool, 1);
    close_pool(pool);
}
END_TEST

START_TEST(reset_links_under_load_fail_no_acquire) {
    proxy *link = proxy_create(verified());
    pqpool *pool = open_logged_pool(proxy_conninfo(link), "max_size=3 acquire_timeout=15s");
    crowd *callers = crowd_start(pool, 6, hold_briefly, 0);
    for (int round = 0; round < 5; round++) {
        crowd_await(callers, 20);
        proxy_reset_all(link);
    }
    crowd_await(callers, 20);
    crowd_stop_unharmed(callers);
    ck_assert_uint_ge(stats_of(pool).closed, 5);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

START_TEST(the_certificate_is_checked_against_the_host_that_answers) {
    const char *conninfo =
        format("%s host=other.test,localhost hostaddr=127.0.0.1,127.0.0.1", verified());
    pqpool *pool =
        start_pool(format("%s port=%d,%d", conninfo, refusing_port(), cluster_port(server)),
                   "acquire_timeout=15s", NULL);
    use_connections(pool, 1);
    close_pool(pool);

    pool = start_pool(format("%s port=%d,%d", conninfo, cluster_port(server), refusing_port()), "",
                      NULL);
    WAIT_UNTIL(stats_of(pool).unreachable);
    pqpool_error error;
    ck_assert_int_ne(pqpool_wait_ready(pool, 10, &error), PQPOOL_OK);
    ASSERT_CONTAINS(error.message, "does not match host name \"other.test\"");
    close_pool(pool);
}
END_TEST

/* With "prefer", libpq tries again without TLS and reports both failures. */
static const char *const MODES[] = {"", "sslmode=prefer channel_binding=prefer"};

START_TEST(a_wrong_password_is_a_refusal) {
    pqpool *pool = start_pool(format("%s password=wrong %s", verified(), MODES[_i]), "", NULL);
    const pqpool_error error = failed_acquire(pool, PQPOOL_FOREVER, PQPOOL_EREJECTED);
    ck_assert_str_eq(error.sqlstate, "28P01");
    ASSERT_CONTAINS(error.message, "password authentication failed");
    close_pool(pool);
}
END_TEST

START_TEST(a_missing_password_is_a_refusal) {
    pqpool *pool = start_pool(format("%s password=''", verified()), "acquire_timeout=1min", NULL);
    ASSERT_CONTAINS(failed_acquire(pool, 10000, PQPOOL_EREJECTED).message, "no password");
    close_pool(pool);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("tls");
    if (!can_start_servers("TLS")) {
        return suite;
    }
    server = cluster_create(&(cluster_options){.tls = true});
    cluster_sql(server, "CREATE ROLE app LOGIN PASSWORD 'secret'");
    TCase *tests = test_case(suite, "tls");
    tcase_add_test(tests, leases_are_encrypted_clean_and_reused);
    tcase_add_test(tests, threads_share_connections_for_messages_of_many_records);
    tcase_add_test(tests, a_reply_that_ends_just_past_a_record_is_read_whole);
    tcase_add_test(tests, killed_idle_backends_are_never_lent);
    tcase_add_test(tests, a_deadline_frees_the_borrower_and_stops_the_statement);
    tcase_add_test(tests, reset_links_under_load_fail_no_acquire);
    tcase_add_test(tests, the_certificate_is_checked_against_the_host_that_answers);
    tcase_add_loop_test(tests, a_wrong_password_is_a_refusal, 0, COUNT_OF(MODES));
    tcase_add_test(tests, a_missing_password_is_a_refusal);
    return suite;
}
