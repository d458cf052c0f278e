/* pqpool_exec when the link breaks or time runs out. */
#include "fixtures.h"
#include "proxy.h"

#include <stdlib.h>

/* Cuts the reply ever later, until the call has heard enough to succeed. */
START_TEST(a_cut_link_never_doubles_a_write) {
    create_notes();
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool = open_in_mode(_i, proxy_conninfo(link), "check_window=0");
    long calls = 0;
    pqpool_status status = PQPOOL_EUNCERTAIN;
    for (size_t reply_bytes = 0; status == PQPOOL_EUNCERTAIN; reply_bytes += 5 + reply_bytes / 2) {
        proxy_cut_reply(link, "cut here", reply_bytes);
        pqpool_error err;
        PGresult *result = NULL;
        status = pqpool_exec(pool, "INSERT INTO notes SELECT nextval('runs') WHERE $1 <> ''", 1,
                             (const char *[]){"cut here"}, &result, &err);
        calls++;
        ck_assert_msg(status == PQPOOL_EUNCERTAIN || (status == PQPOOL_OK && reply_bytes > 0),
                      "after %zu bytes: %s", reply_bytes, err.message);
        ck_assert((result != NULL) == (status == PQPOOL_OK));
        PQclear(result);
        WAIT_UNTIL(rows_in("notes") >= calls);
    }
    close_pool(pool);
    WAIT_UNTIL(backend_count() == 0);
    ck_assert_int_eq(run_count(), calls);
    proxy_destroy(link);
}
END_TEST

/* The same FATAL message that an idle connection gets, but here after a commit. */
START_TEST(a_statement_whose_backend_dies_is_not_repeated) {
    create_notes();
    pqpool *pool = open_in_mode(_i, test_conninfo(), "");
    pqpool_error err;
    ASSERT_GIVES(pqpool_exec(pool,
                             "DO $$ BEGIN INSERT INTO notes VALUES (1); COMMIT;"
                             " PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60);"
                             " END $$",
                             0, NULL, NULL, &err),
                 PQPOOL_EUNCERTAIN, err);
    assert_session_is_fresh(pool, _i);
    ck_assert_int_eq(rows_in("notes"), 1);
    close_pool(pool);
}
END_TEST

START_TEST(a_connection_that_died_while_idle_costs_no_error) {
    create_notes();
    pqpool *pool = open_in_mode(_i, test_conninfo(), "check_window=0");
    for (int i = 0; i < 3; i++) {
        pqpool_lease lease = borrow(pool);
        const int pid = PQbackendPID(lease.conn);
        pqpool_release(&lease);
        kill_backend(pid);
        exec_ok(pool, "INSERT INTO notes VALUES (1)");
    }
    ck_assert_int_eq(rows_in("notes"), 3);
    close_pool(pool);
}
END_TEST

static bool kill_once(void *killed, PGconn *conn, const pqpool_connection_info *info) {
    (void)conn;
    if (!*(bool *)killed) {
        kill_backend(info->backend_pid);
    }
    *(bool *)killed = true;
    return true;
}

/* The backend dies after the borrow check, and says so before it has parsed anything. */
START_TEST(a_statement_that_provably_did_not_run_goes_to_another_connection) {
    create_notes();
    bool killed = false;
    const pqpool_hooks hooks = {.context = &killed, .on_borrow = kill_once, .log = capture_log};
    pqpool *pool = create_in_mode(_i, test_conninfo(), "", &hooks);
    exec_ok(pool, "INSERT INTO notes VALUES (1)");
    ck_assert_int_eq(rows_in("notes"), 1);
    ck_assert_uint_eq(stats_of(pool).created, 2);
    close_pool(pool);
}
END_TEST

START_TEST(a_deadline_that_passes_first_sends_nothing) {
    create_notes();
    pqpool *pool = open_pool(test_conninfo(), "max_size=1 acquire_timeout=10min");
    pqpool_query query = {.sql = "SELECT nextval('runs')", .timeout_ms = -1};
    pqpool_error err;
    ASSERT_GIVES(pqpool_exec_query(pool, &query, NULL, &err), PQPOOL_ETIMEOUT, err);

    pqpool_lease held = borrow(pool);
    query.timeout_ms = 30;
    const double start_ms = now_ms();
    ASSERT_GIVES(pqpool_exec_query(pool, &query, NULL, &err), PQPOOL_ETIMEOUT, err);
    ck_assert_double_ge(now_ms() - start_ms, 29);
    ASSERT_GIVES(pqpool_set(pool, "acquire_timeout", "30ms", &err), PQPOOL_OK, err);
    ASSERT_GIVES(pqpool_exec(pool, query.sql, 0, NULL, NULL, &err), PQPOOL_ETIMEOUT, err);
    pqpool_release(&held);
    ck_assert_int_eq(run_count(), 0);
    ck_assert_uint_eq(stats_of(pool).created, 1);
    close_pool(pool);
}
END_TEST

