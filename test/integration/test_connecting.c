/* How the pool paces its connects. */
#include "actors.h"
#include "proxy.h"

START_TEST(max_connecting_limits_attempts_in_flight) {
    enum { CALLERS = 8 };
    proxy *link = proxy_create(test_conninfo());
    proxy_delay_connects(link, 40);
    proxy_stall(link, true);
    pqpool *pool = pqpool_open(proxy_conninfo(link), "min_idle=0 max_connecting=3", NULL);
    waiter queue[CALLERS];
    for (int i = 0; i < CALLERS; i++) {
        waiter_launch(&queue[i], pool, PQPOOL_FOREVER);
    }
    WAIT_UNTIL(stats_of(pool).connecting >= 3);
    proxy_stall(link, false);
    for (pqpool_stats stats = {0}; stats.active < CALLERS; stats = stats_of(pool)) {
        ck_assert_uint_le(stats.connecting, 3);
        pause_ms(1);
    }
    ck_assert_int_eq(proxy_count(link).accepted, CALLERS);
    for (int i = 0; i < CALLERS; i++) {
        waiter_finish(&queue[i]);
    }
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

START_TEST(connect_rate_spaces_the_attempts) {
    const char *conninfo = test_conninfo();
    const double start_ms = now_ms();
    pqpool *pool = open_pool(conninfo, "min_idle=6 max_connecting=6 connect_rate=20");
    ck_assert_double_ge(now_ms() - start_ms, 5 * 50 - 10);
    close_pool(pool);
}
END_TEST

START_TEST(spares_follow_the_borrowers_up_to_max_size) {
    pqpool *pool = open_pool(test_conninfo(), "min_idle=2 max_size=5");
    pqpool_lease leases[5];
    for (int i = 0; i < COUNT_OF(leases); i++) {
        leases[i] = borrow(pool);
        const uint64_t spares = i < 3 ? 2 : 4 - (uint64_t)i;
        WAIT_UNTIL(stats_of(pool).idle == spares);
    }
    ck_assert_int_eq(backend_count(), 5);
    release_many(leases, COUNT_OF(leases));
    close_pool(pool);
}
END_TEST

START_TEST(a_connect_outlives_its_waiter) {
    proxy *link = proxy_create(test_conninfo());
    proxy_stall(link, true);
    pqpool *pool = pqpool_open(proxy_conninfo(link), "min_idle=0", NULL);
    pqpool_lease lease;
    do {
        ASSERT_STATUS(pqpool_acquire_timed(pool, 30, &lease, NULL), PQPOOL_EUNAVAILABLE);
    } while (stats_of(pool).connecting == 0);
    proxy_stall(link, false);
    WAIT_UNTIL(stats_of(pool).idle == 1);
    ck_assert_int_eq(proxy_count(link).accepted, 1);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

START_TEST(a_silent_handshake_ends_at_connect_timeout) {
    static const struct {
        const char *keyword;
        const char *option;
        int least_ms;
    } cases[] = {
        {"", "connect_timeout=100ms", 100},
        {"connect_timeout=1", "connect_timeout=1h", 1000},
    };
    proxy *link = proxy_create(test_conninfo());
    proxy_stall(link, true);
    const double start_ms = now_ms();
    pqpool *pool = pqpool_open(format("%s %s", proxy_conninfo(link), cases[_i].keyword),
                               format("max_size=1 %s", cases[_i].option), NULL);
    WAIT_UNTIL(stats_of(pool).connect_failures > 0);
    ck_assert_double_ge(now_ms() - start_ms, cases[_i].least_ms - 10);
    pqpool_error err;
    ASSERT_STATUS(pqpool_wait_ready(pool, 0, &err), PQPOOL_EUNAVAILABLE);
    ASSERT_CONTAINS(err.message, "connect_timeout");

    proxy_stall(link, false);
    ASSERT_OK(pqpool_wait_ready(pool, LONG_WAIT_MS, NULL));
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

START_TEST(failed_connects_back_off) {
    proxy *link = proxy_create(test_conninfo());
    proxy_refuse(link, true);
    const double start_ms = now_ms();
    pqpool *pool = pqpool_open(proxy_conninfo(link), "min_idle=10", NULL);
    WAIT_UNTIL(proxy_count(link).accepted >= 6);
    ck_assert_double_ge(now_ms() - start_ms, 100);

    proxy_refuse(link, false);
    ASSERT_OK(pqpool_wait_ready(pool, LONG_WAIT_MS, NULL));
    ck_assert_uint_eq(stats_of(pool).created, 10);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

static bool sleep_for_ever(void *context, PGconn *conn, const pqpool_connection_info *info) {
    (void)context, (void)info;
    PQclear(PQexec(conn, ENDLESS_SQL));
    return true;
}

static pqpool *start_endless_set_up(bool in_hook, const char *timeout) {
    return start_pool(
        test_conninfo(),
        format("max_size=1 connect_timeout=%s %s", timeout,
               in_hook ? "" : "session_sql='" ENDLESS_SQL "'"),
        &(pqpool_hooks){.on_connect = in_hook ? sleep_for_ever : NULL, .log = capture_log});
}

/* The worker and the maintenance thread both act at the deadline, in either order. */
START_TEST(a_set_up_that_runs_out_of_time_is_named_and_cancelled) {
    pqpool *pool = start_endless_set_up(_i, "400ms");
    for (int named = 0, failures = 1; named < 4; failures++) {
        WAIT_UNTIL(stats_of(pool).connect_failures >= (uint64_t)failures);
        pqpool_error err;
        ASSERT_STATUS(pqpool_wait_ready(pool, 0, &err), PQPOOL_EUNAVAILABLE);
        ck_assert_msg(strstr(err.message, "lost") == NULL, "%s", err.message);
        named += strstr(err.message,
                        _i ? "on_connect hook took longer" : "no answer came in time") != NULL;
    }
    ASSERT_OK(pqpool_suspend(pool));
    WAIT_UNTIL(stats_of(pool).connecting == 0 && sleeper_count() == 0);
    close_pool(pool);
}
END_TEST

START_TEST(close_cancels_a_set_up_in_progress) {
    pqpool *pool = start_endless_set_up(_i, "1min");
    WAIT_UNTIL(sleeper_count() == 1);
    close_pool(pool);
    WAIT_UNTIL(sleeper_count() == 0);
}
END_TEST

static void kill_the_first(void *context, const pqpool_event *event) {
    if (event->kind == PQPOOL_EVENT_CONNECTED && event->connection_id == 1) {
        run_sql(context, "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE "
                         "datname = current_database() AND application_name = 'doomed'");
    }
}

START_TEST(a_connection_that_dies_before_it_is_shelved_is_replaced) {
    PGconn *killer = connect_directly(test_conninfo());
    pqpool *pool = start_pool(
        test_conninfo(), "application_name=doomed validation_interval=off",
        &(pqpool_hooks){.context = killer, .observe = kill_the_first, .log = capture_log});
    WAIT_UNTIL(stats_of(pool).created == 2);
    close_pool(pool);
    PQfinish(killer);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("connecting");
    TCase *tests = test_case(suite, "connecting");
    tcase_add_test(tests, max_connecting_limits_attempts_in_flight);
    tcase_add_test(tests, connect_rate_spaces_the_attempts);
    tcase_add_test(tests, spares_follow_the_borrowers_up_to_max_size);
    tcase_add_test(tests, a_connect_outlives_its_waiter);
    tcase_add_loop_test(tests, a_silent_handshake_ends_at_connect_timeout, 0, 2);
    tcase_add_loop_test(tests, a_set_up_that_runs_out_of_time_is_named_and_cancelled, 0, 2);
    tcase_add_loop_test(tests, close_cancels_a_set_up_in_progress, 0, 2);
    tcase_add_test(tests, a_connection_that_dies_before_it_is_shelved_is_replaced);
    tcase_add_test(tests, failed_connects_back_off);
    return suite;
}
