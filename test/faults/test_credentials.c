/* The credentials hook, against SCRAM logins. */
#include "scene.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

/* A secret store with a cache in front, which only a refusal refreshes. */
static struct {
    const char *_Atomic current;
    const char *_Atomic cached;
    const char *_Atomic keyword; /* one more to set, or NULL */
    const char *_Atomic value;
    atomic_bool down;
    atomic_int calls_to_stall;
    atomic_bool unstalled;
    atomic_int calls;
    atomic_int refusals;
    atomic_int calls_on_test_thread;
} vault;

static pthread_t test_thread;
static const char *role;

static bool fetch(void *context, pqpool_login *login, bool refused) {
    (void)context;
    vault.calls++;
    vault.calls_on_test_thread += pthread_equal(pthread_self(), test_thread) != 0;
    for (const bool stalls = vault.calls_to_stall-- > 0; stalls && !vault.unstalled;) {
        pause_ms(5);
    }
    if (refused) {
        vault.refusals++;
        vault.cached = vault.current;
    }
    if (vault.keyword != NULL) {
        pqpool_login_set(login, vault.keyword, vault.value);
    }
    return !vault.down && pqpool_login_set(login, "user", role) == PQPOOL_OK &&
           pqpool_login_set(login, "password", vault.cached) == PQPOOL_OK;
}

static void set_up(void) {
    test_thread = pthread_self();
    role = test_role("first-secret");
    vault.current = "first-secret";
    vault.cached = "first-secret";
}

static void change_password(const char *password) {
    run_sql(test_admin(), format("ALTER ROLE %s PASSWORD '%s'", role, password));
}

static pqpool *vault_pool(const char *conninfo, const char *options) {
    return start_pool(format("%s password=overridden", conninfo),
                      format("acquire_timeout=15s %s", options),
                      &(pqpool_hooks){.credentials = fetch, .log = capture_log});
}

static void assert_no_secret(char *text) {
    ck_assert_msg(strstr(text, "-secret") == NULL, "a password is in: %s", text);
    free(text);
}

START_TEST(each_attempt_asks_the_hook_off_the_callers_thread) {
    pqpool *pool = vault_pool(test_conninfo(), "max_size=3 min_idle=0");
    use_connections(pool, 3);
    ck_assert_int_eq(pool_long(pool, format("SELECT (current_user = '%s')::int", role)), 1);
    ck_assert_int_eq(vault.calls, 3);
    ck_assert_int_eq(vault.refusals, 0);
    ck_assert_int_eq(vault.calls_on_test_thread, 0);
    close_pool(pool);
}
END_TEST

START_TEST(a_rotated_password_is_fetched_after_a_refusal_and_no_caller_fails) {
    static const char *const PASSWORDS[] = {"second-secret", "it''s \\ a third=secret",
                                            "fourth-secret"};
    static const char *const AS_TYPED[] = {"second-secret", "it's \\ a third=secret",
                                           "fourth-secret"};
    pqpool *pool =
        vault_pool(test_conninfo(), format("max_size=%d min_idle=0 max_uses=1", 1 + _i * 3));
    for (int turn = 0; turn < COUNT_OF(PASSWORDS); turn++) {
        WAIT_UNTIL(stats_of(pool).total == 0 && stats_of(pool).connecting == 0);
        change_password(PASSWORDS[turn]);
        vault.current = AS_TYPED[turn];
        crowd_stop_unharmed(crowd_start(pool, 1 + _i * 3, select_one, 0));
        ck_assert_int_gt(vault.refusals, turn);
        pqpool_recycle(pool);
    }
    close_pool(pool);
}
END_TEST

