/* What goes into pqpool_exec and pqpool_exec_query, and what comes out. */
#include "fixtures.h"

#include <arpa/inet.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

static void check_text_parameters(pqpool *pool) {
    pqpool_error err = {.status = PQPOOL_ENOMEM, .message = "untouched"};
    PGresult *result = NULL;
    ASSERT_GIVES(pqpool_exec(pool, "SELECT $1::text, $2::text, generate_series(1, $3::int)", 3,
                             (const char *[]){"it's; -- \\ é", NULL, "3"}, &result, &err),
                 PQPOOL_OK, err);
    ck_assert_int_eq(PQntuples(result), 3);
    ck_assert_str_eq(PQgetvalue(result, 2, 0), "it's; -- \\ é");
    ck_assert(PQgetisnull(result, 2, 1));
    ck_assert_int_eq(err.status, PQPOOL_ENOMEM);
    ck_assert_str_eq(err.message, "untouched");
    PQclear(result);
}

static void check_binary_parameters(pqpool *pool) {
    const uint32_t number = htonl(41);
    const char bytes[] = {'a', '\0', '\xff'};
    const pqpool_query query = {.sql = "SELECT $1 + 1, $2",
                                .nparams = 2,
                                .values = (const char *[]){(const char *)&number, bytes},
                                .types = (const Oid[]){INT4_OID, BYTEA_OID},
                                .lengths = (const int[]){sizeof number, sizeof bytes},
                                .formats = (const int[]){1, 1},
                                .binary_result = true};
    pqpool_error err;
    PGresult *result = NULL;
    ASSERT_GIVES(pqpool_exec_query(pool, &query, &result, &err), PQPOOL_OK, err);
    const uint32_t sum = htonl(42);
    ck_assert_mem_eq(PQgetvalue(result, 0, 0), &sum, sizeof sum);
    ck_assert_int_eq(PQgetlength(result, 0, 1), sizeof bytes);
    ck_assert_mem_eq(PQgetvalue(result, 0, 1), bytes, sizeof bytes);
    PQclear(result);
}

static void check_committed_write(pqpool *pool) {
    const long before = rows_in("notes");
    pqpool_error err;
    PGresult *result = NULL;
    ASSERT_GIVES(pqpool_exec(pool, "INSERT INTO notes VALUES (1), (2)", 0, NULL, &result, &err),
                 PQPOOL_OK, err);
    ck_assert_str_eq(PQcmdStatus(result), "INSERT 0 2");
    ck_assert_int_eq(rows_in("notes"), before + 2);
    PQclear(result);
}

static void check_error_fields(pqpool *pool) {
    pqpool_error err;
    PGresult *result = NULL;
    ASSERT_GIVES(pqpool_exec(pool, "INSERT INTO keys VALUES (7), (7)", 0, NULL, &result, &err),
                 PQPOOL_EQUERY, err);
    ck_assert_str_eq(err.sqlstate, "23505");
    ASSERT_CONTAINS(err.message, "keys_pkey");
    ck_assert_pstr_eq(PQresultErrorField(result, PG_DIAG_CONSTRAINT_NAME), "keys_pkey");
    ASSERT_CONTAINS(PQresultErrorMessage(result), "(id)=(7)");
    PQclear(result);
}

START_TEST(results_and_errors_reach_the_caller) {
    create_notes();
    run_sql(test_admin(), "CREATE TABLE keys (id int PRIMARY KEY)");
    pqpool *pool = open_in_mode(_i, test_conninfo(), "");
    /* The second round meets a warm cache. */
    for (int round = 0; round < 2; round++) {
        check_text_parameters(pool);
        check_binary_parameters(pool);
        check_error_fields(pool);
        check_committed_write(pool);
        exec_fails(pool, "SELEC 1", "42601");
        exec_fails(pool, "SELECT nonsense", "42703");
        exec_fails(pool, "INSERT INTO notes VALUES (1); SELECT 2", "42601");
        exec_fails(pool, "SELECT $1::int", "08P01");
        exec_fails(pool, "SELECT 1 / (3 - n) FROM generate_series(1, 5) AS n", "22012");
        exec_fails(pool, "DO $$ BEGIN RAISE E'two\\nlines %', repeat('x', 2000); END $$", "P0001");
        ASSERT_STATUS(pqpool_exec(pool, "SELEC 1", 0, NULL, NULL, NULL), PQPOOL_EQUERY);
        exec_ok(pool, "");
        exec_ok(pool, "-- only a comment");
    }
    ck_assert_int_eq(rows_in("notes"), 4);
    assert_session_is_fresh(pool, _i);
    const pqpool_stats stats = stats_of(pool);
    ck_assert_uint_eq(stats.created, 1);
    ck_assert_uint_eq(stats.rollbacks, 0);
    close_pool(pool);
}
END_TEST

