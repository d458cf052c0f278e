/* pqpool_get_stats counts exactly. */
#include "fixtures.h"
#include "load.h"
#include "proxy.h"

#include <stdlib.h>

static uint64_t sum_of(const uint64_t *counts, int length) {
    uint64_t sum = 0;
    for (int i = 0; i < length; i++) {
        sum += counts[i];
    }
    return sum;
}

static void assert_adds_up(const pqpool_stats *stats) {
    ck_assert_uint_eq(stats->total, stats->created - stats->closed);
    ck_assert_uint_le(stats->active, stats->total);
    ck_assert_uint_le(stats->active + stats->idle, stats->total);
    ck_assert_uint_eq(sum_of(stats->closed_by, COUNT_OF(stats->closed_by)), stats->closed);
    ck_assert_uint_eq(stats->wait.count, stats->borrows);
    ck_assert_uint_eq(stats->connect.count, stats->created);
    ck_assert_uint_le(stats->hold.count, stats->borrows);
    const pqpool_histogram *histograms[] = {&stats->wait, &stats->hold, &stats->connect};
    for (int i = 0; i < COUNT_OF(histograms); i++) {
        ck_assert_uint_eq(sum_of(histograms[i]->buckets, PQPOOL_BUCKETS), histograms[i]->count);
    }
}

START_TEST(a_scripted_day_is_counted_exactly) {
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=2 min_idle=2 max_waiters=1");
    pqpool_lease held = borrow(pool);
    for (int i = 0; i < 1000; i++) {
        pqpool_lease empty = borrow(pool);
        pqpool_release(&empty);
    }
    pqpool_stats stats = stats_of(pool);
    ck_assert(stats.max_size == 2 && stats.total == 2 && stats.active == 1 && stats.idle == 1);
    ck_assert(stats.borrows == 1001 && stats.resets == 0);

    exec_ok(pool, "SELECT 1");
    exec_fails(pool, "SELECT 1 / 0", "22012");
    pqpool_lease other = borrow(pool);
    pqpool_lease none;
    ASSERT_STATUS(pqpool_acquire_timed(pool, 0, &none, NULL), PQPOOL_ETIMEOUT);
    ASSERT_STATUS(pqpool_acquire_timed(pool, 5, &none, NULL), PQPOOL_ETIMEOUT);
    pqpool_loop *loop = pqpool_loop_open(pool, NULL);
    ASSERT_OK(pqpool_loop_acquire(loop, PQPOOL_FOREVER, NULL, NULL, NULL));
    ASSERT_STATUS(pqpool_acquire(pool, &none, NULL), PQPOOL_EQUEUE_FULL);
    stats = stats_of(pool);
    ck_assert(stats.active == 2 && stats.idle == 0 && stats.waiting == 1);
    pqpool_loop_free(loop);

    run_sql(other.conn, "BEGIN");
    pqpool_lease stale = other;
    ASSERT_STATUS(pqpool_release(&other), PQPOOL_EROLLEDBACK);
    ASSERT_STATUS(pqpool_release(&stale), PQPOOL_EMISUSE);
    pqpool_release(&held);
    ASSERT_OK(pqpool_close(pool, LONG_WAIT_MS));
    ASSERT_STATUS(pqpool_acquire(pool, &none, NULL), PQPOOL_ECLOSED);

    stats = stats_of(pool);
    assert_adds_up(&stats);
    ck_assert_uint_eq(stats.borrows, 1004);
    ck_assert_uint_eq(stats.timeouts, 2);
    ck_assert_uint_eq(stats.refusals, 2);
    ck_assert_uint_eq(stats.resets, 3);
    ck_assert_uint_eq(stats.rollbacks, 1);
    ck_assert_uint_eq(stats.closed_by[PQPOOL_CLOSE_SHUTDOWN], 2);
    ck_assert_uint_eq(stats.total + stats.waiting + stats.connecting, 0);
    ck_assert_uint_eq(stats.connect_failures + stats.leaks + stats.validations, 0);
    pqpool_free(pool);
}
END_TEST

