/* The queue of callers. */
#include "actors.h"
#include "proxy.h"

#include <stdlib.h>

enum { QUEUE_LENGTH = 12 };

/* Passes a pool's one connection down the queue, checking that each waiter gets it in turn. */
static void serve_in_order(pqpool *pool, pqpool_lease lease, waiter *queue, int length) {
    for (int i = 0; i < length; i++) {
        if (i % 3 == 1) {
            run_sql(lease.conn, "SELECT 1");
        }
        ASSERT_OK(i % 3 == 2 ? pqpool_discard(&lease) : pqpool_release(&lease));
        ASSERT_OK(waiter_join(&queue[i]));
        ck_assert_uint_eq(stats_of(pool).waiting, length - i - 1);
        lease = queue[i].lease;
    }
    ASSERT_OK(pqpool_release(&lease));
}

START_TEST(waiters_are_served_in_arrival_order) {
    pqpool *pool = open_pool(test_conninfo(), _i == 0 ? "max_size=1" : "max_size=1 order=fifo");
    const pqpool_lease held = borrow(pool);
    waiter queue[QUEUE_LENGTH];
    for (int i = 0; i < QUEUE_LENGTH; i++) {
        /* Later arrivals have earlier deadlines, which must not move them up. */
        waiter_start(&queue[i], pool, i == 0 ? PQPOOL_FOREVER : 3600000 - i * 60000);
    }
    serve_in_order(pool, held, queue, QUEUE_LENGTH);
    close_pool(pool);
}
END_TEST

START_TEST(a_waiter_that_gives_up_leaves_the_queue_intact) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=1");
    const pqpool_lease held = borrow(pool);
    waiter queue[3];
    for (int i = 0; i < COUNT_OF(queue); i++) {
        waiter quitter;
        waiter_start(&quitter, pool, 30);
        waiter_launch(&queue[i], pool, PQPOOL_FOREVER);
        ASSERT_STATUS(waiter_join(&quitter), PQPOOL_ETIMEOUT);
        WAIT_UNTIL(stats_of(pool).waiting == (uint64_t)i + 1);
    }
    serve_in_order(pool, held, queue, COUNT_OF(queue));
    ck_assert_uint_eq(stats_of(pool).timeouts, 3);
    close_pool(pool);
}
END_TEST

static void lose_to_the_server(pqpool_lease *lease) {
    PQclear(PQexec(lease->conn, "SELECT pg_terminate_backend(pg_backend_pid())"));
    ASSERT_OK(pqpool_release(lease));
}

static void lose_unnoticed(pqpool_lease *lease) {
    run_sql(lease->conn, "SELECT 1");
    kill_backend(PQbackendPID(lease->conn));
    ASSERT_OK(pqpool_release(lease));
}

static void lose_to_unread_results(pqpool_lease *lease) {
    ck_assert(PQsendQuery(lease->conn, "SELECT 1"));
    ASSERT_STATUS(pqpool_release(lease), PQPOOL_EUNCERTAIN);
}

START_TEST(every_lost_connection_serves_the_queue) {
    static void (*const losses[])(pqpool_lease *) = {end_with_discard, end_with_detach,
                                                     lose_to_the_server, lose_unnoticed,
                                                     lose_to_unread_results};
    pqpool *pool = open_pool(test_conninfo(), "max_size=1 min_idle=0");
    for (int i = 0; i < COUNT_OF(losses); i++) {
        pqpool_lease held = borrow(pool);
        const int pid = PQbackendPID(held.conn);
        waiter next;
        waiter_start(&next, pool, PQPOOL_FOREVER);
        losses[i](&held);
        ASSERT_OK(waiter_join(&next));
        ck_assert_int_ne(query_long(next.lease.conn, "SELECT pg_backend_pid()"), pid);
        ASSERT_OK(pqpool_release(&next.lease));
    }
    close_pool(pool);
}
END_TEST

START_TEST(several_releases_wake_as_many_waiters) {
    enum { SIZE = 6 };
    pqpool *pool = open_pool(test_conninfo(), format("max_size=%d", SIZE));
    pqpool_lease held[SIZE];
    waiter queue[SIZE];
    borrow_many(pool, held, SIZE);
    for (int i = 0; i < SIZE; i++) {
        waiter_start(&queue[i], pool, PQPOOL_FOREVER);
    }
    release_many(held, SIZE);
    WAIT_UNTIL(stats_of(pool).waiting == 0 && stats_of(pool).active == SIZE);
    for (int i = 0; i < SIZE; i++) {
        waiter_finish(&queue[i]);
    }
    close_pool(pool);
}
END_TEST

START_TEST(a_full_queue_refuses_at_once) {
    pqpool *pool = open_pool(test_conninfo(), PATIENT "max_size=1 max_waiters=2");
    const pqpool_lease held = borrow(pool);
    waiter queue[2];
    waiter_start(&queue[0], pool, PQPOOL_FOREVER);
    waiter_start(&queue[1], pool, PQPOOL_FOREVER);

    pqpool_lease lease;
    pqpool_error err;
    ASSERT_STATUS(pqpool_acquire(pool, &lease, &err), PQPOOL_EQUEUE_FULL);
    ASSERT_CONTAINS(err.message, "max_waiters");
    ck_assert_uint_eq(stats_of(pool).refusals, 1);
    serve_in_order(pool, held, queue, 2);
    close_pool(pool);
}
END_TEST

