/* Lease deadlines, cancelling, leak warnings and labels. */
#include "actors.h"
#include "proxy.h"

START_TEST(a_deadline_frees_the_borrower_the_server_and_the_slot) {
    run_sql(test_admin(), "CREATE TABLE writes (id text)");
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=1");
    pqpool_lease lease = borrow(pool);
    if (_i == 1) {
        PQreset(lease.conn); /* a new socket and a new cancel key */
    }
    const int pid = PQbackendPID(lease.conn);
    ASSERT_OK(pqpool_label(&lease, "slow insert"));
    sleeper statement;
    sleeper_start(&statement, lease.conn, "INSERT INTO writes " ENDLESS_SQL);
    const double start_ms = now_ms();
    ASSERT_OK(pqpool_set_deadline(&lease, 100));
    ck_assert_str_ne(sleeper_join(&statement), "00000");
    ck_assert_double_ge(now_ms() - start_ms, 100);
    WAIT_UNTIL(!backend_exists(pid));
    ck_assert_int_eq(rows_in("writes"), 0);

    pqpool_lease next = borrow(pool);
    ck_assert_uint_eq(closed_by(pool, PQPOOL_CLOSE_REVOKED), 1);
    ck_assert_uint_eq(stats_of(pool).total, 1);
    ck_assert_str_ne(sqlstate_of(PQexec(lease.conn, "SELECT 1")), "00000");
    ASSERT_STATUS(pqpool_set_deadline(&lease, PQPOOL_FOREVER), PQPOOL_ETIMEOUT);
    ASSERT_STATUS(pqpool_release(&lease), PQPOOL_ETIMEOUT);

    /* The late release must not free the slot a second time. */
    ASSERT_STATUS(pqpool_acquire_timed(pool, 50, &lease, NULL), PQPOOL_ETIMEOUT);
    run_sql(next.conn, "SELECT 1");
    ASSERT_OK(pqpool_release(&next));
    WAIT_UNTIL(logged("slow insert") > 0);
    close_pool(pool);
}
END_TEST

