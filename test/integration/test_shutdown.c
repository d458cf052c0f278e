/* pqpool_close and pqpool_free. */
#include "actors.h"
#include "footprint.h"
#include "proxy.h"

static void close_turn(pqpool *pool) {
    ASSERT_OK(pqpool_close(pool, PQPOOL_FOREVER));
}

START_TEST(close_wakes_waiters_refuses_newcomers_and_drains) {
    pqpool *pool = open_pool(test_conninfo(), PATIENT "max_size=1");
    pqpool_lease held = borrow(pool);
    waiter queue[3];
    for (int i = 0; i < COUNT_OF(queue); i++) {
        waiter_start(&queue[i], pool, PQPOOL_FOREVER);
    }
    crew_start(pool, 2, 1, close_turn);
    for (int i = 0; i < COUNT_OF(queue); i++) {
        ASSERT_STATUS(waiter_join(&queue[i]), PQPOOL_ECLOSED);
    }
    pqpool_lease lease;
    ASSERT_STATUS(pqpool_acquire(pool, &lease, NULL), PQPOOL_ECLOSED);
    ASSERT_STATUS(pqpool_wait_ready(pool, PQPOOL_FOREVER, NULL), PQPOOL_ECLOSED);
    ASSERT_STATUS(pqpool_declare(pool, "late", "SELECT 1", 0, NULL, NULL), PQPOOL_ECLOSED);

    run_sql(held.conn, "SELECT pg_sleep(0.05)");
    ck_assert_int_eq(crew_turns_taken(), 0);
    ASSERT_OK(pqpool_release(&held));
    crew_join();
    ck_assert_uint_eq(stats_of(pool).total, 0);
    WAIT_UNTIL(backend_count() == 0);
    ASSERT_OK(pqpool_close(pool, 0));
    pqpool_free(pool);
}
END_TEST

START_TEST(close_refuses_a_connection_that_this_thread_parked) {
    pqpool *pool = open_pool(test_conninfo(), NULL);
    fill_pool(pool, 1);
    fill_pool(pool, 1);
    ASSERT_OK(pqpool_close(pool, 0));
    pqpool_lease lease;
    ASSERT_STATUS(pqpool_acquire(pool, &lease, NULL), PQPOOL_ECLOSED);
    WAIT_UNTIL(backend_count() == 0);
    pqpool_free(pool);
}
END_TEST

START_TEST(close_revokes_what_is_still_out) {
    run_sql(test_admin(), "CREATE TABLE writes ()");
    pqpool *pool = open_logged_pool(test_conninfo(), NULL);
    pqpool_lease busy = borrow(pool);
    pqpool_lease forgotten = borrow(pool);
    run_sql(forgotten.conn, "BEGIN; INSERT INTO writes DEFAULT VALUES");
    ASSERT_OK(pqpool_set_deadline(&forgotten, PQPOOL_FOREVER));
    sleeper blocked;
    sleeper_start(&blocked, busy.conn, ENDLESS_SQL);

    const double start_ms = now_ms();
    ASSERT_STATUS(pqpool_close(pool, 100), PQPOOL_ETIMEOUT);
    ck_assert_double_ge(now_ms() - start_ms, 100);
    ck_assert_str_ne(sleeper_join(&blocked), "00000");
    WAIT_UNTIL(backend_count() == 0);
    ck_assert_int_eq(rows_in("writes"), 0);
    ASSERT_STATUS(pqpool_release(&busy), PQPOOL_ECLOSED);
    ASSERT_STATUS(pqpool_release(&forgotten), PQPOOL_ECLOSED);
    pqpool_free(pool);
}
END_TEST

START_TEST(leases_may_be_released_after_free) {
    const footprint before = footprint_without_a_pool(test_conninfo());
    pqpool *pool = open_logged_pool(test_conninfo(), NULL);
    pqpool_lease leases[4];
    borrow_many(pool, leases, 4);
    run_sql(leases[1].conn, "BEGIN");
    sleeper blocked;
    sleeper_start(&blocked, leases[2].conn, ENDLESS_SQL);
    pqpool_free(pool);

    ck_assert_str_ne(sleeper_join(&blocked), "00000");
    WAIT_UNTIL(backend_count() == 0);
    for (int i = 0; i < 4; i++) {
        ck_assert_str_ne(sqlstate_of(PQexec(leases[i].conn, "SELECT 1")), "00000");
        ASSERT_STATUS(pqpool_release(&leases[i]), PQPOOL_ECLOSED);
    }
    WAIT_UNTIL(footprint_is_within(before));
}
END_TEST

