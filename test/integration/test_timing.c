/* The promises that name a time. This program runs with no other test beside it. */
#include "actors.h"
#include "proxy.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>

/* A busy machine can only add time, so the best of a few runs is what counts. */
static void assert_takes_under(double limit_ms, double (*measure_ms)(void), const char *what) {
    enum { RUNS = 5 };
    double best_ms = INFINITY;
    for (int run = 0; run < RUNS && best_ms >= limit_ms * TIME_SCALE; run++) {
        const double taken_ms = measure_ms();
        best_ms = taken_ms < best_ms ? taken_ms : best_ms;
    }
    printf("%s: %.1f ms\n", what, best_ms);
    ck_assert_msg(best_ms < limit_ms * TIME_SCALE, "%s took %.1f ms", what, best_ms);
}

static pthread_mutex_t burst_lock = PTHREAD_MUTEX_INITIALIZER;
static double burst_began_ms;
static double burst_ended_ms;

static void short_query_turn(pqpool *pool) {
    const double start_ms = now_ms();
    run_on_lease(pool, "SELECT pg_sleep(0.002)");
    pthread_mutex_lock(&burst_lock);
    burst_began_ms = start_ms < burst_began_ms ? start_ms : burst_began_ms;
    burst_ended_ms = now_ms();
    pthread_mutex_unlock(&burst_lock);
}

static const char *burst_min_idle;

static double serve_burst_ms(void) {
    enum { IDLE = 5, QUERIES = 50 };
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool = open_pool(proxy_conninfo(link), "max_size=5");
    fill_pool(pool, IDLE);
    ASSERT_OK(pqpool_set(pool, "max_size", "50", NULL));
    ASSERT_OK(pqpool_set(pool, "min_idle", burst_min_idle, NULL));
    proxy_delay_connects(link, 150 * TIME_SCALE);

    burst_began_ms = INFINITY;
    crew_run(pool, QUERIES, 1, short_query_turn);
    WAIT_UNTIL(stats_of(pool).connecting == 0);
    const int opened = proxy_count(link).accepted - IDLE;
    printf("the burst opened %d connections\n", opened);
    close_pool(pool);
    proxy_destroy(link);
    return opened <= 3 ? burst_ended_ms - burst_began_ms : INFINITY;
}

START_TEST(a_burst_is_served_by_the_idle_connections) {
    burst_min_idle = _i == 0 ? "1" : "5";
    assert_takes_under(100, serve_burst_ms, "50 queries on 5 connections");
}
END_TEST

static double free_advisory_lock_ms(void) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=1");
    pqpool_lease lease = borrow(pool);
    run_sql(lease.conn, "SELECT pg_advisory_lock(1)");
    ck_assert_int_eq(advisory_locks(), 1);
    const double start_ms = now_ms();
    ASSERT_OK(pqpool_release(&lease));
    WAIT_UNTIL(advisory_locks() == 0);
    const double taken_ms = now_ms() - start_ms;
    close_pool(pool);
    return taken_ms;
}

START_TEST(an_advisory_lock_is_free_soon_after_release) {
    assert_takes_under(100, free_advisory_lock_ms, "freeing an advisory lock");
}
END_TEST

/* Less the time that libpq alone needs, most of which is SCRAM's hashing. */
static double reject_password_ms(void) {
    const char *conninfo = conninfo_for(test_role("right"), "wrong");
    const double direct_start_ms = now_ms();
    PQfinish(PQconnectdb(conninfo));
    const double start_ms = now_ms();
    pqpool *pool = pqpool_open(conninfo, NULL, NULL);
    pqpool_lease lease;
    ASSERT_STATUS(pqpool_acquire(pool, &lease, NULL), PQPOOL_EREJECTED);
    const double taken_ms = (now_ms() - start_ms) - (start_ms - direct_start_ms);
    close_pool(pool);
    return taken_ms;
}

START_TEST(a_wrong_password_comes_back_in_milliseconds) {
    assert_takes_under(20, reject_password_ms, "the pool's share of a refused login");
}
END_TEST

typedef void (*silent_step)(pqpool *pool, pqpool_lease *lease);
static silent_step step_under_test;

static double step_in_silence_ms(void) {
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool = open_logged_pool(proxy_conninfo(link), "max_size=1");
    pqpool_lease lease = borrow(pool);
    run_sql(lease.conn, "BEGIN");
    proxy_stall(link, true);
    const double start_ms = now_ms();
    step_under_test(pool, &lease);
    const double taken_ms = now_ms() - start_ms;
    proxy_stall(link, false);
    pqpool_release(&lease);
    pqpool_free(pool);
    proxy_destroy(link);
    return taken_ms;
}

