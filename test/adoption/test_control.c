/* pqpool_set, pqpool_suspend and pqpool_resume on a running pool. */
#include "fixtures.h"
#include "load.h"
#include "proxy.h"

static void set(pqpool *pool, const char *key, const char *value) {
    pqpool_error err;
    ASSERT_GIVES(pqpool_set(pool, key, value, &err), PQPOOL_OK, err);
}

static void await_progress(load *busy) {
    const long goal = busy->borrows + 200;
    WAIT_UNTIL(busy->borrows >= goal);
}

static void grow_and_shrink(load *busy) {
    await_progress(busy);
    ck_assert_uint_eq(stats_of(busy->pool).created, 2);
    /* Holds the writers up, so that the pool has to grow all the way. */
    run_sql(test_admin(), "BEGIN; LOCK notes");
    set(busy->pool, "max_size", "50");
    WAIT_UNTIL(stats_of(busy->pool).active == 50);
    run_sql(test_admin(), "COMMIT");
    await_progress(busy);
    set(busy->pool, "max_size", "2");
    WAIT_UNTIL(stats_of(busy->pool).total == 2);
    await_progress(busy);
}

START_TEST(a_resize_from_2_to_50_and_back_under_load_loses_nothing) {
    load busy = {.pool = open_pool(test_conninfo(), "max_size=2 min_idle=2 acquire_timeout=1min"),
                 .meanwhile = grow_and_shrink};
    load_run(&busy, 64);
    const pqpool_stats stats = stats_of(busy.pool);
    ck_assert_uint_eq(stats.created, 50);
    ck_assert_uint_eq(stats.closed_by[PQPOOL_CLOSE_SHRUNK], 48);
    WAIT_UNTIL(backend_count() == 2);
    close_pool(busy.pool);
}
END_TEST

static bool is_granted(pqpool_loop *loop, pqpool_lease *lease) {
    pqpool_completion done = {0};
    const bool collected = pqpool_loop_collect(loop, &done);
    ck_assert_msg(done.error.status == PQPOOL_OK, "%s", done.error.message);
    *lease = done.lease;
    return collected;
}

static pqpool_loop *add_waiter(pqpool *pool) {
    pqpool_loop *loop = pqpool_loop_open(pool, NULL);
    ASSERT_OK(pqpool_loop_acquire(loop, PQPOOL_FOREVER, NULL, NULL, NULL));
    return loop;
}

START_TEST(a_shrink_revokes_nothing_and_growth_serves_the_queue) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=4");
    pqpool_lease leases[] = {borrow(pool), borrow(pool), borrow(pool), borrow(pool)};
    pqpool_release(&leases[3]);
    set(pool, "max_size", "1");
    pqpool_loop *waiter = add_waiter(pool);
    for (int i = 2; i >= 1; i--) {
        WAIT_UNTIL(backend_count() == i + 1);
        ck_assert_msg(!is_granted(waiter, &leases[3]), "lent above the new max_size");
        run_sql(leases[i].conn, "SELECT 1");
        ASSERT_OK(pqpool_release(&leases[i]));
    }
    WAIT_UNTIL(closed_by(pool, PQPOOL_CLOSE_SHRUNK) == 3);
    ck_assert(!is_granted(waiter, &leases[1]));
    set(pool, "max_size", "2");
    WAIT_UNTIL(is_granted(waiter, &leases[1]));
    ASSERT_OK(pqpool_release(&leases[1]));
    ASSERT_OK(pqpool_release(&leases[0]));
    pqpool_loop_free(waiter);
    close_pool(pool);
}
END_TEST

/* The pool is asleep on its old timers each time, and must notice by itself. */
START_TEST(new_timings_apply_to_the_connections_that_exist) {
    pqpool *pool = open_logged_pool(test_conninfo(), "validation_interval=1h");
    set(pool, "min_idle", "3");
    WAIT_UNTIL(stats_of(pool).idle == 3);
    set(pool, "MIN_IDLE", "1");
    set(pool, "idle_timeout", "100ms");
    WAIT_UNTIL(closed_by(pool, PQPOOL_CLOSE_IDLE) == 2);
    set(pool, "validation_interval", "100ms");
    WAIT_UNTIL(stats_of(pool).validations > 0);
    set(pool, "validation_interval", "off");

    pqpool_lease lease = borrow(pool);
    set(pool, "leak_warning", "20ms");
    WAIT_UNTIL(stats_of(pool).leaks == 1);
    pqpool_release(&lease);
    set(pool, "max_lifetime", "1s");
    WAIT_UNTIL(closed_by(pool, PQPOOL_CLOSE_LIFETIME) > 0);
    set(pool, "max_lifetime", "off");
    set(pool, "lease_timeout", "100ms");
    ASSERT_STATUS(pqpool_exec(pool, ENDLESS_SQL, 0, NULL, NULL, NULL), PQPOOL_EUNCERTAIN);
    close_pool(pool);
}
END_TEST

