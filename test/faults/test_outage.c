/* The only server goes away, or has no room. */
#include "scene.h"

#include <stdlib.h>

static void cut_off(proxy *link, pqpool *pool) {
    proxy_refuse(link, true);
    proxy_reset_all(link);
    WAIT_UNTIL(stats_of(pool).total == 0);
}

static bool fails_fast(pqpool *pool) {
    const uint64_t refusals = stats_of(pool).refusals;
    failed_acquire(pool, 20, PQPOOL_EUNAVAILABLE);
    return stats_of(pool).refusals > refusals;
}

START_TEST(acquire_keeps_its_deadline_and_tells_the_last_failure) {
    const int port = refusing_port();
    pqpool *pool = start_pool(format("host=127.0.0.1 port=%d password=hunter2", port),
                              "acquire_timeout=1min", NULL);
    WAIT_UNTIL(stats_of(pool).connect_failures > 0);

    const double began_ms = now_ms();
    const pqpool_error error = failed_acquire(pool, 300, PQPOOL_EUNAVAILABLE);
    ck_assert_double_ge(now_ms() - began_ms, 299);
    ASSERT_CONTAINS(error.message, "Connection refused");
    ASSERT_CONTAINS(error.message, format("%d", port));
    ck_assert_ptr_null(strstr(error.message, "hunter2"));
    ck_assert_uint_eq(stats_of(pool).timeouts, 1);
    ck_assert(stats_of(pool).unreachable);

    char *dump = pqpool_dump(pool, NULL);
    ASSERT_CONTAINS(dump, "Connection refused");
    free(dump);
    WAIT_UNTIL(logged("Connection refused") > 0);
    close_pool(pool);
}
END_TEST