static void release_step(pqpool *pool, pqpool_lease *lease) {
    (void)pool;
    ASSERT_STATUS(pqpool_release(lease), PQPOOL_EROLLEDBACK);
}

static void deadline_step(pqpool *pool, pqpool_lease *lease) {
    (void)pool;
    ASSERT_OK(pqpool_set_deadline(lease, 50));
    ck_assert_str_ne(sqlstate_of(PQexec(lease->conn, "SELECT 1")), "00000");
}

static void acquire_step(pqpool *pool, pqpool_lease *lease) {
    release_step(pool, lease);
    ck_assert_int_ne(pqpool_acquire_timed(pool, 50, lease, NULL), PQPOOL_OK);
}

static void close_step(pqpool *pool, pqpool_lease *lease) {
    ck_assert(PQsendQuery(lease->conn, "SELECT 1"));
    ASSERT_STATUS(pqpool_close(pool, 50), PQPOOL_ETIMEOUT);
}

static const struct {
    const char *name;
    silent_step step;
    double limit_ms;
} silent_steps[] = {
    {"release in silence", release_step, 10},
    {"a 50 ms lease deadline in silence", deadline_step, 100},
    {"a 50 ms acquire in silence", acquire_step, 100},
    {"a 50 ms close in silence", close_step, 100},
};

START_TEST(calls_keep_their_deadlines_while_the_network_is_silent) {
    step_under_test = silent_steps[_i].step;
    assert_takes_under(silent_steps[_i].limit_ms, step_in_silence_ms, silent_steps[_i].name);
}
END_TEST

static double free_in_silence_ms(void) {
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool = open_logged_pool(proxy_conninfo(link), "min_idle=0");
    pqpool_lease lease = borrow(pool);
    proxy_stall(link, true);
    ck_assert(PQsendQuery(lease.conn, "SELECT 1"));
    const double start_ms = now_ms();
    pqpool_free(pool);
    const double taken_ms = now_ms() - start_ms;
    ASSERT_STATUS(pqpool_release(&lease), PQPOOL_ECLOSED);
    proxy_destroy(link);
    return taken_ms;
}

START_TEST(free_gives_its_threads_a_quarter_of_a_second) {
    assert_takes_under(300, free_in_silence_ms, "free in silence");
}
END_TEST

static void doze(int number) {
    (void)number;
    nanosleep(&(struct timespec){.tv_nsec = 40000000}, NULL);
}

/*
 * One thread releases and borrows again as fast as it can while another waits. In odd rounds the
 * waiter is kept off the processor, as on a busy machine, and cannot speak for itself.
 */
START_TEST(nobody_overtakes_a_waiter_of_10_ms) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = doze}, NULL);
    pqpool *pool = open_pool(test_conninfo(), _i == 0 ? "max_size=1" : "max_size=1 reset=off");
    for (int round = 0; round < 16; round++) {
        pqpool_lease lease = borrow(pool);
        waiter oldest;
        waiter_start(&oldest, pool, PQPOOL_FOREVER);
        const double queued_by_ms = now_ms();
        if (round % 2 == 1) {
            pause_ms(1);
            pthread_kill(oldest.thread, SIGUSR1);
        }
        pause_ms(round % 4 == 0 ? 11 : 0);
        for (bool overtook = true; overtook;) {
            if (round >= 8) {
                run_sql(lease.conn, "SELECT 1");
            }
            ASSERT_OK(pqpool_release(&lease));
            const double waited_ms = now_ms() - queued_by_ms;
            overtook = pqpool_acquire_timed(pool, round >= 8 ? 5 : 0, &lease, NULL) == PQPOOL_OK;
            REQUIRE(!overtook || waited_ms < 10, "round %d: overtaken after %.1f ms", round,
                    waited_ms);
        }
        waiter_finish(&oldest);
    }
    close_pool(pool);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("timing");
    TCase *tests = test_case(suite, "timing");
    tcase_add_loop_test(tests, a_burst_is_served_by_the_idle_connections, 0, 2);
    tcase_add_test(tests, an_advisory_lock_is_free_soon_after_release);
    tcase_add_test(tests, a_wrong_password_comes_back_in_milliseconds);
    tcase_add_loop_test(tests, calls_keep_their_deadlines_while_the_network_is_silent, 0,
                        COUNT_OF(silent_steps));
    tcase_add_test(tests, free_gives_its_threads_a_quarter_of_a_second);
    tcase_add_loop_test(tests, nobody_overtakes_a_waiter_of_10_ms, 0, 2);
    return suite;
}
