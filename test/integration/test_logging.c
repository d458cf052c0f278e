/* What is logged, where it goes, and how often. */
#include "actors.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static int real_stderr;

static void capture_stderr(void) {
    real_stderr = dup(STDERR_FILENO);
    const int file = memfd_create("stderr", 0);
    ck_assert_int_eq(dup2(file, STDERR_FILENO), STDERR_FILENO);
    close(file);
}

static const char *stderr_text(void) {
    static char text[1 << 16];
    const ssize_t length = pread(STDERR_FILENO, text, sizeof text - 1, 0);
    ck_assert_int_ge(length, 0);
    text[length] = '\0';
    return text;
}

/* Passes on what was captured, which may hold a sanitizer's report. */
static void restore_stderr(void) {
    const char *text = stderr_text();
    dup2(real_stderr, STDERR_FILENO);
    close(real_stderr);
    fputs(text, stderr);
}

static int occurrences(const char *text, const char *needle) {
    int count = 0;
    for (text = strstr(text, needle); text != NULL; text = strstr(text + 1, needle)) {
        count++;
    }
    return count;
}

static void abandon_transaction(pqpool *pool) {
    pqpool_lease lease;
    ASSERT_OK(pqpool_acquire_timed_at(pool, LONG_WAIT_MS, &lease, NULL, "careless.c:12"));
    ASSERT_OK(pqpool_label(&lease, "checkout"));
    run_sql(lease.conn, "BEGIN");
    ASSERT_STATUS(pqpool_release(&lease), PQPOOL_EROLLEDBACK);
}

START_TEST(a_healthy_pool_says_nothing) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=3 max_uses=20");
    ASSERT_OK(pqpool_declare(pool, "declared", "SELECT 1", 0, NULL, NULL));
    crew_run(pool, 4, 20, query_turn);
    run_on_lease(pool, "CREATE TEMP TABLE scratch (); CREATE TEMP VIEW view AS TABLE scratch");
    close_pool(pool);
    ck_assert_str_eq(stderr_text(), "");
}
END_TEST

START_TEST(warnings_go_to_stderr_by_default_and_are_rate_limited) {
    enum { OFFENCES = 200 };
    pqpool *pool = open_pool(test_conninfo(), "max_size=1 name=billing");
    for (int i = 0; i < OFFENCES; i++) {
        abandon_transaction(pool);
    }
    WAIT_UNTIL(strstr(stderr_text(), "careless.c:12") != NULL);
    ASSERT_CONTAINS(stderr_text(), "billing");
    ASSERT_CONTAINS(stderr_text(), "checkout");
    ck_assert_uint_eq(stats_of(pool).rollbacks, OFFENCES);

    /* A flood on one topic does not silence another. */
    kill_backend(next_backend(pool));
    WAIT_UNTIL(strstr(stderr_text(), "administrator command") != NULL);
    close_pool(pool);
    ck_assert_int_le(occurrences(stderr_text(), "careless.c:12"), 15);
    ck_assert_int_eq(occurrences(stderr_text(), "\n"), occurrences(stderr_text(), "billing"));
}
END_TEST

static pqpool *_Atomic logging_pool;

static void log_and_call_back(void *context, pqpool_log_level level, const char *message) {
    REQUIRE(strchr(message, '\n') == NULL, "not one line: %s", message);
    if (level == PQPOOL_LOG_WARNING && logging_pool != NULL) {
        stats_of(logging_pool); /* would deadlock if the pool held its lock */
        capture_log(context, level, message);
    }
}

START_TEST(a_log_hook_gets_warnings_and_idle_connections_messages_in_place_of_stderr) {
    pqpool *pool =
        create_pool(test_conninfo(), "max_size=1", &(pqpool_hooks){.log = log_and_call_back});
    logging_pool = pool;
    abandon_transaction(pool);
    WAIT_UNTIL(logged("careless.c:12") == 1);
    kill_backend(next_backend(pool));
    WAIT_UNTIL(logged("administrator command") > 0);
    close_pool(pool);
    ck_assert_str_eq(stderr_text(), "");
}
END_TEST

START_TEST(the_servers_idle_timeout_is_explained) {
    pqpool *pool = open_logged_pool(
        format("%s options='-c idle_session_timeout=200'", test_conninfo()), "min_idle=0");
    WAIT_UNTIL(logged("idle-session timeout") > 0);
    run_on_lease(pool, "SELECT 1");
    close_pool(pool);
    ck_assert_str_eq(stderr_text(), "");
}
END_TEST

START_TEST(a_failing_connect_is_logged_without_the_password) {
    pqpool *pool = pqpool_open(conninfo_for(test_role("right"), "swordfish"), NULL, NULL);
    WAIT_UNTIL(strstr(stderr_text(), "password authentication failed") != NULL);
    close_pool(pool);
    ck_assert_ptr_null(strstr(stderr_text(), "swordfish"));
}
END_TEST

static atomic_bool hook_entered;
static atomic_bool hook_may_return;

static void log_slowly(void *context, pqpool_log_level level, const char *message) {
    (void)context;
    (void)message;
    if (level == PQPOOL_LOG_WARNING) {
        hook_entered = true;
        WAIT_UNTIL(hook_may_return);
    }
}

START_TEST(a_stuck_log_hook_does_not_stop_deadlines_or_connects) {
    pqpool *pool = create_pool(test_conninfo(), "max_size=1 leak_warning=100ms",
                               &(pqpool_hooks){.log = log_slowly});
    pqpool_lease lease = borrow(pool);
    WAIT_UNTIL(hook_entered);
    ASSERT_OK(pqpool_set_deadline(&lease, 1));
    run_on_lease(pool, "SELECT 1");
    hook_may_return = true;
    ASSERT_STATUS(pqpool_release(&lease), PQPOOL_ETIMEOUT);
    close_pool(pool);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("logging");
    TCase *tests = test_case(suite, "logging");
    tcase_add_checked_fixture(tests, capture_stderr, restore_stderr);
    tcase_add_test(tests, a_healthy_pool_says_nothing);
    tcase_add_test(tests, warnings_go_to_stderr_by_default_and_are_rate_limited);
    tcase_add_test(tests,
                   a_log_hook_gets_warnings_and_idle_connections_messages_in_place_of_stderr);
    tcase_add_test(tests, the_servers_idle_timeout_is_explained);
    tcase_add_test(tests, a_failing_connect_is_logged_without_the_password);
    tcase_add_test(tests, a_stuck_log_hook_does_not_stop_deadlines_or_connects);
    return suite;
}
