/* The life of one lease. */
#include "actors.h"

START_TEST(a_released_connection_is_lent_again) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=1");
    pqpool_lease lease;
    pqpool_error err = {.status = PQPOOL_EQUERY, .message = "untouched"};
    ASSERT_OK(pqpool_acquire(pool, &lease, &err));
    ck_assert_str_eq(err.message, "untouched");
    const long pid = query_long(lease.conn, "SELECT pg_backend_pid()");
    pqpool_stats stats = stats_of(pool);
    ck_assert(stats.active == 1 && stats.idle == 0 && stats.total == 1);

    ASSERT_OK(pqpool_release(&lease));
    ck_assert_ptr_null(lease.conn);
    stats = stats_of(pool);
    ck_assert(stats.active == 0 && stats.idle == 1 && stats.borrows == 1);
    ck_assert_int_eq(next_backend(pool), pid);
    close_pool(pool);
}
END_TEST

static void assert_lease_is_refused(const pqpool_lease *stale) {
    pqpool_lease copy = *stale;
    ASSERT_STATUS(pqpool_cancel(&copy), PQPOOL_EMISUSE);
    ASSERT_STATUS(pqpool_label(&copy, "stale"), PQPOOL_EMISUSE);
    ASSERT_STATUS(pqpool_set_deadline(&copy, 0), PQPOOL_EMISUSE);
    ck_assert_ptr_null(pqpool_detach(&copy));
    const pqpool_status ending = stale->conn == NULL ? PQPOOL_OK : PQPOOL_EMISUSE;
    copy = *stale;
    ASSERT_STATUS(pqpool_discard(&copy), ending);
    copy = *stale;
    ASSERT_STATUS(pqpool_release(&copy), ending);
    ck_assert_ptr_null(copy.conn);
}

START_TEST(a_failed_acquire_leaves_an_empty_lease) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=1");
    pqpool_lease held = borrow(pool);
    pqpool_lease lease = held;
    ASSERT_STATUS(pqpool_acquire_timed(pool, 0, &lease, NULL), PQPOOL_ETIMEOUT);
    ck_assert_ptr_null(lease.conn);
    assert_lease_is_refused(&lease);
    assert_lease_is_refused(&(pqpool_lease){0});
    ASSERT_OK(pqpool_release(&held));
    close_pool(pool);
}
END_TEST

START_TEST(null_arguments_are_misuse) {
    pqpool *pool = open_pool(test_conninfo(), NULL);
    pqpool_lease lease = borrow(pool);
    pqpool_lease other = lease;
    pqpool_error err;
    ASSERT_STATUS(pqpool_acquire(NULL, &other, &err), PQPOOL_EMISUSE);
    ASSERT_STATUS(err.status, PQPOOL_EMISUSE);
    ck_assert_ptr_null(other.conn);
    ASSERT_STATUS(pqpool_acquire(pool, NULL, NULL), PQPOOL_EMISUSE);
    ASSERT_STATUS(pqpool_wait_ready(NULL, 0, NULL), PQPOOL_EMISUSE);
    ASSERT_STATUS(pqpool_close(NULL, 0), PQPOOL_EMISUSE);
    ASSERT_STATUS(pqpool_release(NULL), PQPOOL_EMISUSE);
    ASSERT_STATUS(pqpool_discard(NULL), PQPOOL_EMISUSE);
    ASSERT_STATUS(pqpool_cancel(NULL), PQPOOL_EMISUSE);
    ASSERT_STATUS(pqpool_set_deadline(NULL, 0), PQPOOL_EMISUSE);
    ASSERT_STATUS(pqpool_label(&lease, NULL), PQPOOL_EMISUSE);
    ck_assert_ptr_null(pqpool_detach(NULL));
    ck_assert_ptr_null(pqpool_create(NULL, &err));
    pqpool_free(NULL);
    ASSERT_OK(pqpool_release(&lease));
    close_pool(pool);
}
END_TEST

static void end_with_release(pqpool_lease *lease) {
    ASSERT_OK(pqpool_release(lease));
}

static void end_with_reset(pqpool_lease *lease) {
    run_sql(lease->conn, "SELECT 1");
    end_with_release(lease);
}