/* The wait and the statement would each fit in the deadline alone. */
START_TEST(one_deadline_covers_the_wait_and_the_statement) {
    proxy *link = proxy_create(test_conninfo());
    proxy_delay_connects(link, 300);
    pqpool *pool = pqpool_open(proxy_conninfo(link), "min_idle=0", NULL);
    const pqpool_query query = {.sql = "SELECT pg_sleep(0.6)", .timeout_ms = 650};
    const pqpool_status status = pqpool_exec_query(pool, &query, NULL, NULL);
    ck_assert_msg(status == PQPOOL_EUNCERTAIN ||
                      (status == PQPOOL_ETIMEOUT && !stats_of(pool).borrows),
                  "%s", pqpool_strerror(status));
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

static const struct {
    const char *options;
    int timeout_ms;
} deadlines[] = {{"", 500}, {"reset=off statement_cache=8", 500}, {"lease_timeout=500ms", 0}};

START_TEST(a_deadline_stops_a_running_statement) {
    create_notes();
    pqpool *pool = open_in_mode(MODE_PLAIN, test_conninfo(), deadlines[_i].options);
    const pqpool_query query = {.sql = "INSERT INTO notes SELECT 1 FROM pg_sleep(600)",
                                .timeout_ms = deadlines[_i].timeout_ms};
    pqpool_error err;
    PGresult *result = NULL;
    ASSERT_GIVES(pqpool_exec_query(pool, &query, &result, &err), PQPOOL_EUNCERTAIN, err);
    ASSERT_CONTAINS(err.message, "deadline");
    ck_assert_ptr_null(result);
    WAIT_UNTIL(sleeper_count() == 0);
    ASSERT_GIVES(pqpool_set(pool, "lease_timeout", "off", &err), PQPOOL_OK, err);
    ck_assert_str_eq(exec_text(pool, "SELECT count(*) FROM notes"), "0");
    close_pool(pool);
}
END_TEST

START_TEST(a_deadline_holds_while_the_network_takes_no_more_bytes) {
    enum { SIZE = 16 * 1024 * 1024 };
    char *value = calloc(SIZE, 1);
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool = open_logged_pool(proxy_conninfo(link), "max_size=1");
    proxy_stall(link, true);
    const pqpool_query query = {.sql = "SELECT length($1::bytea)",
                                .nparams = 1,
                                .values = (const char *[]){value},
                                .lengths = (const int[]){SIZE},
                                .formats = (const int[]){1},
                                .timeout_ms = 200};
    pqpool_error err;
    const pqpool_status status = pqpool_exec_query(pool, &query, NULL, &err);
    ck_assert_msg(status == PQPOOL_EUNCERTAIN || status == PQPOOL_ETIMEOUT, "%s", err.message);
    proxy_stall(link, false);
    free(value);
    ck_assert_str_eq(exec_text(pool, "SELECT 'healed'"), "healed");
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

START_TEST(a_deadline_replaces_lease_timeout_and_ends_with_its_call) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=1 lease_timeout=500ms");
    pqpool_error err;
    pqpool_query query = {.sql = "SELECT pg_sleep(0.7)", .timeout_ms = PQPOOL_FOREVER};
    ASSERT_GIVES(pqpool_exec_query(pool, &query, NULL, &err), PQPOOL_OK, err);
    ASSERT_GIVES(pqpool_set(pool, "lease_timeout", "off", &err), PQPOOL_OK, err);
    query = (pqpool_query){.sql = "SELECT 1", .timeout_ms = 1000};
    ASSERT_GIVES(pqpool_exec_query(pool, &query, NULL, &err), PQPOOL_OK, err);
    exec_ok(pool, "SELECT pg_sleep(1.1)");
    close_pool(pool);
}
END_TEST

static void sleep_or_close(void *context, int index) {
    pqpool *pool = context;
    pqpool_error err;
    if (index == 0) {
        ASSERT_GIVES(pqpool_exec(pool, ENDLESS_SQL, 0, NULL, NULL, &err), PQPOOL_EUNCERTAIN, err);
        return;
    }
    WAIT_UNTIL(sleeper_count() == 1);
    pqpool_lease lease;
    ASSERT_GIVES(pqpool_acquire_timed(pool, 1, &lease, &err), PQPOOL_ETIMEOUT, err);
    ASSERT_CONTAINS(err.message, "exec_faults.c:");
    ASSERT_STATUS(pqpool_close(pool, 0), PQPOOL_ETIMEOUT);
}

START_TEST(a_running_statement_is_named_as_a_holder_and_stopped_by_close) {
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=1");
    run_threads(2, sleep_or_close, pool);
    WAIT_UNTIL(sleeper_count() == 0);
    pqpool_free(pool);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("exec faults");
    TCase *links = test_case(suite, "broken links");
    tcase_add_loop_test(links, a_cut_link_never_doubles_a_write, 0, ALL_MODES);
    tcase_add_loop_test(links, a_statement_whose_backend_dies_is_not_repeated, 0, ALL_MODES);
    tcase_add_loop_test(links, a_connection_that_died_while_idle_costs_no_error, 0, ALL_MODES);
    tcase_add_loop_test(links, a_statement_that_provably_did_not_run_goes_to_another_connection, 0,
                        ALL_MODES);
    TCase *time = test_case(suite, "deadlines");
    tcase_add_test(time, a_deadline_that_passes_first_sends_nothing);
    tcase_add_test(time, one_deadline_covers_the_wait_and_the_statement);
    tcase_add_loop_test(time, a_deadline_stops_a_running_statement, 0, COUNT_OF(deadlines));
    tcase_add_test(time, a_deadline_holds_while_the_network_takes_no_more_bytes);
    tcase_add_test(time, a_deadline_replaces_lease_timeout_and_ends_with_its_call);
    tcase_add_test(time, a_running_statement_is_named_as_a_holder_and_stopped_by_close);
    return suite;
}
