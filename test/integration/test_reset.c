/* When the reset is sent and collected, and what happens when it goes wrong. */
#include "actors.h"
#include "proxy.h"

START_TEST(release_never_waits_for_a_silent_network) {
    static const struct {
        const char *sql;
        bool unread;
        pqpool_status (*end)(pqpool_lease *);
        pqpool_status status;
    } cases[] = {
        {"SELECT 1", false, pqpool_release, PQPOOL_OK},
        {"BEGIN", false, pqpool_release, PQPOOL_EROLLEDBACK},
        {"BEGIN", false, pqpool_discard, PQPOOL_OK},
        {"SELECT 1", true, pqpool_release, PQPOOL_EUNCERTAIN},
        {"SELECT 1", true, pqpool_discard, PQPOOL_OK},
    };
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool =
        open_logged_pool(proxy_conninfo(link), PATIENT "max_size=5 session_sql='SELECT'");
    ASSERT_OK(pqpool_declare(pool, "declared", "SELECT 1", 0, NULL, NULL));
    pqpool_lease leases[COUNT_OF(cases)];
    borrow_many(pool, leases, COUNT_OF(cases));
    for (int i = 0; i < COUNT_OF(cases); i++) {
        run_sql(leases[i].conn, cases[i].sql);
    }
    proxy_stall(link, true);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        ck_assert(!cases[i].unread || PQsendQuery(leases[i].conn, "SELECT 2"));
        ASSERT_STATUS(cases[i].end(&leases[i]), cases[i].status);
    }
    pqpool_lease lease;
    ck_assert_int_ne(pqpool_acquire_timed(pool, 50, &lease, NULL), PQPOOL_OK);

    proxy_stall(link, false);
    fill_pool(pool, COUNT_OF(cases));
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

static const struct {
    const char *options;
    bool declared;
} reset_kinds[] = {{"", false}, {"", true}, {"session_sql='SET work_mem = 5000'", false}};