START_TEST(a_stale_copy_cannot_touch_the_next_lease) {
    static void (*const endings[])(pqpool_lease *) = {end_with_release, end_with_reset,
                                                      end_with_discard, end_with_detach};
    pqpool *pool = open_pool(test_conninfo(), "max_size=1");
    for (int i = 0; i < COUNT_OF(endings); i++) {
        pqpool_lease lease = borrow(pool);
        const pqpool_lease stale = lease;
        endings[i](&lease);
        assert_lease_is_refused(&stale);

        lease = borrow(pool);
        const int pid = PQbackendPID(lease.conn);
        run_sql(lease.conn, "BEGIN");
        assert_lease_is_refused(&stale);
        ck_assert_uint_eq(stats_of(pool).active, 1);
        run_sql(lease.conn, "SAVEPOINT still_in_the_transaction; COMMIT");
        ASSERT_OK(pqpool_release(&lease));
        ck_assert_int_eq(next_backend(pool), pid);
    }
    close_pool(pool);
}
END_TEST

START_TEST(discard_stops_the_statement_and_is_replaced) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=1");
    pqpool_lease lease = borrow(pool);
    const int pid = PQbackendPID(lease.conn);
    ck_assert(PQsendQuery(lease.conn, ENDLESS_SQL));
    WAIT_UNTIL(backend_sleeps(pid));
    ASSERT_OK(pqpool_discard(&lease));
    ck_assert_ptr_null(lease.conn);

    WAIT_UNTIL(!backend_exists(pid));
    WAIT_UNTIL(stats_of(pool).idle == 1);
    ck_assert_uint_eq(closed_by(pool, PQPOOL_CLOSE_DISCARDED), 1);
    close_pool(pool);
}
END_TEST

START_TEST(a_detached_connection_is_the_callers_alone) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=1");
    pqpool_lease lease = borrow(pool);
    run_sql(lease.conn, "SET app.kept = 'yes'; LISTEN jobs; BEGIN");
    ASSERT_OK(pqpool_set_deadline(&lease, LONG_WAIT_MS));
    PGconn *conn = pqpool_detach(&lease);
    ck_assert_ptr_null(lease.conn);
    ck_assert_int_ne(next_backend(pool), PQbackendPID(conn));
    ck_assert_uint_eq(closed_by(pool, PQPOOL_CLOSE_DETACHED), 1);
    run_sql(conn, "SAVEPOINT still_in_the_transaction; COMMIT");
    close_pool(pool);

    ck_assert_str_eq(query_text(conn, "SHOW app.kept"), "yes");
    run_sql(conn, "NOTIFY jobs; DROP TABLE IF EXISTS gives_a_notice");
    PGnotify *notification = PQnotifies(conn);
    ck_assert_ptr_nonnull(notification);
    PQfreemem(notification);
    PQreset(conn);
    ck_assert_int_eq(query_long(conn, "SELECT 1"), 1);
    PQfinish(conn);
}
END_TEST

static long answer_in_scope(pqpool *pool) {
    PQPOOL_SCOPED pqpool_lease lease = {0};
    if (pqpool_acquire_timed(pool, 0, &lease, NULL) != PQPOOL_OK) {
        return 0;
    }
    return query_long(lease.conn, "SELECT 42");
}

START_TEST(a_scoped_lease_is_released_on_every_path) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=1");
    ck_assert_int_eq(answer_in_scope(pool), 42);
    ck_assert_uint_eq(stats_of(pool).active, 0);

    pqpool_lease held = borrow(pool);
    ck_assert_int_eq(answer_in_scope(pool), 0);
    ck_assert_uint_eq(stats_of(pool).active, 1);
    ASSERT_OK(pqpool_release(&held));
    close_pool(pool);
}
END_TEST

START_TEST(a_lease_outlives_the_thread_that_took_it) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=1");
    for (int i = 0; i < 5; i++) {
        waiter taker;
        waiter_start(&taker, pool, LONG_WAIT_MS);
        ASSERT_OK(waiter_join(&taker));
        end_with_reset(&taker.lease);
    }
    ck_assert_uint_eq(stats_of(pool).created, 1);
    close_pool(pool);
}
END_TEST

