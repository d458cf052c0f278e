/* statement_cache, as seen in pg_prepared_statements. */
#include "fixtures.h"

#include <stdio.h>

static const pool_mode cached_modes[] = {MODE_CACHED, MODE_EVERYTHING, MODE_NO_RESET_CACHED};

/* The letters of the prepared "SELECT 'a'" statements, each with the times that it has run. */
static const char *prepared_letters(pqpool *pool) {
    return text_on_lease(
        pool, "SELECT string_agg(substr(statement, 9, 1) || generic_plans + custom_plans,"
              " ' ' ORDER BY statement)"
              " FROM pg_prepared_statements WHERE statement LIKE 'SELECT ''_'''");
}

static void select_letters(pqpool *pool, const char *letters) {
    for (const char *letter = letters; *letter != '\0'; letter++) {
        /* One buffer for every text: the key must be the text and not its address. */
        char sql[16];
        snprintf(sql, sizeof sql, "SELECT '%c'", *letter);
        ck_assert_str_eq(exec_text(pool, sql), format("%c", *letter));
    }
}

/* The three ways in which a prepared statement silently differs from the same text sent afresh. */
START_TEST(by_default_each_statement_is_planned_afresh) {
    run_sql(test_admin(), "CREATE TABLE codes (code int); CREATE SCHEMA front");
    pqpool *pool = open_pool(test_conninfo(), "max_size=1 options=-csearch_path=front,public");
    const char *store = "INSERT INTO codes VALUES ($1)";
    const char *values[] = {"007"};
    ASSERT_OK(pqpool_exec(pool, store, 1, values, NULL, NULL));
    run_sql(test_admin(), "ALTER TABLE codes ALTER code TYPE text");
    ASSERT_OK(pqpool_exec(pool, store, 1, values, NULL, NULL));
    ck_assert_str_eq(exec_text(pool, "SELECT min(code) FROM codes"), "007");

    run_sql(test_admin(), "CREATE TABLE front.codes AS SELECT 'in front' AS code");
    ck_assert_str_eq(exec_text(pool, "SELECT min(code) FROM codes"), "in front");

    const char *earlier = exec_text(pool, "SELECT 'now'::timestamptz");
    ck_assert_str_ne(exec_text(pool, "SELECT 'now'::timestamptz"), earlier);
    select_letters(pool, "aa");
    ck_assert_str_eq(prepared_letters(pool), "NULL");
    close_pool(pool);
}
END_TEST

START_TEST(statements_survive_resets_and_failures) {
    pqpool *pool = open_in_mode(cached_modes[_i], test_conninfo(), "");
    select_letters(pool, "aba");
    run_on_lease(pool, "SET app.tenant = 'left'");
    select_letters(pool, "a");
    pqpool_lease abandoned = borrow(pool);
    run_sql(abandoned.conn, "BEGIN");
    ASSERT_STATUS(pqpool_release(&abandoned), PQPOOL_EROLLEDBACK);
    exec_fails(pool, "SELECT 1 / 0", "22012");
    exec_fails(pool, "SELECT nonsense", "42703");
    select_letters(pool, "ab");
    ck_assert_str_eq(prepared_letters(pool), "a4 b2");
    close_pool(pool);
}
END_TEST

START_TEST(the_least_recently_used_statement_goes_first) {
    pqpool *pool = open_in_mode(cached_modes[_i], test_conninfo(), "statement_cache=3");
    select_letters(pool, "abcad");
    ck_assert_str_eq(prepared_letters(pool), "a2 c1 d1");
    select_letters(pool, "cb");
    ck_assert_str_eq(prepared_letters(pool), "b1 c2 d1");
    close_pool(pool);
}
END_TEST

START_TEST(a_cache_of_one_works) {
    pqpool *pool = open_in_mode(MODE_CACHED, test_conninfo(), "statement_cache=1");
    select_letters(pool, "ababb");
    ck_assert_str_eq(prepared_letters(pool), "b2");
    close_pool(pool);
}
END_TEST

