#include "harness.h"
#include "proxy.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum { QUIET_MS = 50 };

static proxy *relay;
static PGconn *conn;

static PGconn *connect_through(void) {
    return PQconnectdb(proxy_conninfo(relay));
}

static void set_up(void) {
    relay = proxy_create(test_conninfo());
    conn = connect_through();
    ck_assert_msg(PQstatus(conn) == CONNECTION_OK, "%s", PQerrorMessage(conn));
}

static void tear_down(void) {
    PQfinish(conn);
    proxy_destroy(relay);
}

static bool reports(const PGconn *client, short events, int timeout_ms) {
    return poll(&(struct pollfd){.fd = PQsocket(client), .events = events}, 1, timeout_ms) > 0;
}

static bool can_connect(void) {
    PGconn *const other = connect_through();
    const bool connected = PQstatus(other) == CONNECTION_OK;
    PQfinish(other);
    return connected;
}

START_TEST(counts_sessions_cancels_bytes_and_round_trips) {
    const proxy_counts before = proxy_count(relay);
    run_sql(conn, "SELECT 1");
    run_sql(conn, "SELECT 2");
    PGcancel *const cancel = PQgetCancel(conn);
    char error[256];
    ck_assert(PQcancel(cancel, error, sizeof error));
    PQfreeCancel(cancel);
    ck_assert_int_eq(proxy_count(relay).round_trips - before.round_trips, 2);
    ck_assert_uint_eq(proxy_count(relay).sent - before.sent, 2 * (5 + sizeof "SELECT 1"));
    ck_assert(can_connect() && can_connect());
    const proxy_counts after = proxy_count(relay);
    ck_assert_int_eq(after.accepted, 3);
    ck_assert_int_eq(after.cancels, 1);
    ck_assert_int_eq(after.open, 1);
    ck_assert_int_eq(after.most_open, 2);
}
END_TEST

START_TEST(passes_large_messages_both_ways) {
    proxy_delay_replies(relay, 100);
    const char *const text = format("%8000000d", 1);
    ck_assert(strcmp(query_text(conn, format("SELECT '%s'", text)), text) == 0);
}
END_TEST

START_TEST(delays_are_never_short) {
    proxy_delay_replies(relay, 20000);
    const double queried_ms = now_ms();
    run_sql(conn, "SELECT 1");
    ck_assert_double_ge(now_ms() - queried_ms, 20);

    proxy_delay_replies(relay, 0);
    proxy_delay_connects(relay, 60);
    const double dialled_ms = now_ms();
    ck_assert(can_connect());
    ck_assert_double_ge(now_ms() - dialled_ms, 60);
}
END_TEST

START_TEST(a_stall_holds_bytes_and_closes) {
    proxy_stall(relay, true);
    PQsendQuery(conn, "CREATE TABLE late (n int)");
    shutdown(PQsocket(conn), SHUT_WR);
    ck_assert(!reports(conn, POLLIN, QUIET_MS));
    ck_assert_int_eq(proxy_count(relay).open, 0);
    ck_assert_int_eq(backend_count(), 1);
    ck_assert_str_eq(query_text(test_admin(), "SELECT to_regclass('late')"), "NULL");
    proxy_stall(relay, false);
    WAIT_UNTIL(backend_count() == 0);
    ck_assert_str_eq(query_text(test_admin(), "SELECT to_regclass('late')"), "late");
}
END_TEST

START_TEST(single_connections_can_be_stalled) {
    proxy_stall_next(relay, 1);
    PGconn *const held = PQconnectStart(proxy_conninfo(relay));
    WAIT_UNTIL(PQconnectPoll(held) == PGRES_POLLING_READING);
    proxy_stall_oldest(relay);
    PQsendQuery(conn, "SELECT 1");
    ck_assert(can_connect());
    ck_assert(!reports(held, POLLIN, QUIET_MS) && !reports(conn, POLLIN, 0));
    proxy_stall(relay, false);
    ck_assert(reports(held, POLLIN, LONG_WAIT_MS) && reports(conn, POLLIN, LONG_WAIT_MS));
    PQfinish(held);
}
END_TEST

START_TEST(refusing_spares_open_connections) {
    proxy_refuse(relay, true);
    ck_assert(!can_connect());
    ck_assert_int_eq(proxy_count(relay).accepted, 2);
    run_sql(conn, "SELECT 1");
    proxy_refuse(relay, false);
    ck_assert(can_connect());
}
END_TEST

START_TEST(a_reset_reaches_both_ends_though_a_child_holds_the_sockets) {
    if (fork() == 0) {
        pause(); /* until Check ends the test's process group */
    }
    proxy_reset_all(relay);
    ck_assert(reports(conn, POLLERR, LONG_WAIT_MS));
    WAIT_UNTIL(backend_count() == 0);
}
END_TEST

START_TEST(a_cut_comes_after_the_statement_ran) {
    const size_t reply_bytes = (size_t)_i * 7;
    proxy_cut_reply(relay, "TABLE cut", reply_bytes);
    run_sql(conn, "SELECT 'no marker'");
    PQsendQuery(conn, "CREATE TABLE cut (n int)");
    ck_assert(reports(conn, POLLERR, LONG_WAIT_MS));
    char reply[64];
    const ssize_t received = recv(PQsocket(conn), reply, sizeof reply, 0);
    ck_assert_uint_eq(received < 0 ? 0 : received, reply_bytes);
    ck_assert_str_eq(query_text(test_admin(), "SELECT to_regclass('cut')"), "cut");
}
END_TEST

Suite *test_suite(void) {
    Suite *const suite = suite_create("fault proxy");
    TCase *const tests = test_case(suite, "proxy");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, counts_sessions_cancels_bytes_and_round_trips);
    tcase_add_test(tests, passes_large_messages_both_ways);
    tcase_add_test(tests, delays_are_never_short);
    tcase_add_test(tests, a_stall_holds_bytes_and_closes);
    tcase_add_test(tests, single_connections_can_be_stalled);
    tcase_add_test(tests, refusing_spares_open_connections);
    tcase_add_test(tests, a_reset_reaches_both_ends_though_a_child_holds_the_sockets);
    tcase_add_loop_test(tests, a_cut_comes_after_the_statement_ran, 0, 2);
    return suite;
}
