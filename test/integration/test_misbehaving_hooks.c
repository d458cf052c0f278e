/* A hook that hangs or always refuses breaks none of the pool's promises. */
#include "backends.h"
#include "footprint.h"
#include "idle_hooks.h"
#include "pools.h"
#include "proxy.h"

#include <stdatomic.h>

#define HOOK_PARAMETERS void *context, PGconn *conn, const pqpool_connection_info *info

static bool ping(HOOK_PARAMETERS) {
    (void)context;
    (void)info;
    return strcmp(sqlstate_of(PQexec(conn, "SELECT 1")), "00000") == 0;
}

START_TEST(sql_in_on_borrow_ends_at_the_acquires_deadline) {
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool = create_pool(proxy_conninfo(link), PATIENT "max_size=1",
                               &(pqpool_hooks){.on_borrow = ping, .log = capture_log});
    proxy_stall(link, true);
    pqpool_lease lease;
    ck_assert_int_ne(pqpool_acquire_timed(pool, 100, &lease, NULL), PQPOOL_OK);
    proxy_stall(link, false);

    /* That deadline is the hook's alone, not the lease's. */
    WAIT_UNTIL(pqpool_acquire_timed(pool, 100, &lease, NULL) == PQPOOL_OK);
    run_sql(lease.conn, "SELECT pg_sleep(0.2)");
    ASSERT_OK(pqpool_release(&lease));
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

static void keep_release_status(void *status, const pqpool_event *event) {
    if (event->kind == PQPOOL_EVENT_RELEASED) {
        *(pqpool_status *)status = event->status;
    }
}

START_TEST(sql_in_on_return_ends_at_validation_timeout) {
    pqpool_status observed = PQPOOL_OK;
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool = create_pool(proxy_conninfo(link), "max_size=1 validation_timeout=300ms",
                               &(pqpool_hooks){.context = &observed,
                                               .on_return = ping,
                                               .observe = keep_release_status,
                                               .log = capture_log});
    pqpool_lease lease = borrow(pool);
    const int pid = PQbackendPID(lease.conn);
    proxy_stall_oldest(link);
    ASSERT_STATUS(pqpool_release(&lease), PQPOOL_ETIMEOUT);
    ASSERT_STATUS(observed, PQPOOL_ETIMEOUT);
    ck_assert_int_ne(next_backend(pool), pid);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

START_TEST(an_on_borrow_that_always_refuses_is_paced_and_named) {
    pqpool *pool = create_pool(test_conninfo(), "max_size=1",
                               &(pqpool_hooks){.on_borrow = refuse_connection, .log = capture_log});
    pqpool_lease lease;
    pqpool_error err;
    ck_assert_int_ne(pqpool_acquire_timed(pool, 700, &lease, &err), PQPOOL_OK);
    ASSERT_CONTAINS(err.message, "on_borrow");
    ck_assert_uint_le(stats_of(pool).created, 12);
    close_pool(pool);
}
END_TEST

START_TEST(a_validate_hook_that_always_refuses_starts_no_storm) {
    pqpool *pool = create_pool(test_conninfo(), "min_idle=4 max_size=4 validation_interval=1h",
                               &(pqpool_hooks){.validate = refuse_connection, .log = capture_log});
    kill_backend(next_backend(pool));
    WAIT_UNTIL(closed_by(pool, PQPOOL_CLOSE_BROKEN) == 1 && stats_of(pool).closed >= 4);
    pause_ms(1200);
    ck_assert_uint_le(stats_of(pool).created, 10);
    close_pool(pool);
}
END_TEST

static atomic_bool evict_entered;
static atomic_bool pool_freed;
static atomic_int late_calls;

static bool outlast_the_pool(void *context, const pqpool_connection_info *info) {
    (void)context;
    (void)info;
    evict_entered = true;
    WAIT_UNTIL(pool_freed);
    return false;
}

static bool count_late_validation(HOOK_PARAMETERS) {
    late_calls++;
    return refuse_connection(context, conn, info);
}

START_TEST(no_hook_follows_one_that_outlasted_free) {
    const footprint before = footprint_without_a_pool(test_conninfo());
    const pqpool_hooks hooks = {.evict = outlast_the_pool, .validate = count_late_validation};
    pqpool *pool = create_pool(test_conninfo(), PATIENT "validation_interval=100ms", &hooks);
    WAIT_UNTIL(evict_entered);
    pqpool_free(pool);
    pool_freed = true;
    WAIT_UNTIL(footprint_is_within(before));
    ck_assert_int_eq(late_calls, 0);
}
END_TEST

static void count_late_notice(void *context, const PGresult *notice) {
    (void)context;
    (void)notice;
    late_calls++;
}

START_TEST(a_detached_connection_leaves_on_notice_behind) {
    pqpool *pool =
        create_pool(test_conninfo(), NULL, &(pqpool_hooks){.on_notice = count_late_notice});
    pqpool_lease lease = borrow(pool);
    PGconn *conn = pqpool_detach(&lease);
    close_pool(pool);
    run_sql(conn, "DROP TABLE IF EXISTS gives_a_notice");
    ck_assert_int_eq(late_calls, 0);
    PQfinish(conn);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("misbehaving hooks");
    TCase *tests = test_case(suite, "misbehaving hooks");
    tcase_add_test(tests, sql_in_on_borrow_ends_at_the_acquires_deadline);
    tcase_add_test(tests, sql_in_on_return_ends_at_validation_timeout);
    tcase_add_test(tests, an_on_borrow_that_always_refuses_is_paced_and_named);
    tcase_add_test(tests, a_validate_hook_that_always_refuses_starts_no_storm);
    tcase_add_test(tests, no_hook_follows_one_that_outlasted_free);
    tcase_add_test(tests, a_detached_connection_leaves_on_notice_behind);
    return suite;
}