/* Ends the lease, or the connection later, in the way that should be counted under `reason`. */
static void provoke(pqpool *pool, pqpool_lease *lease, pqpool_close_reason reason) {
    switch (reason) {
    case PQPOOL_CLOSE_BROKEN:
        kill_backend(PQbackendPID(lease->conn));
        break;
    case PQPOOL_CLOSE_UNFINISHED:
        ck_assert(PQsendQuery(lease->conn, "SELECT 1"));
        break;
    case PQPOOL_CLOSE_DISCARDED:
        pqpool_discard(lease);
        break;
    case PQPOOL_CLOSE_DETACHED:
        PQfinish(pqpool_detach(lease));
        break;
    case PQPOOL_CLOSE_REVOKED:
        pqpool_set_deadline(lease, 1);
        PQclear(PQexec(lease->conn, ENDLESS_SQL));
        break;
    case PQPOOL_CLOSE_RECYCLED:
        pqpool_recycle(pool);
        break;
    default:
        break;
    }
    pqpool_release(lease);
}

static const struct {
    pqpool_close_reason reason;
    const char *options;
} closes[] = {
    {PQPOOL_CLOSE_BROKEN, ""},
    {PQPOOL_CLOSE_IDLE, "idle_timeout=300ms"},
    {PQPOOL_CLOSE_LIFETIME, "max_lifetime=1s"},
    {PQPOOL_CLOSE_USES, "max_uses=1"},
    {PQPOOL_CLOSE_VALIDATION, "validation_interval=300ms validation_sql='SELECT 1 / 0'"},
    {PQPOOL_CLOSE_UNFINISHED, ""},
    {PQPOOL_CLOSE_DISCARDED, ""},
    {PQPOOL_CLOSE_DETACHED, ""},
    {PQPOOL_CLOSE_REVOKED, ""},
    {PQPOOL_CLOSE_RECYCLED, ""},
};

START_TEST(a_close_is_counted_once_under_its_reason) {
    pqpool *pool =
        open_logged_pool(test_conninfo(), format("max_size=1 min_idle=0 %s", closes[_i].options));
    pqpool_lease lease = borrow(pool);
    provoke(pool, &lease, closes[_i].reason);
    WAIT_UNTIL(stats_of(pool).closed > 0);
    const pqpool_stats stats = stats_of(pool);
    assert_adds_up(&stats);
    ck_assert_uint_eq(stats.closed_by[closes[_i].reason], stats.closed);
    ck_assert_uint_eq(stats.active, 0);
    ck_assert_msg(stats.borrows == 1, "a connection took its count with it");
    close_pool(pool);
}
END_TEST

