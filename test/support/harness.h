/* What every test program shares. Each defines test_suite(); the harness has main(). */
#ifndef SUPPORT_HARNESS_H
#define SUPPORT_HARNESS_H

#include <check.h>
#include <pqpool.h>
#include <string.h>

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

/* printf into memory that lasts until the test ends. */
const char *format(const char *pattern, ...) __attribute__((format(printf, 1, 2)));
double now_ms(void);
/* For pacing a workload or proving that nothing happens; never for waiting on a condition. */
void pause_ms(int duration_ms);

/* These fail the test unless they succeed. */
pqpool *open_pool(const char *conninfo, const char *options); /* and waits until it is ready */
pqpool *create_pool(const char *conninfo, const char *options,
                    const pqpool_hooks *hooks); /* same */
void close_pool(pqpool *pool);                  /* and frees it */
pqpool_lease borrow(pqpool *pool);
void run_sql(PGconn *conn, const char *sql);
const char *query_text(PGconn *conn, const char *sql); /* the first value, as format(); or "NULL" */
long query_long(PGconn *conn, const char *sql);
pqpool_stats stats_of(pqpool *pool);

/* A log hook that keeps its lines, and how many of them hold `needle`. */
void capture_log(void *context, pqpool_log_level level, const char *message);
int logged(const char *needle);

#define WAIT_UNTIL(condition)                                                                      \
    for (const double give_up_ms = now_ms() + 20000; !(condition); pause_ms(1)) {                  \
        ck_assert_msg(now_ms() < give_up_ms, "never came true: %s", #condition);                   \
    }

#define ASSERT_CONTAINS(text, needle)                                                              \
    ck_assert_msg(strstr(text, needle) != NULL, "\"%s\" is not in: %s", needle, text)

#endif
