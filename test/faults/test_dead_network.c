/* Packets that vanish, on the loopback of a network namespace that only this program sees. */
#include "scene.h"

#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* The link counts as dead after 1 + 1 * 2 seconds. */
#define IMPATIENT "keepalives_idle=1 keepalives_interval=1 keepalives_count=2"

enum { DEAD_AFTER_MS = 3000, NOTICED_WITHIN_MS = 10000 };

static cluster *server;

static bool nft(const char *commands) {
    char *const arguments[] = {"nft", (char *)commands, NULL};
    pid_t child;
    int status;
    return posix_spawnp(&child, "nft", NULL, NULL, arguments, environ) == 0 &&
           waitpid(child, &status, 0) == child && status == 0;
}

static bool raise_loopback(void) {
    const int fd = socket(AF_INET, SOCK_DGRAM, 0);
    const bool up =
        ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP}) == 0;
    close(fd);
    return up;
}

static bool enter_namespace(void) {
    return unshare(CLONE_NEWNET) == 0 && raise_loopback() && nft("add table inet test") &&
           nft("add chain inet test in { type filter hook input priority 0; }");
}

/* On arrival, so that the sender believes that its packets left. */
static void drop_packets(int port) {
    ck_assert(nft(format("add rule inet test in tcp dport %d drop; "
                         "add rule inet test in tcp sport %d drop",
                         port, port)));
}

static void pass_packets(void) {
    ck_assert(nft("flush chain inet test in"));
}

static pqpool *impatient_pool(void) {
    return open_logged_pool(format("%s " IMPATIENT, cluster_conninfo(server)),
                            "max_size=1 acquire_timeout=15s connect_timeout=1s");
}

static void heal_and_close(pqpool *pool) {
    pass_packets();
    WAIT_UNTIL(select_one(pool, NULL) == PQPOOL_OK);
    close_pool(pool);
}

static int socket_option(const PGconn *conn, int level, int name) {
    int value = -1;
    ck_assert_int_eq(getsockopt(PQsocket(conn), level, name, &value, &(socklen_t){sizeof value}),
                     0);
    return value;
}

static const struct {
    const char *keywords;
    int idle_s, interval_s, count;
} KEEPALIVES[] = {{"", 30, 10, 3}, {"keepalives_idle=7", 7, 10, 3}, {IMPATIENT, 1, 1, 2}};

START_TEST(keepalives_are_on_and_the_conninfo_overrides_them) {
    pqpool *pool =
        open_logged_pool(format("%s %s", cluster_conninfo(server), KEEPALIVES[_i].keywords), "");
    pqpool_lease lease = borrow(pool);
    ck_assert_int_eq(socket_option(lease.conn, SOL_SOCKET, SO_KEEPALIVE), 1);
    ck_assert_int_eq(socket_option(lease.conn, IPPROTO_TCP, TCP_KEEPIDLE), KEEPALIVES[_i].idle_s);
    ck_assert_int_eq(socket_option(lease.conn, IPPROTO_TCP, TCP_KEEPINTVL),
                     KEEPALIVES[_i].interval_s);
    ck_assert_int_eq(socket_option(lease.conn, IPPROTO_TCP, TCP_KEEPCNT), KEEPALIVES[_i].count);
    ck_assert_int_eq(socket_option(lease.conn, IPPROTO_TCP, TCP_USER_TIMEOUT), 0);
    pqpool_release(&lease);
    close_pool(pool);
}
END_TEST

/* Unacknowledged data turns keepalives off: the kernel alone would retry for 15 minutes. */
START_TEST(a_borrower_who_sends_into_a_black_hole_is_freed) {
    pqpool *pool = impatient_pool();
    pqpool_lease lease = borrow(pool);
    drop_packets(cluster_port(server));
    const double began_ms = now_ms();
    PQclear(PQexec(lease.conn, "SELECT 1"));
    ck_assert_double_lt(now_ms() - began_ms, NOTICED_WITHIN_MS);
    ck_assert_int_eq(PQstatus(lease.conn), CONNECTION_BAD);
    ck_assert_int_eq(pqpool_release(&lease), PQPOOL_EUNAVAILABLE);
    heal_and_close(pool);
}
END_TEST

START_TEST(exec_into_a_black_hole_is_uncertain) {
    pqpool *pool = impatient_pool();
    drop_packets(cluster_port(server));
    const double began_ms = now_ms();
    ck_assert_int_eq(select_one(pool, NULL), PQPOOL_EUNCERTAIN);
    ck_assert_double_lt(now_ms() - began_ms, NOTICED_WITHIN_MS);
    heal_and_close(pool);
}
END_TEST