START_TEST(nothing_is_left_after_an_ordinary_close) {
    const footprint before = footprint_without_a_pool(test_conninfo());
    for (int round = 0; round < 8; round++) {
        pqpool *pool = pqpool_open(test_conninfo(), "min_idle=3", NULL);
        /* From "still connecting" to "resets and a cancel in flight". */
        for (int i = 0; i < round / 2; i++) {
            run_on_lease(pool, "SELECT 1");
        }
        if (round % 2 == 1) {
            pqpool_lease lease = borrow(pool);
            ck_assert(PQsendQuery(lease.conn, "SELECT 1"));
            ASSERT_OK(pqpool_discard(&lease));
        }
        ASSERT_OK(pqpool_close(pool, LONG_WAIT_MS));
        pqpool_free(pool);
        ck_assert_int_eq(descriptor_count(), before.descriptors);
        /* The kernel lists a thread for a moment after its last instruction. */
        WAIT_UNTIL(footprint_is_within(before));
    }
    WAIT_UNTIL(backend_count() == 0);
}
END_TEST

static atomic_int marked_threads;
static pthread_key_t thread_exit_key;

static void end_slowly(void *unused) {
    (void)unused;
    pause_ms(20);
    marked_threads--;
}

static void mark_worker(void *context, const pqpool_event *event) {
    (void)context;
    const bool on_worker =
        event->kind == PQPOOL_EVENT_CONNECTED || event->kind == PQPOOL_EVENT_CLOSED;
    if (on_worker && pthread_getspecific(thread_exit_key) == NULL) {
        marked_threads++;
        pthread_setspecific(thread_exit_key, &thread_exit_key);
    }
}

/* OpenSSL cleans up in such destructors, which must not run beside its exit handler. */
START_TEST(threads_have_run_their_destructors_when_free_returns) {
    pthread_key_create(&thread_exit_key, end_slowly);
    pqpool *pool =
        create_pool(test_conninfo(), "min_idle=3", &(pqpool_hooks){.observe = mark_worker});
    close_pool(pool);
    ck_assert_int_eq(marked_threads, 0);
}
END_TEST

START_TEST(a_silent_network_holds_up_nothing_but_cancels) {
    proxy *link = proxy_create(test_conninfo());
    const footprint before = footprint_without_a_pool(proxy_conninfo(link));
    pqpool *pool = open_logged_pool(proxy_conninfo(link), PATIENT "min_idle=0");
    pqpool_lease leases[2];
    borrow_many(pool, leases, 2);
    run_sql(leases[0].conn, "SELECT 1");
    proxy_stall(link, true);
    ASSERT_OK(pqpool_release(&leases[0]));
    ck_assert(PQsendQuery(leases[1].conn, "SELECT 1"));
    waiter queue[2];
    waiter_start(&queue[0], pool, PQPOOL_FOREVER);
    waiter_start(&queue[1], pool, PQPOOL_FOREVER);
    WAIT_UNTIL(stats_of(pool).connecting > 0);

    /* A reset, a statement and a connect are now all stuck. */
    ASSERT_STATUS(pqpool_close(pool, 20), PQPOOL_ETIMEOUT);
    ASSERT_STATUS(waiter_join(&queue[0]), PQPOOL_ECLOSED);
    ASSERT_STATUS(waiter_join(&queue[1]), PQPOOL_ECLOSED);
    pqpool_free(pool);
    ASSERT_STATUS(pqpool_release(&leases[1]), PQPOOL_ECLOSED);
    /* libpq has no way to interrupt PQcancel, so only the two cancels may wait for the network. */
    WAIT_UNTIL(thread_count() <= before.threads + 2);
    proxy_stall(link, false);
    WAIT_UNTIL(footprint_is_within(before));
    proxy_destroy(link);
}
END_TEST

static void wait_ready_turn(pqpool *pool) {
    ASSERT_STATUS(pqpool_wait_ready(pool, PQPOOL_FOREVER, NULL), PQPOOL_ECLOSED);
}

START_TEST(close_ends_a_silent_connect_and_the_wait_for_it) {
    proxy *link = proxy_create(test_conninfo());
    const footprint before = footprint_without_a_pool(test_conninfo());
    proxy_stall(link, true);
    pqpool *pool = pqpool_open(proxy_conninfo(link), PATIENT "min_idle=0", NULL);
    crew_start(pool, 1, 1, wait_ready_turn);
    WAIT_UNTIL(stats_of(pool).connecting > 0);
    ASSERT_OK(pqpool_close(pool, PQPOOL_FOREVER));
    crew_join();
    pqpool_free(pool);
    WAIT_UNTIL(thread_count() <= before.threads);
    proxy_destroy(link);
}
END_TEST