START_TEST(a_connection_parked_by_another_thread_is_taken_before_connecting) {
    pqpool *pool = open_pool(test_conninfo(), "min_idle=0");
    for (int i = 0; i < 10; i++) {
        crew_run(pool, 1, 3, empty_turn);
        pqpool_lease lease;
        ASSERT_OK(pqpool_acquire_timed(pool, 0, &lease, NULL));
        ASSERT_OK(pqpool_release(&lease));
    }
    const pqpool_stats stats = stats_of(pool);
    ck_assert_uint_eq(stats.created + stats.connecting, 1);
    close_pool(pool);
}
END_TEST

static void assert_borrow_order(const char *order, const int expected[6]) {
    pqpool *pool = open_pool(test_conninfo(), format("max_size=3 min_idle=3 order=%s", order));
    pqpool_lease leases[3];
    int pids[3];
    borrow_many(pool, leases, 3);
    for (int i = 0; i < 3; i++) {
        pids[i] = PQbackendPID(leases[i].conn);
    }
    release_many(leases, 3);
    for (int i = 0; i < 6; i++) {
        ck_assert_msg(next_backend(pool) == pids[expected[i]], "%s: borrow %d", order, i);
    }
    close_pool(pool);
}

START_TEST(lifo_repeats_the_warmest_and_fifo_takes_turns) {
    assert_borrow_order("lifo", (const int[]){2, 2, 2, 2, 2, 2});
    assert_borrow_order("fifo", (const int[]){0, 1, 2, 0, 1, 2});
}
END_TEST

START_TEST(one_thread_never_mixes_up_its_pools) {
    enum { POOLS = 12, ROUNDS = 3 };
    pqpool *pools[POOLS] = {0};
    for (int turn = 0; turn < POOLS * ROUNDS; turn++) {
        const int i = turn % POOLS;
        /* A new pool is likely to get the address of the one just freed. */
        if (pools[i] == NULL || turn % 5 == 0) {
            pqpool_free(pools[i]);
            pools[i] =
                open_pool(format("%s application_name=p%d", test_conninfo(), i), "max_size=1");
        }
        pqpool_lease lease = borrow(pools[i]);
        ck_assert_str_eq(PQparameterStatus(lease.conn, "application_name"), format("p%d", i));
        ASSERT_OK(pqpool_release(&lease));
    }
    for (int i = 0; i < POOLS; i++) {
        close_pool(pools[i]);
    }
}
END_TEST

START_TEST(results_outlive_their_pool) {
    pqpool *pool = open_logged_pool(test_conninfo(), NULL);
    pqpool_lease lease = borrow(pool);
    PGresult *result = PQexec(lease.conn, "SELECT 'kept'");
    ASSERT_OK(pqpool_release(&lease));
    close_pool(pool);

    ck_assert_str_eq(PQgetvalue(result, 0, 0), "kept");
    /* These reach the notice hook and the event proc that libpq copied into the result. */
    ck_assert_ptr_null(PQgetvalue(result, 9, 0));
    PQclear(PQcopyResult(result, PG_COPYRES_TUPLES | PG_COPYRES_EVENTS));
    PQclear(result);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("leases");
    TCase *tests = test_case(suite, "leases");
    tcase_add_test(tests, a_released_connection_is_lent_again);
    tcase_add_test(tests, a_failed_acquire_leaves_an_empty_lease);
    tcase_add_test(tests, null_arguments_are_misuse);
    tcase_add_test(tests, a_stale_copy_cannot_touch_the_next_lease);
    tcase_add_test(tests, discard_stops_the_statement_and_is_replaced);
    tcase_add_test(tests, a_detached_connection_is_the_callers_alone);
    tcase_add_test(tests, a_scoped_lease_is_released_on_every_path);
    tcase_add_test(tests, a_lease_outlives_the_thread_that_took_it);
    tcase_add_test(tests, a_connection_parked_by_another_thread_is_taken_before_connecting);
    tcase_add_test(tests, lifo_repeats_the_warmest_and_fifo_takes_turns);
    tcase_add_test(tests, one_thread_never_mixes_up_its_pools);
    tcase_add_test(tests, results_outlive_their_pool);
    return suite;
}