START_TEST(a_deadline_that_has_passed_never_waits) {
    static const int timeouts_ms[] = {0, -1, -60000, INT_MIN};
    pqpool *pool = open_pool(test_conninfo(), PATIENT "max_size=1");
    for (int i = 0; i < COUNT_OF(timeouts_ms); i++) {
        pqpool_lease held;
        pqpool_lease second;
        ASSERT_OK(pqpool_acquire_timed(pool, timeouts_ms[i], &held, NULL));
        ASSERT_STATUS(pqpool_acquire_timed(pool, timeouts_ms[i], &second, NULL), PQPOOL_ETIMEOUT);
        ASSERT_OK(pqpool_release(&held));
    }
    close_pool(pool);
}
END_TEST

START_TEST(callers_that_never_wait_still_make_the_pool_grow) {
    pqpool *pool = pqpool_open(test_conninfo(), "min_idle=0", NULL);
    pqpool_lease lease;
    WAIT_UNTIL(pqpool_acquire_timed(pool, 0, &lease, NULL) == PQPOOL_OK);
    ASSERT_OK(pqpool_release(&lease));
    close_pool(pool);
}
END_TEST

START_TEST(a_timeout_names_the_wait_the_counts_and_the_oldest_holders) {
    enum { SIZE = 17 };
    pqpool *pool = open_pool(test_conninfo(), "max_size=17 acquire_timeout=120ms");
    pqpool_lease leases[SIZE];
    for (int i = 0; i < SIZE; i++) {
        const char *site = i == 0 ? "oldest.c:1" : i == 1 ? "older.c:2" : "young.c:3";
        ASSERT_OK(pqpool_acquire_timed_at(pool, LONG_WAIT_MS, &leases[i], NULL, site));
        pause_ms(i < 2 ? 20 : 0);
    }
    ASSERT_OK(pqpool_label(&leases[1], "monthly report"));

    pqpool_lease lease;
    pqpool_error err;
    const double start_ms = now_ms();
    ASSERT_STATUS(pqpool_acquire(pool, &lease, &err), PQPOOL_ETIMEOUT);
    const double waited_ms = now_ms() - start_ms;
    ASSERT_STATUS(err.status, PQPOOL_ETIMEOUT);
    ck_assert_str_eq(err.sqlstate, "");
    ASSERT_CONTAINS(err.message, "after ");
    const double reported_ms = strtod(strstr(err.message, "after ") + strlen("after "), NULL);
    ck_assert_msg(reported_ms >= 120 && reported_ms <= waited_ms + 1, "%s", err.message);
    static const char *const needles[] = {"17 active",  "0 idle",    "max_size=17",
                                          "oldest.c:1", "older.c:2", "monthly report"};
    for (int i = 0; i < COUNT_OF(needles); i++) {
        ASSERT_CONTAINS(err.message, needles[i]);
    }
    ck_assert(strstr(err.message, "oldest.c:1") < strstr(err.message, "older.c:2"));
    release_many(leases, SIZE);
    close_pool(pool);
}
END_TEST

START_TEST(a_waiter_takes_whichever_connection_comes_first) {
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool = open_pool(proxy_conninfo(link), PATIENT "max_size=2 min_idle=0");
    pqpool_lease held = borrow(pool);
    const int pid = PQbackendPID(held.conn);
    proxy_stall_next(link, 1);
    waiter next;
    waiter_start(&next, pool, PQPOOL_FOREVER);
    WAIT_UNTIL(stats_of(pool).connecting == 1);

    ASSERT_OK(pqpool_release(&held));
    ASSERT_OK(waiter_join(&next));
    ck_assert_int_eq(PQbackendPID(next.lease.conn), pid);
    proxy_stall(link, false);
    WAIT_UNTIL(stats_of(pool).idle == 1);
    ASSERT_OK(pqpool_release(&next.lease));
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

START_TEST(leaked_leases_whose_backends_died_are_not_taken_for_an_outage) {
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=1");
    pqpool_lease leaked;
    ASSERT_OK(pqpool_acquire_at(pool, &leaked, NULL, "forgetful.c:7"));
    kill_backend(PQbackendPID(leaked.conn));
    pqpool_lease lease;
    pqpool_error err;
    ASSERT_STATUS(pqpool_acquire_timed(pool, 100, &lease, &err), PQPOOL_ETIMEOUT);
    ASSERT_CONTAINS(err.message, "forgetful.c:7");
    ASSERT_OK(pqpool_release(&leaked));
    close_pool(pool);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("waiters");
    TCase *tests = test_case(suite, "waiters");
    tcase_add_loop_test(tests, waiters_are_served_in_arrival_order, 0, 2);
    tcase_add_test(tests, a_waiter_that_gives_up_leaves_the_queue_intact);
    tcase_add_test(tests, every_lost_connection_serves_the_queue);
    tcase_add_test(tests, several_releases_wake_as_many_waiters);
    tcase_add_test(tests, a_full_queue_refuses_at_once);
    tcase_add_test(tests, a_deadline_that_has_passed_never_waits);
    tcase_add_test(tests, callers_that_never_wait_still_make_the_pool_grow);
    tcase_add_test(tests, a_timeout_names_the_wait_the_counts_and_the_oldest_holders);
    tcase_add_test(tests, a_waiter_takes_whichever_connection_comes_first);
    tcase_add_test(tests, leaked_leases_whose_backends_died_are_not_taken_for_an_outage);
    return suite;
}
