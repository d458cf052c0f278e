/* pqpool_exec commits before it resets, and leaves nothing in the session. */
#include "fixtures.h"

static const char *const needs_a_lease[] = {
    "BEGIN",
    "begin isolation level serializable;",
    "START TRANSACTION",
    " \t\n/* a /* nested */ comment */ -- and a line\n Begin",
    ";BEGIN",
    "SET app.tenant = 'left'",
    "set/**/local app.tenant = 'left'",
    "SET ROLE pg_monitor",
    "LISTEN news",
    "PREPARE mine AS SELECT 1",
    "DECLARE mine CURSOR WITH HOLD FOR SELECT 1",
    "CREATE TEMP TABLE mine ()",
    "COMMIT",
    "COPY notes FROM STDIN",
    "copy(SELECT nextval('runs')) TO STDOUT",
};

START_TEST(statements_that_need_a_lease_are_refused) {
    create_notes();
    pqpool *pool = open_in_mode(_i, test_conninfo(), "");
    pqpool_error err;
    for (int i = 0; i < COUNT_OF(needs_a_lease); i++) {
        PGresult *result = NULL;
        const pqpool_status status = pqpool_exec(pool, needs_a_lease[i], 0, NULL, &result, &err);
        ck_assert_msg(status == PQPOOL_EMISUSE, "%s: %s", needs_a_lease[i],
                      pqpool_strerror(status));
        ck_assert_ptr_null(result);
        ASSERT_CONTAINS(err.message, "lease");
    }
    ck_assert_int_eq(run_count(), 0);
    ASSERT_GIVES(pqpool_declare(pool, "open", "BEGIN", 0, NULL, &err), PQPOOL_OK, err);
    ASSERT_GIVES(pqpool_exec_query(pool, &(pqpool_query){.name = "open"}, NULL, &err),
                 PQPOOL_EMISUSE, err);
    assert_session_is_fresh(pool, _i);
    close_pool(pool);
}
END_TEST

START_TEST(statements_that_only_look_like_those_run) {
    create_notes();
    pqpool *pool = open_pool(test_conninfo(), "");
    exec_ok(pool, "/* BEGIN */ INSERT INTO notes VALUES (1)");
    exec_ok(pool, "-- COPY\nUPDATE notes\nSET n = 2");
    exec_ok(pool, "DO $$ BEGIN INSERT INTO notes VALUES (3); END $$");
    exec_ok(pool, "ALTER TABLE notes SET (fillfactor = 90)");
    ck_assert_str_eq(exec_text(pool, "(SELECT sum(n) AS set FROM notes);"), "5");
    exec_fails(pool, "settle", "42601");
    exec_fails(pool, "/* never closed", "42601");

    run_sql(test_admin(), "LISTEN news");
    exec_ok(pool, "NOTIFY news");
    PGnotify *notification = NULL;
    WAIT_UNTIL(PQconsumeInput(test_admin()) && (notification = PQnotifies(test_admin())) != NULL);
    PQfreemem(notification);
    close_pool(pool);
}
END_TEST

static const char *const leaves_state[] = {
    "SELECT set_config('app.tenant', 'left', false)",
    "SELECT set_config('app.region', 'south', false)",
    "SELECT set_config('role', 'pg_monitor', false)",
    "SELECT pg_advisory_lock(1)",
    "DO $$ BEGIN CREATE TEMP TABLE mine (); END $$",
    "DO $$ BEGIN LISTEN news; NOTIFY news; END $$",
    "DO $$ BEGIN EXECUTE 'PREPARE mine AS SELECT 1'; END $$",
    "DO $$ BEGIN EXECUTE 'DECLARE mine CURSOR WITH HOLD FOR SELECT 1'; END $$",
    "DO $$ BEGIN EXECUTE 'DEALLOCATE ALL'; END $$",
};