START_TEST(a_deadline_holds_while_the_network_is_silent) {
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool = open_logged_pool(proxy_conninfo(link), PATIENT "max_size=2");
    pqpool_lease leases[2];
    borrow_many(pool, leases, 2);
    proxy_stall(link, true);
    /* The first cancel never completes, which must not delay the second deadline. The second
     * statement is too large to be sent, so its borrower is blocked in writing. */
    const char *const statements[] = {"SELECT 1", format("SELECT 1 -- %0*d", 16 << 20, 0)};
    for (int i = 0; i < 2; i++) {
        ASSERT_OK(pqpool_set_deadline(&leases[i], 100));
        ck_assert_str_ne(sqlstate_of(PQexec(leases[i].conn, statements[i])), "00000");
        ASSERT_STATUS(pqpool_release(&leases[i]), PQPOOL_ETIMEOUT);
    }
    proxy_stall(link, false);
    fill_pool(pool, 2);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

START_TEST(a_revoked_lease_can_be_ended_in_any_way) {
    static const int timeouts_ms[] = {0, -1, INT_MIN};
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=1");
    pqpool_lease leases[COUNT_OF(timeouts_ms)];
    for (int i = 0; i < COUNT_OF(leases); i++) {
        leases[i] = borrow(pool);
        ASSERT_OK(pqpool_set_deadline(&leases[i], timeouts_ms[i]));
    }
    WAIT_UNTIL(closed_by(pool, PQPOOL_CLOSE_REVOKED) == 3);
    ck_assert_ptr_null(pqpool_detach(&leases[0]));
    pqpool_release(&leases[0]);
    pqpool_discard(&leases[1]);
    PQreset(leases[2].conn);
    ASSERT_STATUS(pqpool_release(&leases[2]), PQPOOL_ETIMEOUT);

    run_on_lease(pool, "SELECT 1");
    WAIT_UNTIL(backend_count() == 1);
    ck_assert_uint_eq(stats_of(pool).closed, 3);
    close_pool(pool);
}
END_TEST

START_TEST(a_deadline_ends_with_its_lease_and_can_be_moved) {
    enum { SOON_MS = 300 };
    pqpool *pool = open_pool(test_conninfo(), "max_size=4 min_idle=4");
    pqpool_lease leases[4];
    borrow_many(pool, leases, 4);
    for (int i = 0; i < 4; i++) {
        ASSERT_OK(pqpool_set_deadline(&leases[i], SOON_MS));
    }
    ASSERT_OK(pqpool_set_deadline(&leases[0], LONG_WAIT_MS));
    ASSERT_OK(pqpool_set_deadline(&leases[1], PQPOOL_FOREVER));
    ASSERT_OK(pqpool_release(&leases[2]));
    leases[2] = borrow(pool);
    PGconn *detached = pqpool_detach(&leases[3]);

    pause_ms(SOON_MS + 100);
    run_sql(detached, "SELECT 1");
    PQfinish(detached);
    release_many(leases, 3);
    ck_assert_uint_eq(closed_by(pool, PQPOOL_CLOSE_REVOKED), 0);
    close_pool(pool);
}
END_TEST

START_TEST(lease_timeout_takes_abandoned_connections_back) {
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=3 min_idle=3 lease_timeout=300ms");
    fill_pool(pool, 3);
    pause_ms(400); /* idle time must not count, and the pool has nothing to wake up for */
    const double start_ms = now_ms();
    pqpool_lease exempt = borrow(pool);
    ASSERT_OK(pqpool_set_deadline(&exempt, PQPOOL_FOREVER));
    pqpool_lease untouched = borrow(pool);
    pqpool_lease locking = borrow(pool);
    run_sql(locking.conn, "BEGIN; SELECT pg_advisory_xact_lock(1)");

    WAIT_UNTIL(stats_of(pool).closed > 0);
    ck_assert_double_ge(now_ms() - start_ms, 290);
    WAIT_UNTIL(advisory_locks() == 0 && closed_by(pool, PQPOOL_CLOSE_REVOKED) == 2);
    ASSERT_STATUS(pqpool_release(&untouched), PQPOOL_ETIMEOUT);
    ASSERT_STATUS(pqpool_release(&locking), PQPOOL_ETIMEOUT);
    run_sql(exempt.conn, "SELECT 1");
    ASSERT_OK(pqpool_release(&exempt));
    close_pool(pool);
}
END_TEST

static atomic_int revocations;

/* A release near the deadline, and then a lease that neither deadline nor cancel may reach. */
static void race_the_deadline(pqpool *pool) {
    pqpool_lease lease = borrow(pool);
    ASSERT_OK(pqpool_set_deadline(&lease, 1 + random_below(4)));
    PQclear(PQexec(lease.conn, "SELECT pg_sleep(0.001)"));
    const pqpool_status status = pqpool_release(&lease);
    REQUIRE(status == PQPOOL_OK || status == PQPOOL_ETIMEOUT, "%s", pqpool_strerror(status));
    revocations += status == PQPOOL_ETIMEOUT;

    lease = borrow(pool);
    run_sql(lease.conn, "SELECT pg_sleep(0.002)");
    ASSERT_OK(pqpool_release(&lease));
}

START_TEST(a_deadline_that_races_the_release_hits_nobody_else) {
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=3");
    crew_run(pool, 5, 25, race_the_deadline);
    WAIT_UNTIL(closed_by(pool, PQPOOL_CLOSE_REVOKED) == (uint64_t)revocations);
    fill_pool(pool, 3);
    WAIT_UNTIL(backend_count() == 3);
    close_pool(pool);
}
END_TEST

START_TEST(cancel_stops_the_statement_and_keeps_the_lease_usable) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=1");
    pqpool_lease lease = borrow(pool);
    if (_i == 1) {
        PQreset(lease.conn);
    }
    const pqpool_lease copy = lease;
    sleeper blocked;
    for (int round = 0; round < 2; round++) {
        sleeper_start(&blocked, lease.conn, ENDLESS_SQL);
        ASSERT_OK(pqpool_cancel(&copy));
        ck_assert_str_eq(sleeper_join(&blocked), "57014");
        pause_ms(20); /* the server signals the backend twice */
    }
    ASSERT_OK(pqpool_release(&lease));
    ck_assert_int_ne(next_backend(pool), blocked.pid);
    close_pool(pool);
}
END_TEST

START_TEST(a_delayed_cancel_does_not_reach_the_next_borrower) {
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool = open_pool(proxy_conninfo(link), PATIENT "max_size=1");
    pqpool_lease lease = borrow(pool);
    proxy_stall(link, true);
    ASSERT_OK(pqpool_cancel(&lease));
    ASSERT_OK(pqpool_release(&lease));
    proxy_stall(link, false);
    run_on_lease(pool, "SELECT pg_sleep(0.1)");
    ck_assert_uint_eq(closed_by(pool, PQPOOL_CLOSE_DISCARDED), 1);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

static pthread_mutex_t target_lock = PTHREAD_MUTEX_INITIALIZER;
static pqpool_lease target;

static void cancel_the_target(pqpool *pool) {
    (void)pool;
    pthread_mutex_lock(&target_lock);
    const pqpool_lease copy = target;
    pthread_mutex_unlock(&target_lock);
    const pqpool_status status = pqpool_cancel(&copy);
    REQUIRE(status == PQPOOL_OK || status == PQPOOL_EMISUSE, "%s", pqpool_strerror(status));
    pause_ms(1);
}

START_TEST(a_cancel_that_races_the_release_hits_nobody_else) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=1");
    crew_start(pool, 2, LONG_MAX, cancel_the_target);
    for (int round = 0; round < 40 || closed_by(pool, PQPOOL_CLOSE_DISCARDED) == 0; round++) {
        pqpool_lease lease = borrow(pool);
        pthread_mutex_lock(&target_lock);
        target = lease;
        pthread_mutex_unlock(&target_lock);
        PQclear(PQexec(lease.conn, "SELECT count(*) FROM generate_series(1, 1000)"));
        ASSERT_OK(pqpool_release(&lease));
        run_on_lease(pool, "SELECT pg_sleep(0.004)");
    }
    crew_stop();
    close_pool(pool);
}
END_TEST