START_TEST(ten_thousand_statements_leave_at_most_the_caches_size) {
    pqpool *pool = open_in_mode(_i == 0 ? MODE_CACHED : MODE_NO_RESET_CACHED, test_conninfo(), "");
    int wrong = 0;
    for (int i = 1; i <= 10000; i++) {
        /* Some fail to parse and some to run; either skips the rest of a pipeline. */
        const char *flaw = i % 97 == 0 ? "nonsense(" : i % 89 == 0 ? "/ 0" : "";
        char sql[64];
        snprintf(sql, sizeof sql, "SELECT /* distinct */ %d %s", i, flaw);
        wrong += pqpool_exec(pool, sql, 0, NULL, NULL, NULL) != (*flaw ? PQPOOL_EQUERY : PQPOOL_OK);
    }
    ck_assert_int_eq(wrong, 0);
    ck_assert_str_eq(text_on_lease(pool, "SELECT count(*) FROM pg_prepared_statements"
                                         " WHERE statement LIKE '%distinct%'"),
                     "8");
    ck_assert_uint_eq(stats_of(pool).created, 1);
    close_pool(pool);
}
END_TEST

START_TEST(parameter_types_are_part_of_the_key) {
    pqpool *pool = open_in_mode(MODE_CACHED, test_conninfo(), "");
    const struct {
        const Oid *types;
        const char *echo;
    } calls[] = {{(const Oid[]){INT4_OID}, "7"}, {(const Oid[]){TEXT_OID}, "007"}, {NULL, "007"}};
    for (int i = 0; i < 2 * COUNT_OF(calls); i++) {
        const pqpool_query query = {.sql = "SELECT $1",
                                    .nparams = 1,
                                    .values = (const char *[]){"007"},
                                    .types = calls[i % COUNT_OF(calls)].types};
        PGresult *result = NULL;
        ASSERT_OK(pqpool_exec_query(pool, &query, &result, NULL));
        ck_assert_str_eq(PQgetvalue(result, 0, 0), calls[i % COUNT_OF(calls)].echo);
        PQclear(result);
    }
    exec_fails(pool, "SELECT $1", "08P01");
    close_pool(pool);
}
END_TEST

START_TEST(a_migration_does_not_fail_a_cached_statement) {
    static const struct {
        const char *sql;
        int columns;
    } migrations[] = {
        {"CREATE TABLE items (id int)", 1},
        {"ALTER TABLE items ADD name text", 2},
        {"ALTER TABLE items ALTER id TYPE bigint", 2},
        {"DROP TABLE items; CREATE TABLE items (a int, b int, c int)", 3},
        {"ALTER TABLE items DROP b", 2},
    };
    static const char *const statements[] = {
        "SELECT * FROM items", "INSERT INTO items VALUES (nextval('runs')) RETURNING *"};
    create_notes();
    pqpool *pool = open_in_mode(cached_modes[_i], test_conninfo(), "");
    exec_fails(pool, statements[0], "42P01");
    for (int step = 0; step < COUNT_OF(migrations); step++) {
        run_sql(test_admin(), migrations[step].sql);
        for (int i = 0; i < COUNT_OF(statements); i++) {
            pqpool_error err;
            PGresult *result = NULL;
            ASSERT_GIVES(pqpool_exec(pool, statements[i], 0, NULL, &result, &err), PQPOOL_OK, err);
            ck_assert_int_eq(PQnfields(result), migrations[step].columns);
            PQclear(result);
        }
    }
    ck_assert_int_eq(run_count(), COUNT_OF(migrations));
    exec_ok(pool, statements[0]);
    exec_ok(pool, statements[1]);
    ck_assert_str_eq(text_on_lease(pool, "SELECT count(*) FROM pg_prepared_statements"
                                         " WHERE statement LIKE '% items%'"),
                     "2");
    ck_assert_uint_eq(stats_of(pool).created, 1);
    close_pool(pool);
}
END_TEST