START_TEST(a_result_outlives_its_pool) {
    pqpool *pool = open_pool(test_conninfo(), "");
    PGresult *result = NULL;
    ASSERT_OK(pqpool_exec(pool, "SELECT 'kept'", 0, NULL, &result, NULL));
    close_pool(pool);
    PGresult *copy = PQcopyResult(result, PG_COPYRES_TUPLES | PG_COPYRES_EVENTS);
    PQclear(result);
    ck_assert_str_eq(PQgetvalue(copy, 0, 0), "kept");
    /* Out of range, so libpq calls the notice receiver that it copied into the result. */
    ck_assert_ptr_null(PQgetvalue(copy, 5, 5));
    PQclear(copy);
}
END_TEST

/* More than the socket buffers hold, so a sender that does not also read would deadlock. */
START_TEST(large_values_go_both_ways) {
    enum { SIZE = 12 * 1024 * 1024 };
    char *value = calloc(SIZE + 1, 1);
    ck_assert_ptr_nonnull(value);
    memset(value, 'v', SIZE);
    pqpool *pool = open_in_mode(MODE_EVERYTHING, test_conninfo(), "");
    pqpool_error err;
    PGresult *result = NULL;
    ASSERT_GIVES(pqpool_exec(pool, "SELECT $1::text", 1, (const char *[]){value}, &result, &err),
                 PQPOOL_OK, err);
    ck_assert(strcmp(PQgetvalue(result, 0, 0), value) == 0);
    PQclear(result);
    free(value);
    close_pool(pool);
}
END_TEST

START_TEST(bad_arguments_are_refused_and_cost_no_connection) {
    const pqpool_query queries[] = {
        {.sql = NULL},
        {.sql = "SELECT 1", .name = "answer"},
        {.name = "never_declared"},
        {.sql = "SELECT 1", .nparams = -1},
        {.sql = "SELECT $1", .nparams = 65536, .values = (const char *[]){"1"}},
        {.sql = "SELECT $1::bytea",
         .nparams = 1,
         .values = (const char *[]){"binary, but no length"},
         .formats = (const int[]){1}},
    };
    pqpool *pool = open_in_mode(MODE_EVERYTHING, test_conninfo(), "");
    PGresult *stale = PQmakeEmptyPGresult(NULL, PGRES_COMMAND_OK);
    pqpool_error err;
    for (int i = 0; i < COUNT_OF(queries); i++) {
        PGresult *result = stale;
        const pqpool_status status = pqpool_exec_query(pool, &queries[i], &result, &err);
        ck_assert_msg(status == PQPOOL_EMISUSE, "query %d: %s", i, pqpool_strerror(status));
        ck_assert_ptr_null(result);
    }
    PQclear(stale);
    ASSERT_GIVES(pqpool_exec(NULL, "SELECT 1", 0, NULL, NULL, &err), PQPOOL_EMISUSE, err);
    ASSERT_GIVES(pqpool_exec(pool, NULL, 0, NULL, NULL, &err), PQPOOL_EMISUSE, err);
    ASSERT_GIVES(pqpool_exec_query(pool, NULL, NULL, &err), PQPOOL_EMISUSE, err);
    assert_session_is_fresh(pool, MODE_EVERYTHING);
    ck_assert_uint_eq(stats_of(pool).created, 1);

    ASSERT_OK(pqpool_close(pool, 5000));
    ASSERT_GIVES(pqpool_exec(pool, "SELECT 1", 0, NULL, NULL, &err), PQPOOL_ECLOSED, err);
    pqpool_free(pool);
}
END_TEST