START_TEST(nothing_reaches_the_next_borrower) {
    create_notes();
    pqpool *pool = open_in_mode(_i, test_conninfo(), "");
    for (int i = 0; i < COUNT_OF(leaves_state); i++) {
        exec_ok(pool, leaves_state[i]);
        assert_session_is_fresh(pool, _i);
    }
    exec_ok(pool, "SELECT nextval('runs')");
    exec_fails(pool, "SELECT lastval()", "55000");
    ck_assert_uint_eq(stats_of(pool).created, 1);
    close_pool(pool);
}
END_TEST

/* An error skips the rest of a pipeline, the reset included, and an advisory lock survives it. */
START_TEST(a_failed_statement_is_reset_too) {
    create_audited_orders();
    pqpool *pool = open_in_mode(_i, test_conninfo(), "");
    exec_fails(pool, "DO $$ BEGIN PERFORM pg_advisory_lock(1); RAISE 'no'; END $$", "P0001");
    WAIT_UNTIL(query_long(test_admin(), "SELECT pg_try_advisory_lock(1)::int") == 1);
    exec_fails(pool, "INSERT INTO orders SELECT -1 FROM pg_advisory_lock(2)", "23514");
    WAIT_UNTIL(query_long(test_admin(), "SELECT pg_try_advisory_lock(2)::int") == 1);
    exec_fails(pool, "DO $$ BEGIN SET app.tenant = 'left'; COMMIT; RAISE 'no'; END $$", "P0001");
    assert_session_is_fresh(pool, _i);
    close_pool(pool);
}
END_TEST

START_TEST(without_reset_the_session_is_kept) {
    pqpool *pool = open_in_mode(_i, test_conninfo(), "");
    exec_ok(pool, "SELECT set_config('app.tenant', 'kept', false)");
    ck_assert_str_eq(exec_text(pool, "SHOW app.tenant"), "kept");
    ck_assert_uint_eq(stats_of(pool).resets, 0);
    close_pool(pool);
}
END_TEST

START_TEST(a_deferred_trigger_sees_the_statements_role_and_settings) {
    create_audited_orders();
    pqpool *pool = open_in_mode(_i, test_conninfo(), "");
    pqpool_error err;
    PGresult *result = NULL;
    ASSERT_GIVES(
        pqpool_exec(pool, "INSERT INTO orders VALUES (-1) RETURNING 1", 0, NULL, &result, &err),
        PQPOOL_EQUERY, err);
    ck_assert_str_eq(err.sqlstate, "23514");
    ck_assert_pstr_eq(PQresultErrorField(result, PG_DIAG_MESSAGE_HINT), "pay more");
    PQclear(result);

    exec_ok(pool, "INSERT INTO orders SELECT 1 FROM set_config('app.tenant', 'acme', false) AS a,"
                  " set_config('role', 'pg_monitor', false) AS b");
    ck_assert_str_eq(query_text(test_admin(), "TABLE audit"), "pg_monitor acme");
    ck_assert_int_eq(query_long(test_admin(), "SELECT count(*) FROM orders"), 1);
    close_pool(pool);
}
END_TEST

static void log_notice(void *context, const PGresult *notice) {
    capture_log(context, PQPOOL_LOG_INFO, format("heard %s", PQresultErrorMessage(notice)));
}

START_TEST(statements_that_refuse_a_transaction_block_work_and_draw_no_warning) {
    create_notes();
    run_sql(test_admin(), "CREATE PROCEDURE stepwise() LANGUAGE plpgsql AS $$ BEGIN"
                          " INSERT INTO notes VALUES (1); COMMIT;"
                          " INSERT INTO notes VALUES (10); ROLLBACK;"
                          " INSERT INTO notes VALUES (100); END $$");
    const pqpool_hooks hooks = {.on_notice = log_notice, .log = capture_log};
    pqpool *pool = create_in_mode(_i, test_conninfo(), "", &hooks);
    /* Twelve texts, so that later ones share their round trip with an eviction. */
    for (int i = 0; i < 3; i++) {
        exec_ok(pool, format("VACUUM notes -- %d", i));
        exec_ok(pool, format("CREATE INDEX CONCURRENTLY by_n_%d ON notes (n)", i));
        exec_ok(pool, format("CALL stepwise() -- %d", i));
        exec_ok(pool, format("DROP INDEX CONCURRENTLY by_n_%d", i));
        exec_ok(pool, "VACUUM notes");
    }
    ck_assert_int_eq(query_long(test_admin(), "SELECT sum(n) FROM notes"), 303);
    exec_ok(pool, "DO $$ BEGIN RAISE NOTICE 'mine'; END $$");
    ck_assert_int_eq(logged("heard NOTICE:  mine"), 1);
    ck_assert_int_eq(logged("heard"), 1);
    ck_assert_int_eq(logged("transaction"), 0);
    close_pool(pool);
}
END_TEST

