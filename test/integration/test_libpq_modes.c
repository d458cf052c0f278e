/* What a borrower can change inside libpq is undone too, whether or not the lease ran SQL. */
#include "backends.h"
#include "pools.h"

#include <stdio.h>

#define RAISE_NOTICE "DO 'BEGIN RAISE NOTICE ''hello''; END'"

static int stray_notices;
static FILE *trace;

static void stray_receiver(void *context, const PGresult *notice) {
    (void)context;
    (void)notice;
    stray_notices++;
}

static void stray_processor(void *context, const char *message) {
    (void)context;
    (void)message;
    stray_notices++;
}

static void set_receiver(PGconn *conn) {
    PQsetNoticeReceiver(conn, stray_receiver, NULL);
}

static void set_processor(PGconn *conn) {
    PQsetNoticeProcessor(conn, stray_processor, NULL);
}

static void set_verbosity(PGconn *conn) {
    PQsetErrorVerbosity(conn, PQERRORS_SQLSTATE);
}

static void set_context_visibility(PGconn *conn) {
    PQsetErrorContextVisibility(conn, PQSHOW_CONTEXT_NEVER);
}

static void set_trace(PGconn *conn) {
    PQtrace(conn, trace);
}

static void set_nonblocking(PGconn *conn) {
    ck_assert_int_eq(PQsetnonblocking(conn, 1), 0);
}

static void set_encoding(PGconn *conn) {
    ck_assert_int_eq(PQsetClientEncoding(conn, "LATIN1"), 0);
}

static void queue_notifications(PGconn *conn) {
    run_sql(conn, "LISTEN gossip; NOTIFY gossip, 'one'; NOTIFY gossip, 'two'");
}

static void leave_notification_unread(PGconn *conn) {
    run_sql(conn, "LISTEN gossip");
    run_sql(test_admin(), "NOTIFY gossip");
}

static void leave_error_message(PGconn *conn) {
    PQclear(PQexec(conn, "SELECT 'secret'::int"));
}

static void prepare_by_protocol(PGconn *conn) {
    ck_assert_str_eq(sqlstate_of(PQprepare(conn, "own", "SELECT 'secret'", 0, NULL)), "00000");
}

static void prepare_unnamed(PGconn *conn) {
    ck_assert_str_eq(sqlstate_of(PQprepare(conn, "", "SELECT 'secret'", 0, NULL)), "00000");
}

static void finish_single_row_mode(PGconn *conn) {
    ck_assert(PQsendQuery(conn, "VALUES (1), (2)") && PQsetSingleRowMode(conn));
    drain_results(conn);
}

static const struct {
    const char *name;
    void (*change)(PGconn *conn);
} modes[] = {
    {"notice receiver", set_receiver},
    {"notice processor", set_processor},
    {"verbosity", set_verbosity},
    {"context visibility", set_context_visibility},
    {"trace", set_trace},
    {"non-blocking", set_nonblocking},
    {"encoding", set_encoding},
    {"queued notifications", queue_notifications},
    {"unread notification", leave_notification_unread},
    {"error message", leave_error_message},
    {"named statement", prepare_by_protocol},
    {"unnamed statement", prepare_unnamed},
    {"single-row mode", finish_single_row_mode},
};

static bool has_no_secret(PGresult *result) {
    const bool clean = PQntuples(result) == 0 || strcmp(PQgetvalue(result, 0, 0), "secret") != 0;
    PQclear(result);
    return clean;
}

#define EXPECT(condition) ck_assert_msg(condition, "after %s: not %s", after, #condition)

static void assert_default_modes(PGconn *conn, int encoding, const char *after) {
    const long traced = ftell(trace);
    EXPECT(strstr(PQerrorMessage(conn), "secret") == NULL);
    EXPECT(!PQisnonblocking(conn));
    EXPECT(PQclientEncoding(conn) == encoding);
    EXPECT(PQsetErrorVerbosity(conn, PQERRORS_DEFAULT) == PQERRORS_DEFAULT);
    EXPECT(PQsetErrorContextVisibility(conn, PQSHOW_CONTEXT_ERRORS) == PQSHOW_CONTEXT_ERRORS);
    EXPECT(has_no_secret(PQexecPrepared(conn, "", 0, NULL, NULL, NULL, 0)));
    EXPECT(has_no_secret(PQexecPrepared(conn, "own", 0, NULL, NULL, NULL, 0)));
    run_sql(conn, RAISE_NOTICE);
    EXPECT(stray_notices == 0);
    EXPECT(PQnotifies(conn) == NULL);
    EXPECT(ftell(trace) == traced);
}