/* The parameter's type was fixed at the first call, and the server's error does not say so. */
START_TEST(a_changed_parameter_type_fails_at_most_once) {
    run_sql(test_admin(), "CREATE TABLE codes (code int)");
    pqpool *pool = open_in_mode(cached_modes[_i], test_conninfo(), "");
    const char *store = "INSERT INTO codes VALUES ($1)";
    ASSERT_OK(pqpool_exec(pool, store, 1, (const char *[]){"7"}, NULL, NULL));
    run_sql(test_admin(), "ALTER TABLE codes ALTER code TYPE text");
    const bool first = pqpool_exec(pool, store, 1, (const char *[]){"a"}, NULL, NULL) == PQPOOL_OK;
    ASSERT_OK(pqpool_exec(pool, store, 1, (const char *[]){"b"}, NULL, NULL));
    ck_assert_int_eq(rows_in("codes"), 2 + first);
    close_pool(pool);
}
END_TEST

START_TEST(a_declared_statement_heals_after_a_type_mismatch) {
    run_sql(test_admin(), "CREATE TABLE codes (code int)");
    pqpool *pool = open_in_mode(cached_modes[_i], test_conninfo(), "");
    ASSERT_OK(pqpool_declare(pool, "find", "SELECT FROM codes WHERE code = $1", 1, NULL, NULL));
    const pqpool_query query = {.name = "find", .nparams = 1, .values = (const char *[]){"7"}};
    ASSERT_OK(pqpool_exec_query(pool, &query, NULL, NULL));
    run_sql(test_admin(), "ALTER TABLE codes ALTER code TYPE text");
    ASSERT_STATUS(pqpool_exec_query(pool, &query, NULL, NULL), PQPOOL_EQUERY);
    ASSERT_OK(pqpool_exec_query(pool, &query, NULL, NULL));
    run_on_lease(pool, "EXECUTE find('a')");
    close_pool(pool);
}
END_TEST

static const char *name_of_a(pqpool *pool) {
    return text_on_lease(pool, "SELECT quote_ident(name) FROM pg_prepared_statements"
                               " WHERE statement = 'SELECT ''a'''");
}

START_TEST(the_cache_heals_after_a_borrower_drops_statements) {
    pqpool *pool = open_in_mode(cached_modes[_i], test_conninfo(), "statement_cache=2");
    select_letters(pool, "ab");
    run_on_lease(pool, "DISCARD ALL");
    select_letters(pool, "abab");
    ck_assert_str_eq(prepared_letters(pool), "a2 b2");
    /* The next two evict statements that the server no longer has. */
    run_on_lease(pool, "DEALLOCATE ALL");
    select_letters(pool, "cdab");
    run_on_lease(pool, format("DEALLOCATE %s", name_of_a(pool)));
    select_letters(pool, "bacd");
    ck_assert_str_eq(prepared_letters(pool), "c1 d1");
    exec_ok(pool, "DO $$ BEGIN EXECUTE 'DEALLOCATE ALL'; END $$");
    select_letters(pool, "dcdc");
    /* The call that finds its statement gone may run without the cache. */
    ASSERT_CONTAINS(prepared_letters(pool), "c2 d");
    ck_assert_uint_eq(stats_of(pool).created, 1);
    close_pool(pool);
}
END_TEST

