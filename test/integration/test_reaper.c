/* Retiring connections: idle_timeout, max_lifetime, max_uses and grown buffers. */
#include "actors.h"

enum { BURST = 10 };

static void assert_pool_rests(pqpool *pool, uint64_t size, int duration_ms) {
    WAIT_UNTIL(stats_of(pool).total == size && stats_of(pool).connecting == 0);
    const uint64_t created = stats_of(pool).created;
    pause_ms(duration_ms);
    ck_assert_uint_eq(stats_of(pool).created, created);
    ck_assert_uint_eq(stats_of(pool).total, size);
    ck_assert_int_eq(backend_count(), size);
}

static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
static crew_turn trickle_work;

static void trickle_turn(pqpool *pool) {
    pthread_mutex_lock(&one_at_a_time);
    trickle_work(pool);
    pause_ms(3);
    pthread_mutex_unlock(&one_at_a_time);
    pause_ms(1); /* lets the next thread have the mutex */
}

static pthread_barrier_t all_holding;

/* Each thread's first lease is part of the burst, so each starts with a connection of its own. */
static void burst_then_trickle_turn(pqpool *pool) {
    static _Thread_local bool burst_over;
    if (!burst_over) {
        pqpool_lease lease = borrow(pool);
        pthread_barrier_wait(&all_holding);
        ASSERT_OK(pqpool_release(&lease));
        pthread_barrier_wait(&all_holding);
        burst_over = true;
    }
    trickle_turn(pool);
}

static const struct {
    int threads;
    crew_turn work;
} trickles[] = {{1, empty_turn}, {1, query_turn}, {BURST, empty_turn}, {BURST, query_turn}};

START_TEST(a_trickle_shrinks_the_pool_which_then_rests) {
    pqpool *pool = open_pool(test_conninfo(), "idle_timeout=300ms");
    fill_pool(pool, BURST);
    trickle_work = trickles[_i].work;
    pthread_barrier_init(&all_holding, NULL, (unsigned)trickles[_i].threads);
    crew_start(pool, trickles[_i].threads, LONG_MAX, burst_then_trickle_turn);
    /* One lent, one being reset, one spare. */
    WAIT_UNTIL(crew_turns_taken() > 0 && stats_of(pool).total <= 3);
    crew_stop();
    ck_assert_uint_ge(closed_by(pool, PQPOOL_CLOSE_IDLE), BURST - 3);
    assert_pool_rests(pool, 1, 400);
    close_pool(pool);
}
END_TEST

START_TEST(a_steady_trickle_does_not_churn_its_spare) {
    pqpool *pool = open_pool(test_conninfo(), "idle_timeout=100ms");
    trickle_work = query_turn;
    crew_run(pool, 1, 200, trickle_turn);
    ck_assert_uint_le(stats_of(pool).created, 4);
    close_pool(pool);
}
END_TEST

START_TEST(validation_is_not_use) {
    pqpool *pool =
        open_pool(test_conninfo(),
                  format("min_idle=%d idle_timeout=400ms validation_interval=100ms", _i * 2));
    const double start_ms = now_ms();
    fill_pool(pool, 5);
    WAIT_UNTIL(stats_of(pool).closed > 0);
    ck_assert_double_ge(now_ms() - start_ms, 390);
    assert_pool_rests(pool, (uint64_t)_i * 2, 500);
    ck_assert_uint_gt(stats_of(pool).validations, 0);
    close_pool(pool);
}
END_TEST

enum { COHORT = 16 };
static _Atomic int64_t ages_ms[COHORT];
static atomic_int ages_seen;

static void note_age(void *context, PGconn *conn, const pqpool_connection_info *info,
                     pqpool_close_reason reason) {
    (void)context;
    (void)conn;
    static atomic_int next;
    const int index = reason == PQPOOL_CLOSE_LIFETIME ? next++ : COHORT;
    if (index < COHORT) {
        ages_ms[index] = info->age_ms;
        ages_seen++;
    }
}