/* With min_idle=0 nobody is left to want a connection, and the probe must go on all the same. */
START_TEST(a_long_outage_fails_callers_at_once_while_one_probe_goes_on) {
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool =
        open_logged_pool(proxy_conninfo(link), format("acquire_timeout=300ms min_idle=%d", _i));
    cut_off(link, pool);
    WAIT_UNTIL(fails_fast(pool));

    failed_acquire(pool, PQPOOL_FOREVER, PQPOOL_EUNAVAILABLE);
    ck_assert_int_eq(select_one(pool, NULL), PQPOOL_EUNAVAILABLE);
    pqpool_loop *loop = pqpool_loop_open(pool, NULL);
    ck_assert_int_eq(pqpool_loop_acquire(loop, PQPOOL_FOREVER, NULL, NULL, NULL),
                     PQPOOL_EUNAVAILABLE);
    pqpool_loop_free(loop);

    const int attempts = proxy_count(link).accepted;
    WAIT_UNTIL(proxy_count(link).accepted >= attempts + 2);
    proxy_refuse(link, false);
    WAIT_UNTIL(!stats_of(pool).unreachable);
    use_connections(pool, 1);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

START_TEST(a_silent_server_is_an_outage_too) {
    proxy *link = proxy_create(test_conninfo());
    proxy_stall(link, true);
    pqpool *pool =
        start_pool(proxy_conninfo(link), "acquire_timeout=300ms connect_timeout=500ms", NULL);
    WAIT_UNTIL(stats_of(pool).connect_failures > 0);
    WAIT_UNTIL(fails_fast(pool));
    ASSERT_CONTAINS(failed_acquire(pool, PQPOOL_FOREVER, PQPOOL_EUNAVAILABLE).message,
                    "connect_timeout");

    proxy_stall(link, false);
    WAIT_UNTIL(select_one(pool, NULL) == PQPOOL_OK);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

START_TEST(a_second_outage_starts_its_clock_afresh) {
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool = open_logged_pool(proxy_conninfo(link), "acquire_timeout=2s");
    cut_off(link, pool);
    WAIT_UNTIL(fails_fast(pool));
    proxy_refuse(link, false);
    WAIT_UNTIL(stats_of(pool).idle > 0);

    const uint64_t failures = stats_of(pool).connect_failures;
    cut_off(link, pool);
    WAIT_UNTIL(stats_of(pool).connect_failures > failures);
    ck_assert(!fails_fast(pool));
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

START_TEST(wait_ready_outlasts_failing_fast) {
    pqpool *pool =
        start_pool(format("host=127.0.0.1 port=%d", refusing_port()), "acquire_timeout=50ms", NULL);
    WAIT_UNTIL(stats_of(pool).connect_failures > 0);
    WAIT_UNTIL(fails_fast(pool));
    pqpool_error error;
    const double began_ms = now_ms();
    ck_assert_int_eq(pqpool_wait_ready(pool, 300, &error), PQPOOL_EUNAVAILABLE);
    ck_assert_double_ge(now_ms() - began_ms, 299);
    ASSERT_CONTAINS(error.message, "Connection refused");
    close_pool(pool);
}
END_TEST

START_TEST(failing_connects_are_no_outage_while_a_connection_lives) {
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool = open_logged_pool(proxy_conninfo(link), "acquire_timeout=100ms min_idle=1");
    proxy_refuse(link, true);
    pqpool_lease held = borrow(pool);
    WAIT_UNTIL(stats_of(pool).connect_failures >= 2);
    pause_ms(200);

    pqpool_lease lease;
    ck_assert_int_ne(pqpool_acquire_timed(pool, 50, &lease, NULL), PQPOOL_OK);
    ck_assert_uint_eq(stats_of(pool).refusals, 0);
    ck_assert(!stats_of(pool).unreachable);
    pqpool_release(&held);
    use_connections(pool, 1);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

START_TEST(the_pool_refills_without_a_storm) {
    enum { SIZE = 8, CALLERS = 50 };
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool = open_logged_pool(
        proxy_conninfo(link), format("max_size=%d min_idle=%d acquire_timeout=1min", SIZE, SIZE));
    cut_off(link, pool);
    crowd *callers = crowd_start(pool, CALLERS, hold_briefly, 0);
    WAIT_UNTIL(stats_of(pool).waiting == CALLERS && stats_of(pool).connect_failures >= 4);

    proxy_delay_connects(link, 50);
    proxy_refuse(link, false);
    for (pqpool_stats stats = stats_of(pool); stats.total < SIZE; stats = stats_of(pool)) {
        ck_assert_uint_le(stats.connecting, 2);
        pause_ms(1);
    }
    crowd_await(callers, CALLERS);
    crowd_stop_unharmed(callers);
    ck_assert_uint_eq(stats_of(pool).created, 2 * (uint64_t)SIZE);
    ck_assert_int_le(proxy_count(link).most_open, SIZE);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

static const char *const KILL_OPTIONS[] = {"reset=on", "reset=off", "order=fifo"};

START_TEST(no_borrow_fails_after_idle_backends_are_killed) {
    pqpool *pool =
        open_logged_pool(test_conninfo(), format("max_size=4 min_idle=4 %s", KILL_OPTIONS[_i]));
    for (int round = 0; round < 3; round++) {
        use_connections(pool, 4);
        ck_assert_int_eq(
            query_long(test_admin(),
                       "SELECT count(pg_terminate_backend(pid, 20000)) FROM pg_stat_activity "
                       "WHERE datname = current_database() AND pid <> pg_backend_pid() "
                       "AND backend_type = 'client backend'"),
            4);
        pause_ms(50);
    }
    use_connections(pool, 4);
    ck_assert_uint_eq(stats_of(pool).created, 16);
    close_pool(pool);
}
END_TEST

static void limit_connections(const char *role, int limit) {
    run_sql(test_admin(), format("ALTER ROLE %s CONNECTION LIMIT %d", role, limit));
}

static pqpool *limited_pool(const char *role, int limit, const char *options) {
    limit_connections(role, limit);
    return start_pool(conninfo_for(role, "secret"), options, NULL);
}

START_TEST(too_many_connections_keeps_serving_from_those_that_exist) {
    const char *role = test_role("secret");
    pqpool *pool = limited_pool(role, 2, "max_size=6 acquire_timeout=2s max_connecting=1");
    ck_assert_int_eq(pqpool_wait_ready(pool, 20000, NULL), PQPOOL_OK);
    crowd *callers = crowd_start(pool, 8, hold_briefly, 0);
    WAIT_UNTIL(stats_of(pool).connect_failures > 0);
    const double began_ms = now_ms();
    pause_ms(2500);
    crowd_await(callers, 20);

    const pqpool_stats stats = stats_of(pool);
    ck_assert(!stats.unreachable);
    ck_assert_uint_eq(stats.closed, 0);
    ck_assert_double_le((double)stats.connect_failures, 8 + 3 * (now_ms() - began_ms) / 1000);

    limit_connections(role, -1);
    WAIT_UNTIL(stats_of(pool).total == 6);
    crowd_stop_unharmed(callers);
    close_pool(pool);
}
END_TEST

START_TEST(a_timeout_says_why_the_pool_could_not_grow) {
    pqpool *pool = limited_pool(test_role("secret"), 1, "max_size=4 max_connecting=1");
    pqpool_lease held = borrow(pool);
    WAIT_UNTIL(stats_of(pool).connect_failures > 0);
    pqpool_lease lease;
    pqpool_error error;
    ck_assert_int_ne(pqpool_acquire_timed(pool, 100, &lease, &error), PQPOOL_OK);
    ASSERT_CONTAINS(error.message, "too many connections");
    pqpool_release(&held);
    close_pool(pool);
}
END_TEST

START_TEST(a_full_server_is_waited_for_and_is_no_refused_login) {
    const char *role = test_role("secret");
    pqpool *pool = limited_pool(role, 0, "acquire_timeout=1min");
    WAIT_UNTIL(stats_of(pool).connect_failures > 0);
    ck_assert_str_eq(failed_acquire(pool, 50, PQPOOL_EUNAVAILABLE).sqlstate, "53300");

    crowd *caller = crowd_start(pool, 1, select_one, 1);
    WAIT_UNTIL(stats_of(pool).waiting == 1);
    limit_connections(role, -1);
    crowd_stop_unharmed(caller);
    close_pool(pool);
}
END_TEST

START_TEST(a_short_restart_costs_waiters_time_and_no_error) {
    enum { CALLERS = 12 };
    cluster *server = cluster_create(NULL);
    pqpool *pool = open_logged_pool(cluster_conninfo(server), "max_size=4 acquire_timeout=1min");
    crowd *callers = crowd_start(pool, CALLERS, hold_briefly, 1);
    crowd_await(callers, CALLERS);
    for (stop_mode mode = STOP_FAST; mode <= STOP_IMMEDIATE; mode++) {
        cluster_stop(server, mode);
        WAIT_UNTIL(stats_of(pool).waiting == CALLERS && stats_of(pool).unreachable);
        cluster_start(server);
        crowd_await(callers, CALLERS);
    }
    crowd_stop_unharmed(callers);
    use_connections(pool, 4);
    close_pool(pool);
    cluster_destroy(server);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("outage");
    TCase *tests = test_case(suite, "unreachable");
    tcase_add_test(tests, acquire_keeps_its_deadline_and_tells_the_last_failure);
    tcase_add_loop_test(tests, a_long_outage_fails_callers_at_once_while_one_probe_goes_on, 0, 2);
    tcase_add_test(tests, a_silent_server_is_an_outage_too);
    tcase_add_test(tests, a_second_outage_starts_its_clock_afresh);
    tcase_add_test(tests, wait_ready_outlasts_failing_fast);
    tcase_add_test(tests, failing_connects_are_no_outage_while_a_connection_lives);
    tcase_add_test(tests, the_pool_refills_without_a_storm);
    tcase_add_loop_test(tests, no_borrow_fails_after_idle_backends_are_killed, 0,
                        COUNT_OF(KILL_OPTIONS));

    tests = test_case(suite, "full");
    tcase_add_test(tests, too_many_connections_keeps_serving_from_those_that_exist);
    tcase_add_test(tests, a_timeout_says_why_the_pool_could_not_grow);
    tcase_add_test(tests, a_full_server_is_waited_for_and_is_no_refused_login);

    if (can_start_servers("restarts")) {
        tcase_add_test(test_case(suite, "restart"),
                       a_short_restart_costs_waiters_time_and_no_error);
    }
    return suite;
}
