/* Set-up that holds for every borrower: session_sql and declared statements. */
#include "actors.h"

enum { SIZE = 3 };

static const char *run_declared(PGconn *conn, const char *name, const char *parameter) {
    PGresult *result = PQexecPrepared(conn, name, parameter != NULL, &parameter, NULL, NULL, 0);
    if (PQntuples(result) != 1) {
        return sqlstate_of(result);
    }
    const char *value = format("%s", PQgetvalue(result, 0, 0));
    PQclear(result);
    return value;
}

/* The first value that a declared statement gives on a new lease, or its SQLSTATE. */
static const char *declared_on_lease(pqpool *pool, const char *name) {
    pqpool_lease lease = borrow(pool);
    const char *value = run_declared(lease.conn, name, NULL);
    ASSERT_OK(pqpool_release(&lease));
    return value;
}

START_TEST(session_sql_holds_on_every_connection_and_lease) {
    const char *role = test_role("unused");
    pqpool *pool = open_pool(
        test_conninfo(),
        format("max_size=%d session_sql='SET ROLE %s; CREATE TEMP TABLE notes (body text);"
               "SELECT pg_advisory_lock_shared(7);'",
               SIZE, role));
    for (int round = 0; round < 3; round++) {
        pqpool_lease leases[SIZE];
        borrow_many(pool, leases, SIZE);
        ck_assert_int_eq(advisory_locks(), SIZE);
        for (int i = 0; i < SIZE; i++) {
            ck_assert_str_eq(query_text(leases[i].conn, "SELECT current_user"), role);
            ck_assert_int_eq(query_long(leases[i].conn, "SELECT count(*) FROM notes"), 0);
            run_sql(leases[i].conn, "INSERT INTO notes VALUES ('mine'); RESET ROLE");
            if (round == 1) {
                run_sql(leases[i].conn, "SET default_transaction_read_only = on");
            }
        }
        release_many(leases, SIZE);
    }
    ck_assert_uint_eq(stats_of(pool).created, SIZE);
    close_pool(pool);
}
END_TEST