START_TEST(the_next_borrower_gets_libpqs_defaults) {
    trace = tmpfile();
    pqpool *pool = open_pool(test_conninfo(), "max_size=1");
    if (_i == 1) {
        ASSERT_OK(pqpool_declare(pool, "declared", "SELECT 1", 0, NULL, NULL));
    }
    for (int turn = 0; turn < 2 * COUNT_OF(modes); turn++) {
        pqpool_lease lease = borrow(pool);
        const int encoding = PQclientEncoding(lease.conn);
        const bool with_sql = turn % 2 == 1;
        if (with_sql) {
            run_sql(lease.conn, "SELECT 1");
        }
        modes[turn / 2].change(lease.conn);
        ASSERT_OK(pqpool_release(&lease));

        lease = borrow(pool);
        assert_default_modes(lease.conn, encoding,
                             format("%s%s", modes[turn / 2].name, with_sql ? " and SQL" : ""));
        ASSERT_OK(pqpool_release(&lease));
    }
    ck_assert_uint_eq(stats_of(pool).created, 1);
    close_pool(pool);
    fclose(trace);
}
END_TEST

START_TEST(a_trace_file_may_be_closed_right_after_release) {
    static pqpool_status (*const endings[])(pqpool_lease *) = {pqpool_release, pqpool_discard};
    pqpool *pool = open_pool(test_conninfo(), "max_size=1");
    for (int i = 0; i < COUNT_OF(endings); i++) {
        trace = tmpfile();
        pqpool_lease lease = borrow(pool);
        set_trace(lease.conn);
        run_sql(lease.conn, "SELECT 1");
        ASSERT_OK(endings[i](&lease));
        const long traced = ftell(trace);
        run_on_lease(pool, "SELECT 1");
        ck_assert_int_eq(ftell(trace), traced);
        fclose(trace);
    }
    close_pool(pool);
}
END_TEST

static void count_notice(void *context, const PGresult *notice) {
    ck_assert_str_eq(PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY), "hello");
    ++*(int *)context;
}

static bool be_terse(void *context, PGconn *conn, const pqpool_connection_info *info) {
    (void)context;
    (void)info;
    PQsetErrorVerbosity(conn, PQERRORS_TERSE);
    return true;
}

START_TEST(a_connection_that_closes_at_release_writes_no_more_trace) {
    trace = tmpfile();
    pqpool *pool = open_pool(test_conninfo(), "max_size=1 max_uses=1");
    pqpool_lease lease = borrow(pool);
    set_trace(lease.conn);
    pqpool_release(&lease);
    WAIT_UNTIL(closed_by(pool, PQPOOL_CLOSE_USES) == 1);
    ck_assert_int_eq(ftell(trace), 0);
    close_pool(pool);
    fclose(trace);
}
END_TEST

START_TEST(modes_return_to_what_the_hooks_set) {
    int notices = 0;
    int decoy = 0;
    const pqpool_hooks hooks = {
        .context = &notices, .on_connect = be_terse, .on_notice = count_notice};
    pqpool *pool = create_pool(test_conninfo(), "max_size=1", &hooks);
    for (int round = 1; round <= 3; round++) {
        pqpool_lease lease = borrow(pool);
        run_sql(lease.conn, RAISE_NOTICE);
        ck_assert_int_eq(notices, round);
        ck_assert_int_eq(PQsetErrorVerbosity(lease.conn, PQERRORS_VERBOSE), PQERRORS_TERSE);
        /* The same function with another argument looks unchanged from outside. */
        PQsetNoticeReceiver(lease.conn, count_notice, &decoy);
        ASSERT_OK(pqpool_release(&lease));
    }
    close_pool(pool);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("libpq modes");
    TCase *tests = test_case(suite, "libpq modes");
    tcase_add_loop_test(tests, the_next_borrower_gets_libpqs_defaults, 0, 2);
    tcase_add_test(tests, a_trace_file_may_be_closed_right_after_release);
    tcase_add_test(tests, a_connection_that_closes_at_release_writes_no_more_trace);
    tcase_add_test(tests, modes_return_to_what_the_hooks_set);
    return suite;
}
