/* The borrow check and the background validator. */
#include "actors.h"
#include "proxy.h"

#include <poll.h>
#include <unistd.h>

enum { CHECK_WINDOW_MS = 4 };

START_TEST(a_borrow_sends_nothing) {
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool = open_pool(proxy_conninfo(link), "max_size=1 check_window=0ms");
    const size_t sent = proxy_count(link).sent;
    crew_run(pool, 2, 1000, empty_turn);
    pause_ms(100);
    ck_assert_uint_eq(proxy_count(link).sent, sent);
    ck_assert_uint_eq(stats_of(pool).resets, 0);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

START_TEST(killed_idle_backends_are_never_lent) {
    enum { SIZE = 4 };
    static const char *const last_use[] = {NULL, "SELECT 1", NULL};
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=4 min_idle=0");
    pqpool_lease leases[SIZE];
    for (int round = 0; round < COUNT_OF(last_use); round++) {
        fill_pool(pool, SIZE);
        if (last_use[round] != NULL) {
            run_on_lease(pool, last_use[round]);
        }
        run_sql(test_admin(), "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE "
                              "datname = current_database() AND pid <> pg_backend_pid()");
        WAIT_UNTIL(backend_count() == 0);
        pause_ms(CHECK_WINDOW_MS + 1);

        borrow_many(pool, leases, SIZE);
        for (int i = 0; i < SIZE; i++) {
            run_sql(leases[i].conn, "SELECT 1");
        }
        release_many(leases, SIZE);
    }
    ck_assert_uint_eq(stats_of(pool).created, (uint64_t)SIZE * (COUNT_OF(last_use) + 1));
    close_pool(pool);
}
END_TEST

/* Borrows at the very moment of the close, before the pool's own watch is likely to see it. */
START_TEST(a_close_that_has_just_arrived_is_seen_at_borrow) {
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=1 check_window=0ms");
    for (int round = 0; round < 12; round++) {
        pqpool_lease lease = borrow(pool);
        const int pid = PQbackendPID(lease.conn);
        struct pollfd watch = {.fd = dup(PQsocket(lease.conn)), .events = POLLRDHUP};
        if (round % 2 == 1) {
            run_sql(lease.conn, "SELECT 1"); /* the reply to its reset is no proof of life */
        }
        ASSERT_OK(pqpool_release(&lease));
        run_sql(test_admin(), format("SELECT pg_terminate_backend(%d)", pid));
        ck_assert_int_eq(poll(&watch, 1, LONG_WAIT_MS), 1);
        ck_assert_int_ne(next_backend(pool), pid);
        close(watch.fd);
    }
    close_pool(pool);
}
END_TEST

START_TEST(a_backend_that_died_under_an_unused_lease_is_not_lent_again) {
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=1");
    fill_pool(pool, 1);
    pqpool_lease lease = borrow(pool);
    const int pid = PQbackendPID(lease.conn);
    kill_backend(pid);
    pause_ms(CHECK_WINDOW_MS + 1);
    ASSERT_OK(pqpool_release(&lease));
    ck_assert_int_ne(next_backend(pool), pid);
    close_pool(pool);
}
END_TEST

START_TEST(one_dead_connection_has_the_others_checked) {
    pqpool *pool =
        open_logged_pool(test_conninfo(), "min_idle=3 max_size=3 validation_interval=1h");
    kill_backend(next_backend(pool));
    WAIT_UNTIL(stats_of(pool).validations >= 2);
    close_pool(pool);
}
END_TEST

START_TEST(a_dead_spare_is_replaced_without_a_borrow) {
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool = open_logged_pool(proxy_conninfo(link), "max_size=3 min_idle=3");
    fill_pool(pool, 3);
    proxy_reset_all(link);
    WAIT_UNTIL(stats_of(pool).created == 6);
    ck_assert_uint_eq(closed_by(pool, PQPOOL_CLOSE_BROKEN), 3);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

START_TEST(a_readable_socket_alone_does_not_cost_the_connection) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=1 check_window=0ms reset=off");
    pqpool_lease lease = borrow(pool);
    run_sql(lease.conn, "LISTEN news");
    for (int round = 0; round < 5; round++) {
        ASSERT_OK(pqpool_release(&lease));
        run_sql(test_admin(), "NOTIFY news");
        pause_ms(round * 20);
        lease = borrow(pool);
    }
    ASSERT_OK(pqpool_release(&lease));
    ck_assert_uint_eq(stats_of(pool).created, 1);
    close_pool(pool);
}
END_TEST

START_TEST(the_validator_runs_on_idle_connections_only) {
    run_sql(test_admin(), "CREATE TABLE visits (pid int DEFAULT pg_backend_pid())");
    pqpool *pool = open_pool(test_conninfo(), "max_size=2 min_idle=2 validation_interval=100ms "
                                              "validation_sql='INSERT INTO visits DEFAULT VALUES'");
    pqpool_lease held = borrow(pool);
    const double start_ms = now_ms();
    run_sql(test_admin(), "TRUNCATE visits");
    WAIT_UNTIL(rows_in("visits") >= 3);
    ck_assert_double_ge(now_ms() - start_ms, 150);
    const char *own_visits = format("visits WHERE pid = %d", PQbackendPID(held.conn));
    ck_assert_int_eq(rows_in(own_visits), 0);

    ASSERT_OK(pqpool_release(&held));
    WAIT_UNTIL(rows_in(own_visits) > 0);
    ck_assert_uint_eq(stats_of(pool).created, 2);
    ck_assert_uint_ge(stats_of(pool).validations, 4);
    close_pool(pool);
}
END_TEST

START_TEST(a_failed_validation_closes_the_connection) {
    run_sql(test_admin(), "CREATE TABLE health ()");
    pqpool *pool = open_logged_pool(
        test_conninfo(), "max_size=1 validation_interval=100ms validation_sql='TABLE health'");
    const int pid = next_backend(pool);
    run_sql(test_admin(), "DROP TABLE health");
    WAIT_UNTIL(closed_by(pool, PQPOOL_CLOSE_VALIDATION) > 0);
    ck_assert_int_ne(next_backend(pool), pid);
    WAIT_UNTIL(logged("health") > 0);
    close_pool(pool);
}
END_TEST

START_TEST(a_silent_connection_fails_validation_by_its_deadline) {
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool = open_logged_pool(
        proxy_conninfo(link), "max_size=1 validation_interval=100ms validation_timeout=200ms");
    const int pid = next_backend(pool);
    proxy_stall_oldest(link);
    WAIT_UNTIL(closed_by(pool, PQPOOL_CLOSE_VALIDATION) > 0);
    ck_assert_int_ne(next_backend(pool), pid);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

START_TEST(validations_run_together_and_block_nothing) {
    pqpool *pool = open_logged_pool(test_conninfo(), PATIENT
                                    "min_idle=0 max_size=7 validation_interval=300ms "
                                    "validation_sql='SELECT pg_advisory_xact_lock_shared(1)'");
    fill_pool(pool, 6);
    run_sql(test_admin(), "SELECT pg_advisory_lock(1)");
    WAIT_UNTIL(advisory_locks() >= 1 + 6);

    pqpool_lease lease = borrow(pool);
    ASSERT_OK(pqpool_set_deadline(&lease, 20));
    ck_assert_str_ne(sqlstate_of(PQexec(lease.conn, ENDLESS_SQL)), "00000");
    ASSERT_STATUS(pqpool_release(&lease), PQPOOL_ETIMEOUT);

    run_sql(test_admin(), "SELECT pg_advisory_unlock(1)");
    fill_pool(pool, 6);
    ck_assert_uint_eq(closed_by(pool, PQPOOL_CLOSE_VALIDATION), 0);
    close_pool(pool);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("liveness");
    TCase *tests = test_case(suite, "liveness");
    tcase_add_test(tests, a_borrow_sends_nothing);
    tcase_add_test(tests, killed_idle_backends_are_never_lent);
    tcase_add_test(tests, a_close_that_has_just_arrived_is_seen_at_borrow);
    tcase_add_test(tests, a_backend_that_died_under_an_unused_lease_is_not_lent_again);
    tcase_add_test(tests, one_dead_connection_has_the_others_checked);
    tcase_add_test(tests, a_dead_spare_is_replaced_without_a_borrow);
    tcase_add_test(tests, a_readable_socket_alone_does_not_cost_the_connection);
    tcase_add_test(tests, the_validator_runs_on_idle_connections_only);
    tcase_add_test(tests, a_failed_validation_closes_the_connection);
    tcase_add_test(tests, a_silent_connection_fails_validation_by_its_deadline);
    tcase_add_test(tests, validations_run_together_and_block_nothing);
    return suite;
}