START_TEST(a_bad_change_is_refused_by_name_and_changes_nothing) {
    static const struct {
        const char *key;
        const char *value;
        const char *named;
    } changes[] = {
        {"max_size", "0", "max_size"},
        {"max_size", "many", "max_size"},
        {"max_size", "1", "min_idle"},
        {"min_idle", "6", "max_size"},
        {"max_sise", "6", "max_size"},
        {"acquire_timeout", "5", "unit"},
        {"max_size", "6 min_idle=1", "max_size"},
        {"host", "elsewhere", "host"},
    };
    pqpool *pool = open_pool(test_conninfo(), "max_size=5 min_idle=2");
    pqpool_error err;
    for (int i = 0; i < COUNT_OF(changes); i++) {
        ASSERT_GIVES(pqpool_set(pool, changes[i].key, changes[i].value, &err), PQPOOL_ECONFIG, err);
        ASSERT_CONTAINS(err.message, changes[i].named);
    }
    ASSERT_GIVES(pqpool_set(pool, "max_size", NULL, &err), PQPOOL_EMISUSE, err);
    ck_assert_uint_eq(stats_of(pool).max_size, 5);

    const pqpool_option *option = NULL;
    for (size_t i = 0; (option = pqpool_option_at(i)) != NULL; i++) {
        const pqpool_status status = pqpool_set(pool, option->name, option->default_value, &err);
        ck_assert_msg(status == (option->live ? PQPOOL_OK : PQPOOL_ECONFIG), "%s: %s", option->name,
                      err.message);
    }
    ASSERT_OK(pqpool_close(pool, LONG_WAIT_MS));
    ASSERT_GIVES(pqpool_set(pool, "max_size", "3", &err), PQPOOL_ECLOSED, err);
    ASSERT_STATUS(pqpool_suspend(pool), PQPOOL_ECLOSED);
    ASSERT_STATUS(pqpool_resume(pool), PQPOOL_ECLOSED);
    pqpool_free(pool);
}
END_TEST

START_TEST(a_suspended_pool_lends_nothing_and_keeps_deadlines) {
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=2 min_idle=2");
    pqpool_lease held = borrow(pool);
    /* An empty lease leaves the connection on this thread's fast path. */
    pqpool_lease lease = borrow(pool);
    pqpool_release(&lease);
    ASSERT_OK(pqpool_suspend(pool));
    ASSERT_OK(pqpool_suspend(pool));
    ck_assert(stats_of(pool).suspended);

    pqpool_error err;
    ASSERT_GIVES(pqpool_acquire_timed(pool, 30, &lease, &err), PQPOOL_ETIMEOUT, err);
    ASSERT_CONTAINS(err.message, "suspended");
    pqpool_loop *waiter = add_waiter(pool);
    run_sql(held.conn, "SELECT 1");
    ASSERT_OK(pqpool_release(&held));
    ASSERT_GIVES(pqpool_acquire_timed(pool, 100, &lease, &err), PQPOOL_ETIMEOUT, err);
    ck_assert(!is_granted(waiter, &lease));

    ASSERT_OK(pqpool_resume(pool));
    ck_assert(!stats_of(pool).suspended);
    WAIT_UNTIL(is_granted(waiter, &lease));
    pqpool_release(&lease);
    ASSERT_OK(pqpool_resume(pool));
    pqpool_loop_free(waiter);
    close_pool(pool);
}
END_TEST

static proxy *maintained_link;

static void restart_the_server(load *busy) {
    for (int i = 0; i < 3; i++) {
        await_progress(busy);
        pqpool_suspend(busy->pool);
        WAIT_UNTIL(stats_of(busy->pool).waiting == 8 && stats_of(busy->pool).connecting == 0);
        proxy_refuse(maintained_link, true);
        proxy_reset_all(maintained_link);
        WAIT_UNTIL(stats_of(busy->pool).total == 0);
        pause_ms(50);
        proxy_refuse(maintained_link, false);
        pqpool_resume(busy->pool);
    }
    await_progress(busy);
}

START_TEST(maintenance_while_suspended_costs_callers_no_error) {
    maintained_link = proxy_create(test_conninfo());
    load busy = {.pool = open_logged_pool(proxy_conninfo(maintained_link),
                                          "max_size=3 acquire_timeout=1min"),
                 .meanwhile = restart_the_server};
    load_run(&busy, 8);
    ck_assert_msg(stats_of(busy.pool).connect_failures == 0, "it connected while suspended");
    close_pool(busy.pool);
    proxy_destroy(maintained_link);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("live control");
    TCase *tests = test_case(suite, "control");
    tcase_add_test(tests, a_resize_from_2_to_50_and_back_under_load_loses_nothing);
    tcase_add_test(tests, a_shrink_revokes_nothing_and_growth_serves_the_queue);
    tcase_add_test(tests, new_timings_apply_to_the_connections_that_exist);
    tcase_add_test(tests, a_bad_change_is_refused_by_name_and_changes_nothing);
    tcase_add_test(tests, a_suspended_pool_lends_nothing_and_keeps_deadlines);
    tcase_add_test(tests, maintenance_while_suspended_costs_callers_no_error);
    return suite;
}