START_TEST(a_borrower_cannot_swap_a_cached_statement) {
    pqpool *pool = open_in_mode(MODE_CACHED, test_conninfo(), "");
    select_letters(pool, "a");
    const char *name = name_of_a(pool);
    run_on_lease(pool, format("DEALLOCATE %s; PREPARE %s AS SELECT 'swapped'", name, name));
    select_letters(pool, "a");

    name = name_of_a(pool);
    pqpool_lease lease = borrow(pool);
    run_sql(lease.conn, format("DEALLOCATE %s", name));
    PGresult *prepared = PQprepare(lease.conn, name, "SELECT 'swapped'", 0, NULL);
    ck_assert_int_eq(PQresultStatus(prepared), PGRES_COMMAND_OK);
    PQclear(prepared);
    pqpool_release(&lease);
    select_letters(pool, "a");
    close_pool(pool);
}
END_TEST

/* The plan cache's SQLSTATEs, and in the last two its very functions, but from inside a routine. */
static const struct {
    const char *failure;
    const char *sqlstate;
} late_failures[] = {
    {"RAISE feature_not_supported USING MESSAGE = 'cached plan must not change result type'",
     "0A000"},
    {"RAISE invalid_sql_statement_name", "26000"},
    {"EXECUTE 'EXECUTE missing'", "26000"},
    {"CREATE TABLE shape (a int); EXECUTE 'PREPARE shaped AS TABLE shape';"
     " ALTER TABLE shape ADD b int; EXECUTE 'EXECUTE shaped'",
     "0A000"},
};

START_TEST(an_error_from_inside_the_statement_is_not_retried) {
    create_notes();
    /* Only a procedure can commit. A CALL is prepared only if declared; a SELECT is cached. */
    const bool declared = _i % 2;
    const char *sql = declared ? "CALL risky($1)" : "SELECT risky($1)";
    run_sql(
        test_admin(),
        format("CREATE %s LANGUAGE plpgsql AS $$ BEGIN PERFORM nextval('runs'); %s"
               " IF fail THEN %s; END IF; END $$",
               declared ? "PROCEDURE risky(fail bool)" : "FUNCTION risky(fail bool) RETURNS void",
               declared ? "COMMIT;" : "", late_failures[_i / 2].failure));
    pqpool *pool = open_in_mode(MODE_CACHED, test_conninfo(), "");
    ASSERT_OK(pqpool_declare(pool, "risky", sql, 0, NULL, NULL));
    const char *fail = "false";
    const pqpool_query query = {.sql = declared ? NULL : sql,
                                .name = declared ? "risky" : NULL,
                                .nparams = 1,
                                .values = &fail};
    pqpool_error err;
    ASSERT_GIVES(pqpool_exec_query(pool, &query, NULL, &err), PQPOOL_OK, err);
    fail = "true";
    ASSERT_GIVES(pqpool_exec_query(pool, &query, NULL, &err), PQPOOL_EQUERY, err);
    ck_assert_str_eq(err.sqlstate, late_failures[_i / 2].sqlstate);
    ck_assert_int_eq(run_count(), 2);
    close_pool(pool);
}
END_TEST

START_TEST(a_changed_search_path_replans) {
    run_sql(test_admin(), "CREATE SCHEMA other; CREATE TABLE other.place AS SELECT 'other', 2 AS b;"
                          "CREATE TABLE place AS SELECT 'public'");
    pqpool *pool = open_in_mode(MODE_NO_RESET_CACHED, test_conninfo(), "");
    ck_assert_str_eq(exec_text(pool, "TABLE place"), "public");
    run_on_lease(pool, "SET search_path = other");
    ck_assert_str_eq(exec_text(pool, "TABLE place"), "other");
    close_pool(pool);
}
END_TEST

enum { MANY = 40 };

static void run_many(pqpool *pool, const char *expression) {
    for (int i = 0; i < MANY; i++) {
        char sql[64];
        snprintf(sql, sizeof sql, "SELECT /* many */ %s + %d", expression, i);
        ck_assert_str_eq(exec_text(pool, sql), format("%d", i + 1));
    }
}

static bool keeps_of_many(pqpool *pool, int count) {
    return strcmp(text_on_lease(pool, "SELECT count(*) FROM pg_prepared_statements"
                                      " WHERE statement LIKE 'SELECT /* many%'"),
                  format("%d", count)) == 0;
}