START_TEST(a_password_that_stays_wrong_is_reported_paced_and_never_shown) {
    change_password("unknown-secret");
    const double began_ms = now_ms();
    pqpool *pool = vault_pool(test_conninfo(), "");
    pqpool_error error = failed_acquire(pool, PQPOOL_FOREVER, PQPOOL_EREJECTED);
    ck_assert_str_eq(error.sqlstate, "28P01");
    ck_assert_int_ge(vault.refusals, 1);

    crowd *callers = crowd_start(pool, 8, select_one, 5);
    pause_ms(1500);
    ck_assert_int_eq(crowd_stop(callers).last_error.status, PQPOOL_EREJECTED);
    ck_assert_double_le(vault.calls, 8 + 3 * (now_ms() - began_ms) / 1000);
    assert_no_secret(strdup(error.message));
    assert_no_secret(pqpool_dump(pool, NULL));
    assert_no_secret(pqpool_metrics(&pool, 1, NULL));
    WAIT_UNTIL(logged("password authentication failed") > 0);
    ck_assert_int_eq(logged("-secret"), 0);

    vault.current = "unknown-secret";
    WAIT_UNTIL(select_one(pool, NULL) == PQPOOL_OK);
    close_pool(pool);
}
END_TEST

START_TEST(a_hook_that_fails_is_an_outage_that_heals) {
    vault.down = true;
    pqpool *pool = vault_pool(test_conninfo(), "");
    WAIT_UNTIL(stats_of(pool).connect_failures > 0);
    ASSERT_CONTAINS(failed_acquire(pool, 10, PQPOOL_EUNAVAILABLE).message, "credentials");
    vault.down = false;
    use_connections(pool, 1);
    close_pool(pool);
}
END_TEST

START_TEST(an_unknown_keyword_fails_the_attempt_by_name) {
    vault.value = "hidden-secret";
    vault.keyword = "pasword";
    pqpool *pool = vault_pool(test_conninfo(), "");
    WAIT_UNTIL(stats_of(pool).connect_failures > 0);
    pqpool_error error;
    ck_assert_int_ne(pqpool_wait_ready(pool, 10, &error), PQPOOL_OK);
    ASSERT_CONTAINS(error.message, "pasword");
    assert_no_secret(strdup(error.message));
    close_pool(pool);
}
END_TEST

START_TEST(a_stalled_hook_holds_up_neither_deadlines_nor_other_connects) {
    vault.calls_to_stall = 1;
    pqpool *pool = vault_pool(test_conninfo(), "max_size=1");
    WAIT_UNTIL(vault.calls == 1);
    failed_acquire(pool, 50, PQPOOL_EUNAVAILABLE);
    use_connections(pool, 1);
    vault.unstalled = true;
    WAIT_UNTIL(stats_of(pool).connecting == 0);
    ck_assert_uint_eq(stats_of(pool).total, 1);
    close_pool(pool);
}
END_TEST

START_TEST(the_hook_may_name_the_server) {
    proxy *link = proxy_create(test_conninfo());
    vault.value = format("%d", proxy_port(link));
    vault.keyword = "port";
    pqpool *pool =
        vault_pool(format("%s port=%d", proxy_conninfo(link), refusing_port()), "max_size=1");
    use_connections(pool, 1);
    ck_assert_int_eq(proxy_count(link).accepted, 1);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

START_TEST(without_a_hook_live_connections_outlast_a_changed_password) {
    pqpool *pool =
        open_logged_pool(conninfo_for(role, "first-secret"), "max_size=4 acquire_timeout=15s");
    change_password("second-secret");
    crowd *callers = crowd_start(pool, 4, hold_briefly, 0);
    WAIT_UNTIL(stats_of(pool).connect_failures >= 2);
    crowd_await(callers, 20);
    change_password("first-secret");
    WAIT_UNTIL(stats_of(pool).total == 4);
    crowd_stop_unharmed(callers);
    close_pool(pool);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("credentials");
    TCase *tests = test_case(suite, "hook");
    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_test(tests, each_attempt_asks_the_hook_off_the_callers_thread);
    tcase_add_loop_test(tests, a_rotated_password_is_fetched_after_a_refusal_and_no_caller_fails, 0,
                        2);
    tcase_add_test(tests, a_password_that_stays_wrong_is_reported_paced_and_never_shown);
    tcase_add_test(tests, a_hook_that_fails_is_an_outage_that_heals);
    tcase_add_test(tests, an_unknown_keyword_fails_the_attempt_by_name);
    tcase_add_test(tests, a_stalled_hook_holds_up_neither_deadlines_nor_other_connects);
    tcase_add_test(tests, the_hook_may_name_the_server);
    tcase_add_test(tests, without_a_hook_live_connections_outlast_a_changed_password);
    return suite;
}