START_TEST(lifetimes_are_jittered_and_spares_are_replaced) {
    pqpool *pool = create_pool(test_conninfo(), "min_idle=16 max_size=16 max_lifetime=1500ms",
                               &(pqpool_hooks){.on_close = note_age});
    WAIT_UNTIL(ages_seen == COHORT);
    int64_t youngest_ms = INT64_MAX;
    int64_t oldest_ms = 0;
    for (int i = 0; i < COHORT; i++) {
        youngest_ms = ages_ms[i] < youngest_ms ? ages_ms[i] : youngest_ms;
        oldest_ms = ages_ms[i] > oldest_ms ? ages_ms[i] : oldest_ms;
    }
    ck_assert_int_ge(youngest_ms, 1200 - 10);
    ck_assert_int_ge(oldest_ms - youngest_ms, 60);
    WAIT_UNTIL(stats_of(pool).created >= 2 * (uint64_t)COHORT);
    close_pool(pool);
}
END_TEST

START_TEST(max_lifetime_waits_for_the_borrower) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=1 max_lifetime=200ms");
    pqpool_lease lease = borrow(pool);
    const int pid = PQbackendPID(lease.conn);
    pause_ms(300);
    if (_i == 1) {
        run_sql(lease.conn, "SELECT 1");
    }
    ck_assert(backend_exists(pid));
    ASSERT_OK(pqpool_release(&lease));
    ck_assert_int_ne(next_backend(pool), pid);
    close_pool(pool);
}
END_TEST

START_TEST(max_lifetime_reaches_a_connection_that_is_never_at_rest) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=1 max_lifetime=100ms");
    crew_start(pool, 2, LONG_MAX, _i == 0 ? empty_turn : query_turn);
    WAIT_UNTIL(closed_by(pool, PQPOOL_CLOSE_LIFETIME) >= 2);
    crew_stop();
    close_pool(pool);
}
END_TEST

START_TEST(max_uses_counts_every_lease) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=1 max_uses=3");
    int previous = 0;
    for (int use = 0; use < 12; use++) {
        pqpool_lease lease = borrow(pool);
        const int pid = PQbackendPID(lease.conn);
        ck_assert_msg((pid != previous) == (use % 3 == 0), "lease %d", use);
        previous = pid;
        if (use >= 6) {
            run_sql(lease.conn, "SELECT 1");
        }
        ASSERT_OK(pqpool_release(&lease));
    }
    WAIT_UNTIL(closed_by(pool, PQPOOL_CLOSE_USES) == 4);
    close_pool(pool);
}
END_TEST

START_TEST(a_connection_with_grown_buffers_is_not_kept) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=2 validation_interval=500ms");
    pqpool_lease leases[2];
    borrow_many(pool, leases, 2);
    const int many_rows = PQbackendPID(leases[0].conn);
    const int one_huge_row = PQbackendPID(leases[1].conn);
    run_sql(leases[0].conn, "SELECT repeat('x', 1000) FROM generate_series(1, 8000)");
    run_sql(leases[1].conn, "SELECT repeat('x', 4000000)");
    release_many(leases, 2);
    WAIT_UNTIL(closed_by(pool, PQPOOL_CLOSE_BLOATED) > 0);
    WAIT_UNTIL(!backend_exists(one_huge_row));
    ck_assert_int_eq(next_backend(pool), many_rows);
    close_pool(pool);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("reaper");
    TCase *tests = test_case(suite, "reaper");
    tcase_add_loop_test(tests, a_trickle_shrinks_the_pool_which_then_rests, 0, COUNT_OF(trickles));
    tcase_add_test(tests, a_steady_trickle_does_not_churn_its_spare);
    tcase_add_loop_test(tests, validation_is_not_use, 0, 2);
    tcase_add_test(tests, lifetimes_are_jittered_and_spares_are_replaced);
    tcase_add_loop_test(tests, max_lifetime_waits_for_the_borrower, 0, 2);
    tcase_add_loop_test(tests, max_lifetime_reaches_a_connection_that_is_never_at_rest, 0, 2);
    tcase_add_test(tests, max_uses_counts_every_lease);
    tcase_add_test(tests, a_connection_with_grown_buffers_is_not_kept);
    return suite;
}