static void lease_until_the_cache_rests(pqpool *pool) {
    for (int leases = 0; !keeps_of_many(pool, 0); leases++) {
        REQUIRE(leases < 3 * 1024, "leases still pay for a cache that nobody uses");
    }
}

START_TEST(a_resting_cache_keeps_every_promise) {
    const char *names =
        "SELECT string_agg(name, ' ') FROM pg_prepared_statements WHERE name NOT LIKE 'pqpool%'";
    const char *declared = _i == 1 ? "declared" : "";
    create_notes();
    pqpool *pool = open_pool(test_conninfo(), "max_size=1 statement_cache=256");
    if (*declared) {
        ASSERT_OK(pqpool_declare(pool, declared, "TABLE notes", 0, NULL, NULL));
    }
    run_many(pool, "1");
    ck_assert(keeps_of_many(pool, MANY));
    run_sql(test_admin(), "BEGIN; LOCK notes"); /* so it could not be prepared again */
    lease_until_the_cache_rests(pool);
    run_many(pool, "1");
    ck_assert(keeps_of_many(pool, 0));
    ck_assert_str_eq(exec_text(pool, names), declared);
    run_sql(test_admin(), "COMMIT");

    exec_ok(pool, "DO $$ BEGIN PREPARE mine AS SELECT 1; SET app.tenant = 'left'; END $$");
    ck_assert_str_eq(exec_text(pool, "SHOW app.tenant"), "");
    ck_assert_str_eq(exec_text(pool, names), declared);
    ck_assert_uint_eq(stats_of(pool).created, 1);
    close_pool(pool);
}
END_TEST

START_TEST(costly_plans_end_the_rest) {
    /* The planner calls an immutable function, and a kept plan does not. */
    run_sql(test_admin(), "CREATE FUNCTION slow() RETURNS int IMMUTABLE LANGUAGE plpgsql"
                          " AS $$ BEGIN PERFORM pg_sleep(0.001); RETURN 1; END $$");
    pqpool *pool = open_pool(test_conninfo(), "max_size=1 statement_cache=256");
    run_many(pool, "1");
    lease_until_the_cache_rests(pool);
    WAIT_UNTIL((run_many(pool, "slow()"), keeps_of_many(pool, MANY)));
    close_pool(pool);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("statement cache");
    TCase *tests = test_case(suite, "cache");
    const int modes = COUNT_OF(cached_modes);
    tcase_add_test(tests, by_default_each_statement_is_planned_afresh);
    tcase_add_loop_test(tests, statements_survive_resets_and_failures, 0, modes);
    tcase_add_loop_test(tests, the_least_recently_used_statement_goes_first, 0, modes);
    tcase_add_test(tests, a_cache_of_one_works);
    tcase_add_loop_test(tests, ten_thousand_statements_leave_at_most_the_caches_size, 0, 2);
    tcase_add_test(tests, parameter_types_are_part_of_the_key);
    tcase_add_loop_test(tests, a_migration_does_not_fail_a_cached_statement, 0, modes);
    tcase_add_loop_test(tests, a_changed_parameter_type_fails_at_most_once, 0, modes);
    tcase_add_loop_test(tests, the_cache_heals_after_a_borrower_drops_statements, 0, modes);
    tcase_add_loop_test(tests, a_declared_statement_heals_after_a_type_mismatch, 0, modes);
    tcase_add_test(tests, a_borrower_cannot_swap_a_cached_statement);
    tcase_add_loop_test(tests, an_error_from_inside_the_statement_is_not_retried, 0,
                        2 * COUNT_OF(late_failures));
    tcase_add_test(tests, a_changed_search_path_replans);
    tcase_add_loop_test(tests, a_resting_cache_keeps_every_promise, 0, 2);
    tcase_add_test(tests, costly_plans_end_the_rest);
    return suite;
}