START_TEST(connects_and_their_failures_match_the_wire) {
    proxy *link = proxy_create(test_conninfo());
    proxy_refuse(link, true);
    pqpool *pool = pqpool_open(proxy_conninfo(link), "max_size=1", NULL);
    WAIT_UNTIL(stats_of(pool).connect_failures >= 2);
    ck_assert(stats_of(pool).unreachable);
    proxy_stall(link, true);
    proxy_refuse(link, false);
    WAIT_UNTIL(proxy_count(link).open == 1 && stats_of(pool).connecting == 1);
    proxy_stall(link, false);
    ASSERT_OK(pqpool_wait_ready(pool, LONG_WAIT_MS, NULL));
    const pqpool_stats stats = stats_of(pool);
    ck_assert(!stats.unreachable && stats.connecting == 0 && stats.created == 1);
    ck_assert_uint_eq(stats.connect_failures, proxy_count(link).accepted - 1);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

START_TEST(a_leak_is_counted_once_and_each_validation_is_counted) {
    create_notes();
    pqpool *pool = open_logged_pool(
        test_conninfo(), "max_size=2 min_idle=2 leak_warning=20ms validation_interval=100ms"
                         " validation_sql=\"SELECT nextval('runs')\"");
    pqpool_lease leaked = borrow(pool);
    WAIT_UNTIL(stats_of(pool).leaks == 1 && run_count() >= 3);
    ASSERT_OK(pqpool_set(pool, "leak_warning", "off", NULL));
    pqpool_lease other = borrow(pool);
    const pqpool_stats stats = stats_of(pool);
    ck_assert_uint_eq(stats.leaks, 1);
    ck_assert_uint_eq(stats.validations, run_count());
    ck_assert_uint_eq(stats.borrows, 2);
    pqpool_release(&other);
    pqpool_release(&leaked);
    close_pool(pool);
}
END_TEST

/* One duration, between the two limits, and in the bucket that its bounds promise. */
static void assert_holds_one(const pqpool_histogram *histogram, double least_ms, double most_ms) {
    const double clock_tick_ms = 10;
    ck_assert_uint_eq(histogram->count, 1);
    ck_assert_double_ge((double)histogram->sum_ns / NS_PER_MS, least_ms - clock_tick_ms);
    ck_assert_double_le((double)histogram->sum_ns / NS_PER_MS, most_ms + clock_tick_ms);
    int bucket = 0;
    while (histogram->sum_ns > pqpool_bucket_bound_ns(bucket)) {
        bucket++;
    }
    ck_assert_uint_eq(histogram->buckets[bucket], 1);
}

START_TEST(histograms_hold_the_real_durations) {
    for (int i = 1; i < PQPOOL_BUCKETS; i++) {
        ck_assert_uint_lt(pqpool_bucket_bound_ns(i - 1), pqpool_bucket_bound_ns(i));
    }
    ck_assert_uint_eq(pqpool_bucket_bound_ns(PQPOOL_BUCKETS - 1), UINT64_MAX);
    ck_assert_uint_eq(pqpool_bucket_bound_ns(PQPOOL_BUCKETS), UINT64_MAX);
    ck_assert_uint_eq(pqpool_bucket_bound_ns(-1), UINT64_MAX);

    proxy *link = proxy_create(test_conninfo());
    proxy_delay_connects(link, 100);
    pqpool *pool = pqpool_open(proxy_conninfo(link), "max_size=1 min_idle=0", NULL);
    const double start_ms = now_ms();
    pqpool_lease lease = borrow(pool);
    const double lent_ms = now_ms();
    run_sql(lease.conn, "SELECT pg_sleep(0.05)");
    pqpool_release(&lease);
    const pqpool_stats stats = stats_of(pool);
    assert_holds_one(&stats.connect, 100, lent_ms - start_ms);
    assert_holds_one(&stats.wait, 100, lent_ms - start_ms);
    assert_holds_one(&stats.hold, 50, now_ms() - start_ms - 100);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

START_TEST(exactly_the_callers_size_is_filled) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=7");
    struct {
        pqpool_stats known;
        uint64_t later;
    } room;
    memset(&room, 0xff, sizeof room);
    pqpool_get_stats(pool, &room.known, offsetof(pqpool_stats, total));
    ck_assert_uint_eq(room.known.max_size, 7);
    ck_assert_uint_eq(room.known.total, UINT64_MAX);
    pqpool_get_stats(pool, &room.known, sizeof room);
    ck_assert_uint_eq(room.known.total, 1);
    ck_assert_uint_eq(room.later, 0);
    close_pool(pool);
}
END_TEST

static void scrape(load *busy) {
    pqpool_stats last = stats_of(busy->pool);
    for (int round = 0; round < 300 || last.closed < 5; round++) {
        char *metrics = pqpool_metrics(&busy->pool, 1, NULL);
        char *dump = pqpool_dump(busy->pool, NULL);
        ck_assert(metrics != NULL && dump != NULL);
        free(metrics);
        free(dump);
        const pqpool_stats next = stats_of(busy->pool);
        assert_adds_up(&next);
        ck_assert(next.total + next.connecting <= 4 && next.waiting <= 8);
        ck_assert(next.borrows >= last.borrows && next.resets >= last.resets &&
                  next.hold.count >= last.hold.count && next.wait.sum_ns >= last.wait.sum_ns);
        last = next;
        pause_ms(1);
    }
}

START_TEST(scrapes_and_dumps_under_load_add_up_and_never_go_back) {
    load busy = {.pool = open_pool(test_conninfo(), "max_size=4 max_uses=200 acquire_timeout=1min"),
                 .meanwhile = scrape};
    load_run(&busy, 8);
    ck_assert_uint_ge(stats_of(busy.pool).hold.count, busy.writes);
    close_pool(busy.pool);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("stats");
    TCase *tests = test_case(suite, "stats");
    tcase_add_test(tests, a_scripted_day_is_counted_exactly);
    tcase_add_loop_test(tests, a_close_is_counted_once_under_its_reason, 0, COUNT_OF(closes));
    tcase_add_test(tests, connects_and_their_failures_match_the_wire);
    tcase_add_test(tests, a_leak_is_counted_once_and_each_validation_is_counted);
    tcase_add_test(tests, histograms_hold_the_real_durations);
    tcase_add_test(tests, exactly_the_callers_size_is_filled);
    tcase_add_test(tests, scrapes_and_dumps_under_load_add_up_and_never_go_back);
    return suite;
}