START_TEST(free_wakes_waiters_that_are_already_inside) {
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=1");
    pqpool_lease held = borrow(pool);
    waiter queue[8];
    for (int i = 0; i < COUNT_OF(queue); i++) {
        waiter_start(&queue[i], pool, PQPOOL_FOREVER);
    }
    pqpool_free(pool);
    ASSERT_STATUS(pqpool_release(&held), PQPOOL_ECLOSED);
    for (int i = 0; i < COUNT_OF(queue); i++) {
        ASSERT_STATUS(waiter_join(&queue[i]), PQPOOL_ECLOSED);
    }
}
END_TEST

static void turn_until_closed(pqpool *pool) {
    pqpool_lease lease;
    pqpool_status status = pqpool_acquire_timed(pool, PQPOOL_FOREVER, &lease, NULL);
    if (status == PQPOOL_OK) {
        if (random_below(50) == 0) {
            PQclear(PQexec(lease.conn, "SELECT 1"));
        }
        status = pqpool_release(&lease);
    }
    REQUIRE(status == PQPOOL_OK || status == PQPOOL_ECLOSED, "%s", pqpool_strerror(status));
}

START_TEST(close_under_load_accounts_for_every_connection) {
    for (int round = 0; round < 12; round++) {
        pqpool *pool = open_logged_pool(test_conninfo(), "max_size=3");
        crew_start(pool, 6, LONG_MAX, turn_until_closed);
        WAIT_UNTIL(crew_turns_taken() > 100L * round);
        if (round % 2 == 0) {
            ASSERT_OK(pqpool_close(pool, LONG_WAIT_MS));
        } else {
            pqpool_close(pool, 0);
        }
        crew_stop();
        WAIT_UNTIL(stats_of(pool).total + stats_of(pool).connecting == 0);
        pqpool_free(pool);
    }
    WAIT_UNTIL(backend_count() == 0);
}
END_TEST

enum { RACERS = 3 };
static pthread_barrier_t before_free;

static void release_during_free(pqpool *pool) {
    pqpool_lease lease = borrow(pool);
    if (random_below(2) == 0) {
        run_sql(lease.conn, "SELECT 1");
    }
    pthread_barrier_wait(&before_free);
    const pqpool_status status = pqpool_release(&lease);
    REQUIRE(status == PQPOOL_OK || status == PQPOOL_ECLOSED, "%s", pqpool_strerror(status));
}

START_TEST(release_may_race_free) {
    const footprint before = footprint_without_a_pool(test_conninfo());
    pthread_barrier_init(&before_free, NULL, RACERS + 1);
    for (int round = 0; round < 15; round++) {
        pqpool *pool = open_logged_pool(test_conninfo(), format("max_size=%d", RACERS));
        crew_start(pool, RACERS, 1, release_during_free);
        pthread_barrier_wait(&before_free);
        pqpool_free(pool);
        crew_join();
    }
    WAIT_UNTIL(footprint_is_within(before));
}
END_TEST

START_TEST(free_may_overtake_a_close_that_is_still_waiting) {
    for (int round = 0; round < 10; round++) {
        pqpool *pool = open_pool(test_conninfo(), "max_size=1");
        pqpool_lease held = borrow(pool);
        waiter witness;
        waiter_start(&witness, pool, PQPOOL_FOREVER);
        crew_start(pool, 1, 1, close_turn);
        ASSERT_STATUS(waiter_join(&witness), PQPOOL_ECLOSED);
        ASSERT_OK(pqpool_release(&held));
        pqpool_free(pool);
        crew_join();
    }
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("shutdown");
    TCase *tests = test_case(suite, "shutdown");
    tcase_add_test(tests, close_wakes_waiters_refuses_newcomers_and_drains);
    tcase_add_test(tests, close_refuses_a_connection_that_this_thread_parked);
    tcase_add_test(tests, close_revokes_what_is_still_out);
    tcase_add_test(tests, leases_may_be_released_after_free);
    tcase_add_test(tests, nothing_is_left_after_an_ordinary_close);
    tcase_add_test(tests, threads_have_run_their_destructors_when_free_returns);
    tcase_add_test(tests, a_silent_network_holds_up_nothing_but_cancels);
    tcase_add_test(tests, close_ends_a_silent_connect_and_the_wait_for_it);
    tcase_add_test(tests, free_wakes_waiters_that_are_already_inside);
    tcase_add_test(tests, close_under_load_accounts_for_every_connection);
    tcase_add_test(tests, release_may_race_free);
    tcase_add_test(tests, free_may_overtake_a_close_that_is_still_waiting);
    return suite;
}