START_TEST(fields_beyond_the_callers_struct_count_as_zero) {
    pqpool *pool = open_pool(test_conninfo(), "");
    const pqpool_query query = {.sql = "SELECT 1", .timeout_ms = -1};
    pqpool_error err;
    ASSERT_GIVES(pqpool_exec_query_at(pool, &query, NULL, &err, offsetof(pqpool_query, timeout_ms),
                                      PQPOOL_HERE),
                 PQPOOL_OK, err);
    close_pool(pool);
}
END_TEST

START_TEST(declared_statements_run_by_name) {
    run_sql(test_admin(), "CREATE TABLE items AS SELECT 5::int8 AS id");
    pqpool *pool = open_in_mode(_i, test_conninfo(), "");
    pqpool_error err;
    ASSERT_GIVES(pqpool_declare(pool, "Find \"it\"", "SELECT *, pg_typeof($1) FROM items", 1,
                                (const Oid[]){INT8_OID}, &err),
                 PQPOOL_OK, err);
    const pqpool_query find = {
        .name = "Find \"it\"", .nparams = 1, .values = (const char *[]){"5"}};
    for (int added = 0; added < 3; added++) {
        PGresult *result = NULL;
        ASSERT_GIVES(pqpool_exec_query(pool, &find, &result, &err), PQPOOL_OK, err);
        ck_assert_int_eq(PQnfields(result), 2 + added);
        ck_assert_str_eq(PQgetvalue(result, 0, 1 + added), "bigint");
        PQclear(result);
        run_sql(test_admin(), format("ALTER TABLE items ADD added_%d int", added));
    }

    ASSERT_GIVES(pqpool_declare(pool, "early", "TABLE later", 0, NULL, &err), PQPOOL_OK, err);
    const pqpool_query early = {.name = "early"};
    ASSERT_GIVES(pqpool_exec_query(pool, &early, NULL, &err), PQPOOL_EQUERY, err);
    ASSERT_CONTAINS(err.message, "later");
    ASSERT_GIVES(pqpool_exec_query(pool, &find, NULL, &err), PQPOOL_OK, err);
    run_sql(test_admin(), "CREATE TABLE later ()");
    ASSERT_GIVES(pqpool_exec_query(pool, &early, NULL, &err), PQPOOL_OK, err);
    close_pool(pool);
}
END_TEST

typedef struct {
    pqpool *pool;
    atomic_int wrong;
} echo_run;

static void echo_numbers(void *context, int index) {
    echo_run *run = context;
    for (int i = 0; i < 100; i++) {
        char sql[80];
        char number[16];
        /* More texts than the cache holds; a divisor of zero fails one in twelve. */
        const int divisor = i % 12;
        snprintf(sql, sizeof sql, "SELECT $1::int * %d / %d", divisor, divisor);
        snprintf(number, sizeof number, "%d", index * 1000 + i);
        PGresult *result = NULL;
        const pqpool_status status =
            pqpool_exec(run->pool, sql, 1, (const char *[]){number}, &result, NULL);
        const bool right =
            divisor == 0 ? status == PQPOOL_EQUERY
                         : status == PQPOOL_OK && strcmp(PQgetvalue(result, 0, 0), number) == 0;
        run->wrong += !right;
        PQclear(result);
    }
}

START_TEST(each_thread_gets_its_own_answers) {
    echo_run run = {.pool = open_in_mode(_i, test_conninfo(), "max_size=3 acquire_timeout=30s")};
    run_threads(8, echo_numbers, &run);
    ck_assert_int_eq(run.wrong, 0);
    const pqpool_stats stats = stats_of(run.pool);
    ck_assert_uint_eq(stats.borrows, 800);
    ck_assert_uint_eq(stats.active, 0);
    ck_assert_uint_eq(stats.closed, 0);
    close_pool(run.pool);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("exec results");
    TCase *tests = test_case(suite, "exec");
    tcase_add_loop_test(tests, results_and_errors_reach_the_caller, 0, ALL_MODES);
    tcase_add_test(tests, a_result_outlives_its_pool);
    tcase_add_test(tests, large_values_go_both_ways);
    tcase_add_test(tests, bad_arguments_are_refused_and_cost_no_connection);
    tcase_add_test(tests, fields_beyond_the_callers_struct_count_as_zero);
    tcase_add_loop_test(tests, declared_statements_run_by_name, 0, ALL_MODES);
    tcase_add_loop_test(tests, each_thread_gets_its_own_answers, 0, ALL_MODES);
    return suite;
}
