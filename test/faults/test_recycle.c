/* pqpool_recycle. */
#include "scene.h"

enum { SIZE = 6 };

#define FULL_POOL "max_size=6 min_idle=6 acquire_timeout=15s"

static uint64_t recycled(pqpool *pool) {
    return closed_by(pool, PQPOOL_CLOSE_RECYCLED);
}

START_TEST(connections_are_replaced_gradually_and_no_caller_fails) {
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool = open_logged_pool(proxy_conninfo(link), FULL_POOL);
    const char *moment = query_text(test_admin(), "SELECT clock_timestamp()");
    proxy_delay_connects(link, 100);
    crowd *callers = crowd_start(pool, _i * 2 * SIZE, hold_briefly, 0);

    ck_assert_int_eq(pqpool_recycle(pool), PQPOOL_OK);
    while (recycled(pool) < SIZE || stats_of(pool).total < SIZE) {
        ck_assert_uint_ge(stats_of(pool).total, SIZE - 2);
        pause_ms(2);
    }
    crowd_stop_unharmed(callers);
    WAIT_UNTIL(query_long(test_admin(),
                          format("SELECT count(*) FROM pg_stat_activity WHERE backend_start < '%s' "
                                 "AND datname = current_database() AND pid <> pg_backend_pid()",
                                 moment)) == 0);
    use_connections(pool, SIZE);
    ck_assert_uint_eq(stats_of(pool).created, 2 * (uint64_t)SIZE);
    ck_assert_int_le(proxy_count(link).most_open, SIZE);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

START_TEST(a_lease_is_left_to_finish_and_holds_up_no_other) {
    pqpool *pool = open_logged_pool(test_conninfo(), FULL_POOL);
    pqpool_lease held = borrow(pool);
    run_sql(held.conn, "BEGIN");
    pqpool_recycle(pool);
    WAIT_UNTIL(recycled(pool) == SIZE - 1);
    run_sql(held.conn, "COMMIT");
    ck_assert_int_eq(pqpool_release(&held), PQPOOL_OK);
    WAIT_UNTIL(recycled(pool) == SIZE && stats_of(pool).idle == SIZE);
    close_pool(pool);
}
END_TEST

START_TEST(a_connection_that_is_never_idle_for_long_is_replaced_too) {
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=1 reset=off");
    pqpool_recycle(pool);
    while (recycled(pool) == 0) {
        pqpool_lease lease = borrow(pool);
        pause_ms(1);
        pqpool_release(&lease);
    }
    use_connections(pool, 1);
    ck_assert_uint_eq(stats_of(pool).created, 2);
    close_pool(pool);
}
END_TEST

START_TEST(working_connections_are_kept_while_no_new_one_can_be_made) {
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool = open_logged_pool(proxy_conninfo(link), FULL_POOL);
    pqpool_lease leases[SIZE];
    const int held = _i == 0 ? 0 : SIZE;
    borrow_many(pool, leases, held);
    proxy_refuse(link, true);
    pqpool_recycle(pool);
    pause_ms(200); /* time enough to condemn them all */
    release_many(leases, held);
    WAIT_UNTIL(stats_of(pool).connect_failures >= 5);
    ck_assert_uint_eq(stats_of(pool).total, SIZE - 1);
    use_connections(pool, SIZE - 2);

    proxy_refuse(link, false);
    WAIT_UNTIL(recycled(pool) == SIZE);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

static pqpool_status try_slow_query(pqpool *pool, pqpool_error *err) {
    PQPOOL_SCOPED pqpool_lease lease = {0};
    const pqpool_status status = pqpool_acquire_timed(pool, 0, &lease, err);
    if (status == PQPOOL_OK) {
        run_sql(lease.conn, "SELECT pg_sleep(0.2)");
    }
    return status;
}

START_TEST(callers_that_are_turned_away_do_not_hold_it_up) {
    pqpool *pool = open_logged_pool(test_conninfo(), FULL_POOL);
    crowd *callers = crowd_start(pool, 40, try_slow_query, 1);
    crowd_await(callers, SIZE);
    pqpool_recycle(pool);
    WAIT_UNTIL(recycled(pool) == SIZE);
    ck_assert_int_gt(crowd_stop(callers).failures, 0);
    close_pool(pool);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("recycle");
    TCase *tests = test_case(suite, "recycle");
    tcase_add_loop_test(tests, connections_are_replaced_gradually_and_no_caller_fails, 0, 2);
    tcase_add_test(tests, a_lease_is_left_to_finish_and_holds_up_no_other);
    tcase_add_test(tests, a_connection_that_is_never_idle_for_long_is_replaced_too);
    tcase_add_loop_test(tests, working_connections_are_kept_while_no_new_one_can_be_made, 0, 2);
    tcase_add_test(tests, callers_that_are_turned_away_do_not_hold_it_up);
    return suite;
}
