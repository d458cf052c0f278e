/* pqpool_transact when the link breaks or time runs out. */
#include "fixtures.h"
#include "proxy.h"
#include "script.h"

START_TEST(an_unanswered_commit_is_never_retried) {
    create_notes();
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool = open_in_mode(_i, proxy_conninfo(link), "");
    proxy_cut_reply(link, "COMMIT", 0);
    script body = {.sql = {"INSERT INTO notes VALUES (1)"}};
    pqpool_error err;
    ASSERT_GIVES(pqpool_transact(pool, NULL, run_script, &body, &err), PQPOOL_EUNCERTAIN, err);
    ck_assert_int_eq(body.runs, 1);
    WAIT_UNTIL(rows_in("notes") == 1);
    assert_session_is_fresh(pool, _i);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

START_TEST(a_link_that_breaks_before_the_commit_commits_nothing) {
    create_notes();
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool = open_logged_pool(proxy_conninfo(link), "max_size=1");
    proxy_cut_reply(link, "INSERT", 0);
    script body = {
        .sql = {"SAVEPOINT s", RAISE("23505"), "ROLLBACK TO s", "INSERT INTO notes VALUES (1)"},
        .gives_up = _i};
    pqpool_error err;
    ASSERT_GIVES(pqpool_transact(pool, NULL, run_script, &body, &err), PQPOOL_EUNAVAILABLE, err);
    ck_assert_msg(err.sqlstate[0] == '\0', "an error that the body had dealt with: %s",
                  err.message);
    ck_assert_int_eq(body.runs, 1);
    ck_assert_str_eq(exec_text(pool, "SELECT count(*) FROM notes"), "0");
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

START_TEST(a_body_that_committed_is_not_told_that_nothing_was) {
    create_notes();
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=1");
    script body = {.sql = {"INSERT INTO notes VALUES (1)", "COMMIT",
                           "SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(60)"}};
    pqpool_error err;
    ASSERT_GIVES(pqpool_transact(pool, NULL, run_script, &body, &err), PQPOOL_EMISUSE, err);
    ck_assert_int_eq(rows_in("notes"), 1);
    close_pool(pool);
}
END_TEST

/* Proxies and sharded servers answer a commit with these when they do not know its outcome. */
START_TEST(a_server_that_is_unsure_of_the_commit_makes_the_call_uncertain) {
    const char *sqlstate = _i == 0 ? "08007" : "40003";
    create_notes();
    run_at_commit("notes", format("RAISE SQLSTATE '%s'", sqlstate));
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=1");
    script body = {.sql = {"INSERT INTO notes SELECT nextval('runs')"}};
    pqpool_error err;
    ASSERT_GIVES(pqpool_transact(pool, NULL, run_script, &body, &err), PQPOOL_EUNCERTAIN, err);
    ck_assert_str_eq(err.sqlstate, sqlstate);
    ASSERT_GIVES(pqpool_exec(pool, body.sql[0], 0, NULL, NULL, &err), PQPOOL_EUNCERTAIN, err);
    ck_assert_str_eq(err.sqlstate, sqlstate);
    ck_assert_int_eq(run_count(), 2);
    close_pool(pool);
}
END_TEST

/* Nothing has been done yet, so the caller need not hear of it. */
START_TEST(a_link_that_breaks_at_begin_costs_no_error) {
    create_notes();
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool = open_logged_pool(proxy_conninfo(link), "max_size=1");
    proxy_cut_reply(link, "BEGIN", 0);
    script body = {.sql = {"INSERT INTO notes VALUES (1)"}};
    pqpool_error err;
    ASSERT_GIVES(pqpool_transact(pool, NULL, run_script, &body, &err), PQPOOL_OK, err);
    ck_assert_int_eq(body.runs, 1);
    ck_assert_int_eq(rows_in("notes"), 1);
    ck_assert_uint_eq(stats_of(pool).created, 2);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

START_TEST(a_deadline_in_the_queue_keeps_the_body_from_running) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=1 acquire_timeout=10min");
    script body = {.sql = {NULL}};
    pqpool_error err;
    ASSERT_GIVES(
        pqpool_transact(pool, &(pqpool_transaction){.timeout_ms = -1}, run_script, &body, &err),
        PQPOOL_ETIMEOUT, err);
    pqpool_lease held = borrow(pool);
    ASSERT_GIVES(
        pqpool_transact(pool, &(pqpool_transaction){.timeout_ms = 30}, run_script, &body, &err),
        PQPOOL_ETIMEOUT, err);
    ck_assert_int_eq(body.runs, 0);
    pqpool_release(&held);
    close_pool(pool);
}
END_TEST

static const struct {
    const char *sql;
    pqpool_status status;
} slow_parts[] = {{ENDLESS_SQL, PQPOOL_ETIMEOUT},
                  {"INSERT INTO slow_to_commit DEFAULT VALUES", PQPOOL_EUNCERTAIN}};

START_TEST(a_deadline_stops_the_body_or_the_commit) {
    create_notes();
    run_sql(test_admin(), "CREATE TABLE slow_to_commit ()");
    run_at_commit("slow_to_commit", "PERFORM pg_sleep(600)");
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=1");
    script body = {.sql = {"INSERT INTO notes VALUES (1)", slow_parts[_i].sql}};
    pqpool_error err;
    ASSERT_GIVES(
        pqpool_transact(pool, &(pqpool_transaction){.timeout_ms = 700}, run_script, &body, &err),
        slow_parts[_i].status, err);
    ck_assert_int_eq(body.runs, 1);
    WAIT_UNTIL(sleeper_count() == 0);
    ck_assert_str_eq(exec_text(pool, "SELECT count(*) FROM notes"), "0");
    close_pool(pool);
}
END_TEST

static bool dawdle(PGconn *conn, void *pool) {
    run_sql(conn, "INSERT INTO notes VALUES (1)");
    WAIT_UNTIL(closed_by(pool, PQPOOL_CLOSE_REVOKED) == 1);
    return true;
}

START_TEST(a_body_that_returns_late_is_not_committed) {
    create_notes();
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=1 lease_timeout=700ms");
    pqpool_error err;
    ASSERT_GIVES(pqpool_transact(pool, NULL, dawdle, pool, &err), PQPOOL_ETIMEOUT, err);
    close_pool(pool);
    WAIT_UNTIL(backend_count() == 0);
    ck_assert_int_eq(rows_in("notes"), 0);
}
END_TEST

START_TEST(one_deadline_covers_all_attempts_and_they_back_off) {
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=1");
    script body = {.sql = {RAISE("40001")}};
    const pqpool_transaction options = {.timeout_ms = 700, .max_attempts = INT_MAX};
    pqpool_error err;
    const pqpool_status status = pqpool_transact(pool, &options, run_script, &body, &err);
    /* With no time left for another attempt, the conflict itself is as good an answer. */
    ck_assert_msg(status == PQPOOL_ETIMEOUT || status == PQPOOL_EQUERY, "%s", err.message);
    ck_assert_int_gt(body.runs, 1);
    ck_assert_int_lt(body.runs, 100);
    close_pool(pool);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("transact faults");
    TCase *links = test_case(suite, "broken links");
    tcase_add_loop_test(links, an_unanswered_commit_is_never_retried, 0, ALL_MODES);
    tcase_add_loop_test(links, a_link_that_breaks_before_the_commit_commits_nothing, 0, 2);
    tcase_add_test(links, a_body_that_committed_is_not_told_that_nothing_was);
    tcase_add_loop_test(links, a_server_that_is_unsure_of_the_commit_makes_the_call_uncertain, 0,
                        2);
    tcase_add_test(links, a_link_that_breaks_at_begin_costs_no_error);
    TCase *time = test_case(suite, "deadlines");
    tcase_add_test(time, a_deadline_in_the_queue_keeps_the_body_from_running);
    tcase_add_loop_test(time, a_deadline_stops_the_body_or_the_commit, 0, COUNT_OF(slow_parts));
    tcase_add_test(time, a_body_that_returns_late_is_not_committed);
    tcase_add_test(time, one_deadline_covers_all_attempts_and_they_back_off);
    return suite;
}