START_TEST(keepalives_free_a_waiting_borrower_and_drop_an_idle_connection) {
    pqpool *idle = impatient_pool();
    pqpool *pool = impatient_pool();
    pqpool_lease lease = borrow(pool);
    start_long_statement(server, &lease);
    drop_packets(cluster_port(server));
    const double began_ms = now_ms();
    pending_sqlstate(lease.conn);
    ck_assert_int_eq(PQstatus(lease.conn), CONNECTION_BAD);
    WAIT_UNTIL(closed_by(idle, PQPOOL_CLOSE_BROKEN) == 1);
    ck_assert_double_lt(now_ms() - began_ms, NOTICED_WITHIN_MS);
    pqpool_release(&lease);
    heal_and_close(pool);
    heal_and_close(idle);
}
END_TEST

START_TEST(a_short_loss_is_ridden_out) {
    pqpool *pool = open_logged_pool(cluster_conninfo(server), "max_size=1");
    pqpool_lease lease = borrow(pool);
    drop_packets(cluster_port(server));
    ck_assert_int_eq(PQsendQuery(lease.conn, "SELECT 1"), 1);
    pause_ms(2500);
    pass_packets();
    pending_sqlstate(lease.conn);
    run_sql(lease.conn, "SELECT 1");
    ck_assert_int_eq(pqpool_release(&lease), PQPOOL_OK);
    close_pool(pool);
}
END_TEST

/* The server reads nothing while it sleeps, so the sender sits on a full window. */
START_TEST(a_copy_that_the_server_holds_up_is_not_taken_for_dead) {
    static char rows[1 << 16];
    memset(rows, 'x', sizeof rows - 1);
    rows[sizeof rows - 1] = '\n';
    pqpool *pool = impatient_pool();
    pqpool_lease lease = borrow(pool);
    run_sql(lease.conn,
            format("CREATE TEMP TABLE sink (line text);"
                   "CREATE FUNCTION pg_temp.nap() RETURNS trigger LANGUAGE plpgsql AS "
                   "'BEGIN PERFORM pg_sleep(%d); RETURN NULL; END';"
                   "CREATE TRIGGER nap BEFORE INSERT ON sink EXECUTE FUNCTION pg_temp.nap()",
                   DEAD_AFTER_MS / 1000 + 2));
    const double began_ms = now_ms();
    PQclear(PQexec(lease.conn, "COPY sink FROM STDIN"));
    for (int count = 0; count < 400; count++) {
        ck_assert_int_eq(PQputCopyData(lease.conn, rows, sizeof rows), 1);
    }
    ck_assert_double_gt(now_ms() - began_ms, DEAD_AFTER_MS);
    ck_assert_int_eq(PQputCopyEnd(lease.conn, NULL), 1);
    pending_sqlstate(lease.conn);
    ck_assert_int_eq(query_long(lease.conn, "SELECT count(*) FROM sink"), 400);
    ck_assert_int_eq(pqpool_release(&lease), PQPOOL_OK);
    close_pool(pool);
}
END_TEST

START_TEST(a_host_that_vanishes_is_left_for_the_next) {
    proxy *doomed = proxy_create(cluster_conninfo(server));
    const char *conninfo = two_hosts(format("%s " IMPATIENT, cluster_conninfo(server)),
                                     proxy_port(doomed), cluster_port(server));
    pqpool *pool = open_logged_pool(conninfo, "max_size=4 min_idle=4 acquire_timeout=15s");
    drop_packets(proxy_port(doomed));
    crowd *caller = crowd_start(pool, 1, select_one, 1);
    crowd_await(caller, 20);
    ck_assert_int_le(crowd_stop(caller).failures, 1);
    heal_and_close(pool);
    proxy_destroy(doomed);
}
END_TEST

/* Left to the kernel, the pauses between SYNs would grow, and the server's return go unseen. */
START_TEST(an_unanswered_dial_is_made_afresh) {
    drop_packets(cluster_port(server));
    pqpool *pool = start_pool(cluster_conninfo(server), "max_size=1 connect_timeout=10min", NULL);
    WAIT_UNTIL(stats_of(pool).connect_failures >= 2);
    heal_and_close(pool);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("dead network");
    if (!can_start_servers("dead networks")) {
        return suite;
    }
    const bool isolated = enter_namespace();
    server = cluster_create(NULL);
    TCase *tests = test_case(suite, "keepalives");
    tcase_add_loop_test(tests, keepalives_are_on_and_the_conninfo_overrides_them, 0,
                        COUNT_OF(KEEPALIVES));
    tcase_add_test(tests, a_copy_that_the_server_holds_up_is_not_taken_for_dead);
    if (!isolated) {
        test_skip("dropped packets", "they need nft and the right to make a network namespace");
        return suite;
    }
    tests = test_case(suite, "dropped packets");
    tcase_add_checked_fixture(tests, pass_packets, NULL);
    tcase_add_test(tests, a_borrower_who_sends_into_a_black_hole_is_freed);
    tcase_add_test(tests, an_unanswered_dial_is_made_afresh);
    tcase_add_test(tests, exec_into_a_black_hole_is_uncertain);
    tcase_add_test(tests, keepalives_free_a_waiting_borrower_and_drop_an_idle_connection);
    tcase_add_test(tests, a_short_loss_is_ridden_out);
    tcase_add_test(tests, a_host_that_vanishes_is_left_for_the_next);
    return suite;
}
