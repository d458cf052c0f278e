/* The bounds stated in milliseconds. This program runs alone, and prints what it measures. */
#include "scene.h"

#include <stdio.h>
#include <sys/param.h>

enum { SLACK_MS = SANITIZED ? 200 : 0 };
enum { LATE_MS = 50, STALL_MS = 500, CALLERS = 50, ACQUIRE_TIMEOUT_MS = 2000, TIMEOUT_MS = 200 };

#define SMALL_POOL "max_size=4 min_idle=4 acquire_timeout=2s"

static void assert_at_most(const char *what, double measured, double limit) {
    printf("%s: %.1f (limit %.0f)\n", what, measured, limit);
    fflush(stdout);
    ck_assert_msg(measured <= limit, "%s: %.1f is over %.0f", what, measured, limit);
}

START_TEST(a_12_s_outage_is_probed_gently_and_ends_within_a_second) {
    enum { BACKING_OFF_MS = 4000, BACKED_OFF_S = 8 };
    cluster *server = cluster_create(NULL);
    proxy *link = proxy_create(cluster_conninfo(server));
    pqpool *pool = open_logged_pool(proxy_conninfo(link), SMALL_POOL);
    cluster_stop(server, STOP_FAST);
    WAIT_UNTIL(stats_of(pool).total == 0);
    crowd *callers = crowd_start(pool, CALLERS, select_one, 10);
    pause_ms(BACKING_OFF_MS);

    int busiest = 0;
    for (int second = 0; second < BACKED_OFF_S; second++) {
        const int before = proxy_count(link).accepted;
        pause_ms(1000);
        busiest = MAX(busiest, proxy_count(link).accepted - before);
    }
    assert_at_most("connect attempts in the busiest second", busiest, 3);
    printf("connect attempts in 12 s: %d\n", proxy_count(link).accepted - 4);

    /* The worst moment to come back is just after a probe. */
    proxy_refuse(link, true);
    cluster_start(server);
    const uint64_t failures = stats_of(pool).connect_failures;
    WAIT_UNTIL(stats_of(pool).connect_failures > failures);
    proxy_refuse(link, false);
    const double returned_ms = now_ms();
    crowd_await(callers, 1);

    const tally sum = crowd_stop(callers);
    assert_at_most("first success after the return, ms", sum.first_success_ms - returned_ms,
                   1200 + SLACK_MS);
    /* This cannot be repeated cheaply; the next test holds acquires to LATE_MS. */
    assert_at_most("longest call, ms", sum.longest_ms, ACQUIRE_TIMEOUT_MS + STALL_MS);
    close_pool(pool);
    proxy_destroy(link);
    cluster_destroy(server);
}
END_TEST

static pqpool_status acquire_briefly(pqpool *pool, pqpool_error *err) {
    PQPOOL_SCOPED pqpool_lease lease = {0};
    return pqpool_acquire_timed(pool, TIMEOUT_MS, &lease, err);
}

static bool select_in_transaction(PGconn *conn, void *context) {
    (void)context;
    PQclear(PQexec(conn, "SELECT 1"));
    return true;
}

typedef enum { EXEC, TRANSACT, LEASE, ACQUIRE, CLOSE, CALLS } silent_call;