START_TEST(a_reset_costs_one_round_trip_to_a_distant_server) {
    enum { LEASES = 20 };
    proxy *link = proxy_create(test_conninfo());
    proxy_delay_replies(link, 1000);
    pqpool *pool =
        open_pool(proxy_conninfo(link), format("max_size=1 %s", reset_kinds[_i].options));
    if (reset_kinds[_i].declared) {
        ASSERT_OK(pqpool_declare(pool, "declared", "SELECT 1", 0, NULL, NULL));
    }
    fill_pool(pool, 1);
    const int before = proxy_count(link).round_trips;
    crew_run(pool, 1, LEASES, query_turn);
    fill_pool(pool, 1);
    ck_assert_int_le(proxy_count(link).round_trips - before, 2 * (long)LEASES);
    ck_assert_uint_eq(stats_of(pool).resets, LEASES);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

START_TEST(a_slow_reset_does_not_hold_a_borrower_while_another_connection_is_ready) {
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool = open_pool(proxy_conninfo(link), PATIENT "min_idle=0 max_size=2");
    pqpool_lease slow = borrow(pool);
    pqpool_lease other = borrow(pool);
    const int other_pid = PQbackendPID(other.conn);
    run_sql(slow.conn, "SELECT 1");
    proxy_stall_oldest(link);
    ASSERT_OK(pqpool_release(&slow));

    /* This caller has only the slow reset to hope for, until the other lease ends. */
    waiter next;
    waiter_launch(&next, pool, PQPOOL_FOREVER);
    pause_ms(20);
    run_sql(other.conn, "SELECT 1");
    ASSERT_OK(pqpool_release(&other));
    waiter_finish(&next);
    for (int i = 0; i < 20; i++) {
        ck_assert_str_eq(text_on_lease(pool, "SELECT pg_backend_pid()"), format("%d", other_pid));
    }
    proxy_stall(link, false);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

/* Ends a lease whose reset then waits for a lock that test_admin() holds. Returns its backend. */
static int block_a_reset(pqpool *pool) {
    pqpool_lease lease = borrow(pool);
    const int pid = PQbackendPID(lease.conn);
    run_sql(lease.conn, "CREATE TEMP TABLE scratch (); SET app.tenant = 'old'");
    run_sql(test_admin(), "BEGIN");
    run_sql(test_admin(),
            format("LOCK %s.scratch IN ACCESS SHARE MODE",
                   query_text(lease.conn, "SELECT pg_my_temp_schema()::regnamespace")));
    ASSERT_OK(pqpool_release(&lease));
    return pid;
}

static void assert_session_was_replaced(pqpool *pool, int old_pid) {
    ck_assert_str_eq(text_on_lease(pool, "SELECT current_setting('app.tenant', true)"), "NULL");
    ck_assert_int_ne(next_backend(pool), old_pid);
    WAIT_UNTIL(closed_by(pool, PQPOOL_CLOSE_RESET) == 1);
    run_sql(test_admin(), "ROLLBACK");
    WAIT_UNTIL(!backend_exists(old_pid));
}

START_TEST(a_late_reset_closes_the_connection) {
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=1 validation_timeout=300ms");
    assert_session_was_replaced(pool, block_a_reset(pool));
    close_pool(pool);
}
END_TEST

START_TEST(a_failed_reset_closes_the_connection) {
    pqpool *pool =
        open_logged_pool(test_conninfo(), format(PATIENT "max_size=1 %s", reset_kinds[_i].options));
    if (reset_kinds[_i].declared) {
        ASSERT_OK(pqpool_declare(pool, "declared", "SELECT 1", 0, NULL, NULL));
    }
    const int pid = block_a_reset(pool);
    WAIT_UNTIL(rows_in(format("pg_locks WHERE pid = %d AND NOT granted", pid)) > 0);
    run_sql(test_admin(), format("SELECT pg_cancel_backend(%d)", pid));
    assert_session_was_replaced(pool, pid);
    WAIT_UNTIL(logged("canceling statement") > 0);
    close_pool(pool);
}
END_TEST

START_TEST(a_borrowers_tiny_statement_timeout_is_not_inherited) {
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=1");
    for (int round = 0; round < 10; round++) {
        pqpool_lease lease = borrow(pool);
        ck_assert_str_eq(query_text(lease.conn, "SHOW statement_timeout"), "0");
        for (int table = 0; table < 10; table++) {
            run_sql(lease.conn, format("CREATE TEMP TABLE slow_to_drop_%d (body text)", table));
        }
        PQclear(PQexec(lease.conn, "SET statement_timeout = 1"));
        ASSERT_OK(pqpool_release(&lease));
    }
    close_pool(pool);
}
END_TEST

START_TEST(with_reset_off_only_transactions_are_undone) {
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool = open_logged_pool(proxy_conninfo(link), "max_size=1 reset=off");
    const int before = proxy_count(link).round_trips;
    run_on_lease(pool, "SET app.tenant = 'kept'");
    pqpool_lease lease = borrow(pool);
    ck_assert_int_eq(proxy_count(link).round_trips - before, 1);

    run_sql(lease.conn, "BEGIN; SET app.tenant = 'abandoned'");
    ASSERT_STATUS(pqpool_release(&lease), PQPOOL_EROLLEDBACK);
    ck_assert_str_eq(text_on_lease(pool, "SHOW app.tenant"), "kept");
    ck_assert_uint_eq(stats_of(pool).resets, 0);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("reset");
    TCase *tests = test_case(suite, "reset");
    tcase_add_test(tests, release_never_waits_for_a_silent_network);
    tcase_add_loop_test(tests, a_reset_costs_one_round_trip_to_a_distant_server, 0,
                        COUNT_OF(reset_kinds));
    tcase_add_test(tests, a_slow_reset_does_not_hold_a_borrower_while_another_connection_is_ready);
    tcase_add_test(tests, a_late_reset_closes_the_connection);
    tcase_add_loop_test(tests, a_failed_reset_closes_the_connection, 0, COUNT_OF(reset_kinds));
    tcase_add_test(tests, a_borrowers_tiny_statement_timeout_is_not_inherited);
    tcase_add_test(tests, with_reset_off_only_transactions_are_undone);
    return suite;
}