START_TEST(a_leak_is_logged_once_with_its_site_and_label) {
    pqpool *pool = open_logged_pool(test_conninfo(), "min_idle=3 leak_warning=200ms");
    pqpool_lease muted;
    pqpool_lease leaked;
    ASSERT_OK(pqpool_acquire_at(pool, &muted, NULL, "listener.c:1"));
    ASSERT_OK(pqpool_set_deadline(&muted, PQPOOL_FOREVER));
    for (int round = 1; round <= 2; round++) {
        const double start_ms = now_ms();
        ASSERT_OK(pqpool_acquire_at(pool, &leaked, NULL, "forgetful.c:7"));
        if (round == 1) {
            ASSERT_OK(pqpool_label(&leaked, "request 17"));
        }
        WAIT_UNTIL(logged("forgetful.c:7") >= round);
        ck_assert_double_ge(now_ms() - start_ms, 190);
        pause_ms(300);
        ck_assert_int_eq(logged("forgetful.c:7"), round);
        ck_assert_uint_eq(stats_of(pool).leaks, round);
        ASSERT_OK(pqpool_release(&leaked));
    }
    ck_assert_int_eq(logged("request 17"), 1);
    ck_assert_int_eq(logged("listener.c:1"), 0);
    ASSERT_OK(pqpool_release(&muted));
    close_pool(pool);
}
END_TEST

static const char *timeout_message(pqpool *pool) {
    pqpool_lease lease;
    pqpool_error err;
    ASSERT_STATUS(pqpool_acquire_timed(pool, 1, &lease, &err), PQPOOL_ETIMEOUT);
    return format("%s", err.message);
}

START_TEST(a_label_is_copied_cut_short_and_forgotten_at_release) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=1");
    pqpool_lease lease = borrow(pool);
    char label[] = "job %s%n\n42";
    ASSERT_OK(pqpool_label(&lease, label));
    label[0] = '\0';
    ASSERT_CONTAINS(timeout_message(pool), "job %s%n");
    ck_assert_ptr_null(strchr(timeout_message(pool), '\n'));

    ASSERT_OK(pqpool_label(&lease, format("%062dKEPT", 0)));
    ASSERT_CONTAINS(timeout_message(pool), format("%062dK", 0));
    ck_assert_ptr_null(strstr(timeout_message(pool), "0KE"));

    ASSERT_OK(pqpool_release(&lease));
    const char *site = (pqpool_acquire(pool, &lease, NULL), PQPOOL_HERE);
    ASSERT_CONTAINS(timeout_message(pool), site);
    ck_assert_ptr_null(strstr(timeout_message(pool), "0000"));
    ASSERT_OK(pqpool_release(&lease));
    close_pool(pool);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("deadlines");
    TCase *tests = test_case(suite, "deadlines");
    tcase_add_loop_test(tests, a_deadline_frees_the_borrower_the_server_and_the_slot, 0, 2);
    tcase_add_test(tests, a_deadline_holds_while_the_network_is_silent);
    tcase_add_test(tests, a_revoked_lease_can_be_ended_in_any_way);
    tcase_add_test(tests, a_deadline_ends_with_its_lease_and_can_be_moved);
    tcase_add_test(tests, lease_timeout_takes_abandoned_connections_back);
    tcase_add_test(tests, a_deadline_that_races_the_release_hits_nobody_else);
    tcase_add_loop_test(tests, cancel_stops_the_statement_and_keeps_the_lease_usable, 0, 2);
    tcase_add_test(tests, a_delayed_cancel_does_not_reach_the_next_borrower);
    tcase_add_test(tests, a_cancel_that_races_the_release_hits_nobody_else);
    tcase_add_test(tests, a_leak_is_logged_once_with_its_site_and_label);
    tcase_add_test(tests, a_label_is_copied_cut_short_and_forgotten_at_release);
    return suite;
}