static void time_calls_in_silence(double took_ms[CALLS]) {
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool =
        open_logged_pool(proxy_conninfo(link), "max_size=4 min_idle=4 acquire_timeout=1min");
    pqpool_lease lease = borrow(pool);
    pqpool_lease last = borrow(pool);
    proxy_stall(link, true);

    double began_ms = now_ms();
    const pqpool_query query = {.sql = "SELECT 1", .timeout_ms = TIMEOUT_MS};
    const pqpool_status status = pqpool_exec_query(pool, &query, NULL, NULL);
    ck_assert(status == PQPOOL_EUNCERTAIN || status == PQPOOL_ETIMEOUT);
    took_ms[EXEC] = now_ms() - began_ms;

    began_ms = now_ms();
    const pqpool_transaction options = {.timeout_ms = TIMEOUT_MS};
    ck_assert_int_eq(pqpool_transact(pool, &options, select_in_transaction, NULL, NULL),
                     PQPOOL_ETIMEOUT);
    took_ms[TRANSACT] = now_ms() - began_ms;

    began_ms = now_ms();
    pqpool_set_deadline(&lease, TIMEOUT_MS);
    PQclear(PQexec(lease.conn, "SELECT 1"));
    ck_assert_int_eq(pqpool_release(&lease), PQPOOL_ETIMEOUT);
    took_ms[LEASE] = now_ms() - began_ms;

    const tally sum = crowd_stop(crowd_start(pool, CALLERS, acquire_briefly, 0));
    ck_assert_int_eq(sum.successes, 0);
    took_ms[ACQUIRE] = sum.longest_ms;

    began_ms = now_ms();
    ck_assert_int_eq(pqpool_close(pool, TIMEOUT_MS), PQPOOL_ETIMEOUT);
    took_ms[CLOSE] = now_ms() - began_ms;
    pqpool_release(&last);
    proxy_stall(link, false);
    pqpool_free(pool);
    proxy_destroy(link);
}

/* A busy machine can only add time, so each call's best of a few runs is what counts. */
START_TEST(on_a_silent_network_every_call_is_on_time) {
    static const char *const names[CALLS] = {"exec", "transact", "a lease's deadline",
                                             "the latest of 50 acquires", "close"};
    double took_ms[3][CALLS];
    for (int run = 0; run < COUNT_OF(took_ms); run++) {
        time_calls_in_silence(took_ms[run]);
    }
    for (silent_call call = 0; call < CALLS; call++) {
        const double best_ms = MIN(took_ms[0][call], MIN(took_ms[1][call], took_ms[2][call]));
        ck_assert_double_ge(best_ms, TIMEOUT_MS - 1);
        assert_at_most(format("%s, ms late", names[call]), best_ms - TIMEOUT_MS,
                       LATE_MS + SLACK_MS);
    }
}
END_TEST

START_TEST(a_silent_first_host_costs_one_acquire_under_3_s) {
    const int max_size = _i == 0 ? 1 : 10;
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool =
        start_pool(two_hosts(proxy_conninfo(link), silent_port("127.0.0.1", 0), proxy_port(link)),
                   format("max_size=%d", max_size), NULL);
    double began_ms = now_ms();
    pqpool_lease lease = borrow(pool);
    assert_at_most("first acquire, ms", now_ms() - began_ms, 3000);

    pqpool_discard(&lease);
    began_ms = now_ms();
    use_connections(pool, max_size);
    assert_at_most("filling the pool afterwards, ms", now_ms() - began_ms, 1500);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

/* The usual failover: the old primary has gone silent, and its successor is not ready yet. */
START_TEST(a_silent_host_does_not_delay_the_return_of_another) {
    proxy *link = proxy_create(test_conninfo());
    proxy_refuse(link, true);
    pqpool *pool =
        start_pool(two_hosts(proxy_conninfo(link), silent_port("127.0.0.1", 0), proxy_port(link)),
                   format("max_size=%d acquire_timeout=1min", _i == 0 ? 1 : 10), NULL);
    crowd *caller = crowd_start(pool, 1, select_one, 10);
    WAIT_UNTIL(proxy_count(link).accepted >= 2);
    pause_ms(20);
    proxy_refuse(link, false);
    const double returned_ms = now_ms();
    assert_at_most("first success beside a silent host, ms",
                   crowd_stop(caller).first_success_ms - returned_ms, 1200 + SLACK_MS);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("timing");
    TCase *tests = test_case(suite, "bounds");
    if (can_start_servers("a long outage")) {
        tcase_add_test(tests, a_12_s_outage_is_probed_gently_and_ends_within_a_second);
    }
    tcase_add_test(tests, on_a_silent_network_every_call_is_on_time);
    tcase_add_loop_test(tests, a_silent_first_host_costs_one_acquire_under_3_s, 0, 2);
    tcase_add_loop_test(tests, a_silent_host_does_not_delay_the_return_of_another, 0, 2);
    return suite;
}
