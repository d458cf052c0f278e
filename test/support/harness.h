/* What every test program shares. Each defines test_suite(); the harness has main(). */
#ifndef SUPPORT_HARNESS_H
#define SUPPORT_HARNESS_H

#include "basics.h"

#include <check.h>
#include <pqpool.h>
#include <string.h>

enum { LONG_WAIT_MS = 20000 };
/* How much slower than the plain build this one may be. The build defines SANITIZED. */
enum { TIME_SCALE = SANITIZED ? 4 : 1 };

Suite *test_suite(void);

/* A test case with the shared time limit, added to `suite`. Each test runs in its own process. */
TCase *test_case(Suite *suite, const char *name);
/* For test_suite(): reports, visibly and in the totals, tests that cannot run here. */
void test_skip(const char *what, const char *why);

/*
 * A superuser's conninfo, in keyword form, for a database that is this test's alone, on the server
 * that PQPOOL_TEST_CONNINFO names. Made at first use; dropped afterwards.
 */
const char *test_conninfo(void);
/* A connection to that database, outside any pool and not counted by backend_count(). */
PGconn *test_admin(void);
/* The name of a new login role with this password and no privileges; dropped afterwards. */
const char *test_role(const char *password);
/* Client backends on the test's database. */
int backend_count(void);

/* These fail the test unless they succeed. */
void run_sql(PGconn *conn, const char *sql);
const char *query_text(PGconn *conn, const char *sql); /* the first value, as format(); or "NULL" */
long query_long(PGconn *conn, const char *sql);

/* A log hook that keeps its lines, and how many of them hold `needle`. */
void capture_log(void *context, pqpool_log_level level, const char *message);
int logged(const char *needle);

/* ck_assert_msg for hot loops and forked children: a pass takes no lock and writes nothing. */
#define REQUIRE(condition, ...) ((condition) ? (void)0 : ck_abort_msg(__VA_ARGS__))

#define ASSERT_STATUS(call, expected)                                                              \
    do {                                                                                           \
        const pqpool_status actual = (call);                                                       \
        REQUIRE(actual == (expected), "%s gave \"%s\", not \"%s\"", #call,                         \
                pqpool_strerror(actual), pqpool_strerror(expected));                               \
    } while (0)

#define ASSERT_OK(call) ASSERT_STATUS(call, PQPOOL_OK)

#define WAIT_UNTIL(condition)                                                                      \
    for (const double give_up_ms = now_ms() + LONG_WAIT_MS; !(condition); pause_ms(1)) {           \
        ck_assert_msg(now_ms() < give_up_ms, "never came true: %s", #condition);                   \
    }

#define ASSERT_CONTAINS(text, needle)                                                              \
    ck_assert_msg(strstr(text, needle) != NULL, "\"%s\" is not in: %s", needle, text)

#endif