START_TEST(session_sql_that_cannot_work_is_a_configuration_error) {
    static const struct {
        const char *sql;
        const char *needle;
    } cases[] = {
        {"SET no_such_setting = 1", "no_such_setting"},
        {"SELECT 1; SELEKT", "SELEKT"},
        {"BEGIN", "session_sql"},
        {"COPY (SELECT 1) TO STDOUT", "session_sql"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        pqpool *pool =
            pqpool_open(test_conninfo(), format(PATIENT "session_sql='%s'", cases[i].sql), NULL);
        pqpool_lease lease;
        pqpool_error err;
        ASSERT_STATUS(pqpool_acquire_timed(pool, LONG_WAIT_MS, &lease, &err), PQPOOL_ECONFIG);
        ASSERT_CONTAINS(err.message, "session_sql");
        ASSERT_CONTAINS(err.message, cases[i].needle);
        close_pool(pool);
    }
}
END_TEST

START_TEST(a_session_whose_set_up_stops_working_is_not_lent) {
    run_sql(test_admin(), "CREATE TABLE needed ()");
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=1 session_sql='TABLE needed'");
    run_on_lease(pool, "DROP TABLE needed");
    pqpool_lease lease;
    ASSERT_STATUS(pqpool_acquire_timed(pool, LONG_WAIT_MS, &lease, NULL), PQPOOL_ECONFIG);
    run_sql(test_admin(), "CREATE TABLE needed ()");
    WAIT_UNTIL(pqpool_acquire(pool, &lease, NULL) == PQPOOL_OK);
    ASSERT_OK(pqpool_release(&lease));
    close_pool(pool);
}
END_TEST

START_TEST(a_late_declaration_reaches_idle_lent_and_future_connections) {
    pqpool *pool = open_pool(test_conninfo(), _i == 0 ? "min_idle=0" : "min_idle=0 reset=off");
    pqpool_lease leases[SIZE + 2];
    borrow_many(pool, leases, SIZE + 1);
    run_sql(leases[0].conn, "SELECT 1");
    release_many(leases, SIZE - 1);
    run_sql(leases[SIZE].conn, "SELECT 1");
    ASSERT_OK(pqpool_declare(pool, "Type \"of\" it", "SELECT pg_typeof($1)", 1,
                             (const Oid[]){INT4_OID}, NULL));
    release_many(&leases[SIZE - 1], 2);

    for (int round = 0; round < 2; round++) {
        borrow_many(pool, leases, COUNT_OF(leases));
        for (int i = 0; i < COUNT_OF(leases); i++) {
            ck_assert_str_eq(run_declared(leases[i].conn, "Type \"of\" it", "7"), "integer");
        }
        release_many(leases, COUNT_OF(leases));
    }
    ck_assert_uint_eq(stats_of(pool).closed, 0);
    close_pool(pool);
}
END_TEST

START_TEST(a_declared_statement_is_prepared_once_and_after_session_sql) {
    run_sql(test_admin(), "CREATE SCHEMA app; CREATE TABLE app.answers AS SELECT 42");
    pqpool *pool = open_pool(test_conninfo(), "max_size=1 session_sql='SET search_path = app'");
    ASSERT_OK(pqpool_declare(pool, "answer", "TABLE answers", 0, NULL, NULL));
    const char *when_sql = "SELECT prepare_time FROM pg_prepared_statements WHERE name = 'answer'";
    const char *prepared_at = text_on_lease(pool, when_sql);
    ck_assert_str_eq(declared_on_lease(pool, "answer"), "42");
    ck_assert_str_eq(text_on_lease(pool, when_sql), prepared_at);
    close_pool(pool);
}
END_TEST

START_TEST(a_declaration_replaces_a_borrowers_statement_of_the_same_name) {
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=1");
    pqpool_lease lease = borrow(pool);
    run_sql(lease.conn, "PREPARE answer AS SELECT 'own'");
    ASSERT_OK(pqpool_declare(pool, "answer", "SELECT 42", 0, NULL, NULL));
    ASSERT_OK(pqpool_release(&lease));
    ck_assert_str_eq(declared_on_lease(pool, "answer"), "42");

    /* Through the protocol, the impostor differs from the original in its text alone. */
    lease = borrow(pool);
    run_sql(lease.conn, "DEALLOCATE answer");
    PQclear(PQprepare(lease.conn, "answer", "SELECT 13", 0, NULL));
    ASSERT_OK(pqpool_release(&lease));
    ck_assert_str_eq(declared_on_lease(pool, "answer"), "42");
    close_pool(pool);
}
END_TEST

START_TEST(a_bad_declared_statement_harms_only_itself_and_heals) {
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=2");
    ASSERT_OK(pqpool_declare(pool, "before", "SELECT 'before'", 0, NULL, NULL));
    ASSERT_OK(pqpool_declare(pool, "too_early", "TABLE not_yet", 0, NULL, NULL));
    ASSERT_OK(pqpool_declare(pool, "after", "SELECT 'after'", 0, NULL, NULL));
    for (int round = 0; round < 5; round++) {
        fill_pool(pool, 2);
        ck_assert_str_eq(declared_on_lease(pool, "before"), "before");
        ck_assert_str_eq(declared_on_lease(pool, "too_early"), "26000");
        ck_assert_str_eq(declared_on_lease(pool, "after"), "after");
    }
    WAIT_UNTIL(logged("too_early") > 0 && logged("not_yet") > 0);

    run_sql(test_admin(), "CREATE TABLE not_yet AS SELECT 'migrated'");
    WAIT_UNTIL((pause_ms(20), strcmp(declared_on_lease(pool, "too_early"), "migrated") == 0));
    ck_assert_uint_eq(stats_of(pool).closed, 0);
    close_pool(pool);
}
END_TEST

START_TEST(a_repeated_declaration_takes_no_connection_away) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=1");
    for (int round = 0; round < 20; round++) {
        ck_assert_int_eq(pqpool_declare(pool, "one", "SELECT 1", 0, NULL, NULL), PQPOOL_OK);
        pqpool_lease lease;
        ck_assert_int_eq(pqpool_acquire_timed(pool, round == 0 ? 10000 : 0, &lease, NULL),
                         PQPOOL_OK);
        pqpool_release(&lease);
    }
    close_pool(pool);
}
END_TEST

START_TEST(declarations_are_checked) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=1");
    ASSERT_OK(pqpool_declare(pool, "taken", "SELECT 1", 0, NULL, NULL));
    ASSERT_OK(pqpool_declare(pool, "taken", "SELECT 1", 0, NULL, NULL));
    const char *const bad_names[] = {"taken", "", NULL, "pqpool_mine", format("%064d", 0)};
    for (int i = 0; i < COUNT_OF(bad_names); i++) {
        ASSERT_STATUS(pqpool_declare(pool, bad_names[i], "SELECT 2", 0, NULL, NULL),
                      PQPOOL_EMISUSE);
    }
    ASSERT_STATUS(pqpool_declare(pool, "no_sql", NULL, 0, NULL, NULL), PQPOOL_EMISUSE);
    ASSERT_STATUS(pqpool_declare(pool, "negative", "SELECT 1", -1, NULL, NULL), PQPOOL_EMISUSE);
    ck_assert_str_eq(declared_on_lease(pool, "taken"), "1");
    close_pool(pool);
}
END_TEST