/* Each leaves "a;b" in app.region, and none is easy to send statement by statement. */
static const char *const awkward_session_sql[] = {
    "SET app.region = 'a;b'",
    "SET app.region = $$a;b$$;; -- the end",
    "-- first; a comment\nSELECT set_config('app.region', 'a' || chr(59) || 'b', false)",
    "DO $$ BEGIN SET app.region = 'a;b'; END $$",
    "BEGIN; SELECT set_config('app.region', 'a' || chr(59) || 'b', false); COMMIT;",
};

START_TEST(any_session_sql_holds_after_an_exec) {
    pqpool *pool = open_in_mode(MODE_CACHED, test_conninfo(),
                                format("session_sql=\"%s\"", awkward_session_sql[_i]));
    for (int i = 0; i < 3; i++) {
        ck_assert_str_eq(exec_text(pool, "SHOW app.region"), "a;b");
        exec_ok(pool, "SELECT set_config('app.region', 'south', false)");
    }
    ck_assert_uint_eq(stats_of(pool).created, 1);
    close_pool(pool);
}
END_TEST

/* The statement has committed by then, so to report the reset's failure would invite a repeat. */
START_TEST(a_failed_reset_does_not_fail_the_statement) {
    create_notes();
    pqpool *pool = open_logged_pool(
        test_conninfo(), "max_size=1 session_sql='SELECT 1 / (1 - count(*)) FROM notes'");
    exec_ok(pool, "INSERT INTO notes VALUES (1)");
    WAIT_UNTIL(closed_by(pool, PQPOOL_CLOSE_RESET) == 1);
    ck_assert_int_eq(rows_in("notes"), 1);
    close_pool(pool);
}
END_TEST

START_TEST(session_sql_is_always_read_in_the_logins_encoding) {
    pqpool *pool =
        open_pool(test_conninfo(), "max_size=1 client_encoding=UTF8 session_sql=\"SET "
                                   "client_encoding = LATIN1; SET app.letter = '\u00e9'\"");
    for (int i = 0; i < 2; i++) {
        ck_assert_str_eq(exec_text(pool, "SHOW app.letter"), "\xe9");
    }
    close_pool(pool);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("exec session");
    TCase *tests = test_case(suite, "exec");
    tcase_add_loop_test(tests, statements_that_need_a_lease_are_refused, 0, ALL_MODES);
    tcase_add_test(tests, statements_that_only_look_like_those_run);
    tcase_add_loop_test(tests, nothing_reaches_the_next_borrower, 0, RESETTING_MODES);
    tcase_add_loop_test(tests, a_failed_statement_is_reset_too, 0, RESETTING_MODES);
    tcase_add_loop_test(tests, without_reset_the_session_is_kept, RESETTING_MODES, ALL_MODES);
    tcase_add_loop_test(tests, a_deferred_trigger_sees_the_statements_role_and_settings, 0,
                        ALL_MODES);
    tcase_add_loop_test(tests, statements_that_refuse_a_transaction_block_work_and_draw_no_warning,
                        0, ALL_MODES);
    tcase_add_loop_test(tests, any_session_sql_holds_after_an_exec, 0,
                        COUNT_OF(awkward_session_sql));
    tcase_add_test(tests, a_failed_reset_does_not_fail_the_statement);
    tcase_add_test(tests, session_sql_is_always_read_in_the_logins_encoding);
    return suite;
}
