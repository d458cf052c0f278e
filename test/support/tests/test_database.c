#include "count_of.h"
#include "harness.h"

static const char *const leftovers[] = {
    "CREATE TABLE kept (n int); CREATE SCHEMA other; SELECT lo_create(0)",
    "ALTER DATABASE %s SET application_name = 'kept'",
    "ALTER DATABASE %s CONNECTION LIMIT 0",
    "SELECT 'the last round only checks'",
};

START_TEST(each_test_finds_the_database_empty) {
    ck_assert_int_eq(backend_count(), 0);
    PGconn *const conn = PQconnectdb(test_conninfo());
    ck_assert_int_eq(backend_count(), 1);
    ck_assert_str_eq(query_text(conn, "SELECT concat(to_regclass('kept'), to_regnamespace('other'),"
                                      " (SELECT max(oid) FROM pg_largeobject_metadata),"
                                      " nullif(datconnlimit, -1)) FROM pg_database"
                                      " WHERE datname = current_database()"),
                     "");
    ck_assert_str_ne(query_text(conn, "SHOW application_name"), "kept");
    run_sql(test_admin(), format(leftovers[_i], PQdb(conn)));
    PQsendQuery(conn, "SELECT pg_sleep(60)"); /* its backend outlives this test */
    PQfinish(conn);
}
END_TEST

START_TEST(a_role_logs_in_with_its_password) {
    const char *const role = test_role("it's secret");
    PGconn *const conn =
        PQconnectdb(format("%s user=%s password='it\\'s secret'", test_conninfo(), role));
    ck_assert_str_eq(query_text(conn, "SELECT current_user"), role);
    PQfinish(conn);
}
END_TEST

Suite *test_suite(void) {
    Suite *const suite = suite_create("test database");
    TCase *const tests = test_case(suite, "database");
    tcase_add_loop_test(tests, each_test_finds_the_database_empty, 0, COUNT_OF(leftovers));
    tcase_add_test(tests, a_role_logs_in_with_its_password);
    return suite;
}