/* Together they overflow the socket's buffers, so the pool must send them piecemeal. */
START_TEST(the_largest_set_of_declarations_works) {
    enum { MOST = 1024 };
    pqpool *pool = open_pool(test_conninfo(), "max_size=1 validation_timeout=20s");
    for (int i = 0; i < MOST; i++) {
        ASSERT_OK(pqpool_declare(pool, format("%063d", i), format("SELECT %d -- %08000d", i, 0), 0,
                                 NULL, NULL));
    }
    ASSERT_STATUS(pqpool_declare(pool, "one_more", "SELECT 1", 0, NULL, NULL), PQPOOL_EMISUSE);
    run_on_lease(pool, "DEALLOCATE ALL");
    ck_assert_str_eq(declared_on_lease(pool, format("%063d", MOST - 1)), format("%d", MOST - 1));
    ck_assert_uint_eq(stats_of(pool).created, 1);
    close_pool(pool);
}
END_TEST

START_TEST(a_declaration_under_load_holds_for_the_very_next_lease) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=4");
    crew_start(pool, 6, LONG_MAX, _i == 0 ? query_turn : empty_turn);
    for (int i = 0; i < 25; i++) {
        const char *name = format("%d", i);
        ASSERT_OK(pqpool_declare(pool, name, format("SELECT %d", i), 0, NULL, NULL));
        ck_assert_str_eq(declared_on_lease(pool, name), name);
    }
    crew_stop();
    close_pool(pool);
}
END_TEST

START_TEST(a_declared_statement_does_not_keep_a_borrowers_time_zone) {
    static const char *const changes[] = {"SET TimeZone = 'Asia/Tokyo'",
                                          "SELECT set_config('TimeZone', 'Asia/Tokyo', false)"};
    run_sql(test_admin(), "CREATE TABLE watched ()");
    pqpool *pool = open_pool(format("%s options='-c TimeZone=UTC'", test_conninfo()), "max_size=1");
    ASSERT_OK(pqpool_declare(pool, "epoch",
                             "SELECT date_part('epoch', '1970-01-01'::timestamptz), count(*) "
                             "FROM watched",
                             0, NULL, NULL));
    for (int i = 0; i < COUNT_OF(changes); i++) {
        pqpool_lease lease = borrow(pool);
        run_sql(lease.conn, changes[i]);
        /* The server then parses the statement again, under this borrower's settings. */
        run_sql(test_admin(), format("ALTER TABLE watched ADD column_%d int", i));
        ck_assert_str_eq(run_declared(lease.conn, "epoch", NULL), "-32400");
        ASSERT_OK(pqpool_release(&lease));
        ck_assert_str_eq(declared_on_lease(pool, "epoch"), "0");
    }
    close_pool(pool);
}
END_TEST

START_TEST(a_declaration_blocked_by_a_lock_is_retried_without_the_validator) {
    run_sql(test_admin(), "CREATE TABLE migrating AS SELECT 'done'");
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=1 validation_interval=off");
    run_sql(test_admin(), "BEGIN; LOCK migrating");
    ASSERT_OK(pqpool_declare(pool, "blocked", "TABLE migrating", 0, NULL, NULL));
    ck_assert_str_eq(text_on_lease(pool, "SELECT 1"), "1");
    run_sql(test_admin(), "COMMIT");
    WAIT_UNTIL((pause_ms(20), strcmp(declared_on_lease(pool, "blocked"), "done") == 0));
    ck_assert_uint_eq(stats_of(pool).closed, 0);
    close_pool(pool);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("setup");
    TCase *tests = test_case(suite, "setup");
    tcase_add_test(tests, session_sql_holds_on_every_connection_and_lease);
    tcase_add_test(tests, session_sql_that_cannot_work_is_a_configuration_error);
    tcase_add_test(tests, a_session_whose_set_up_stops_working_is_not_lent);
    tcase_add_loop_test(tests, a_late_declaration_reaches_idle_lent_and_future_connections, 0, 2);
    tcase_add_test(tests, a_declared_statement_is_prepared_once_and_after_session_sql);
    tcase_add_test(tests, a_declaration_replaces_a_borrowers_statement_of_the_same_name);
    tcase_add_test(tests, a_bad_declared_statement_harms_only_itself_and_heals);
    tcase_add_test(tests, a_repeated_declaration_takes_no_connection_away);
    tcase_add_test(tests, declarations_are_checked);
    tcase_add_test(tests, the_largest_set_of_declarations_works);
    tcase_add_loop_test(tests, a_declaration_under_load_holds_for_the_very_next_lease, 0, 2);
    tcase_add_test(tests, a_declared_statement_does_not_keep_a_borrowers_time_zone);
    tcase_add_test(tests, a_declaration_blocked_by_a_lock_is_retried_without_the_validator);
    return suite;
}
