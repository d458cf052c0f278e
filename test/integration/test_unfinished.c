/* Leases that end with work in progress, or after the borrower misused libpq. */
#include "backends.h"
#include "pools.h"
#include "proxy.h"

#include <fcntl.h>
#include <libpq/libpq-fs.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#define WRITE_SQL "INSERT INTO writes DEFAULT VALUES"

static void open_transaction(PGconn *conn) {
    run_sql(conn, "BEGIN; " WRITE_SQL);
}

static void failed_transaction(PGconn *conn) {
    PQclear(PQexec(conn, "BEGIN; " WRITE_SQL "; SAVEPOINT inner_part; SELECT 1 / 0"));
}

static void chained_transaction(PGconn *conn) {
    run_sql(conn, "BEGIN; COMMIT AND CHAIN; " WRITE_SQL);
}

static void running_statement(PGconn *conn) {
    ck_assert(PQsendQuery(conn, WRITE_SQL "; " ENDLESS_SQL));
    WAIT_UNTIL(backend_sleeps(PQbackendPID(conn)));
}

static void final_null_unread(PGconn *conn) {
    ck_assert(PQsendQuery(conn, "SELECT 1"));
    PQclear(PQgetResult(conn));
}

static void single_rows_unread(PGconn *conn) {
    ck_assert(PQsendQuery(conn, "SELECT generate_series(1, 1e9::int)") && PQsetSingleRowMode(conn));
    PQclear(PQgetResult(conn));
}

static void large_object_open(PGconn *conn) {
    run_sql(conn, "BEGIN; " WRITE_SQL);
    ck_assert_int_ge(lo_open(conn, lo_create(conn, InvalidOid), INV_WRITE), 0);
}

static void copy_in(PGconn *conn) {
    PQclear(PQexec(conn, "COPY writes FROM STDIN"));
    ck_assert_int_eq(PQputCopyData(conn, "1\n", 2), 1);
}

static void copy_out(PGconn *conn) {
    PQclear(PQexec(conn, "COPY (SELECT generate_series(1, 1e9::int)) TO STDOUT"));
}

static void pipe_in(PGconn *conn, const char *sql) {
    ck_assert(PQenterPipelineMode(conn));
    ck_assert(PQsendQueryParams(conn, sql, 0, NULL, NULL, NULL, NULL, 0));
}

static void pipe_and_read(PGconn *conn, const char *sql) {
    pipe_in(conn, sql);
    ck_assert(PQsendFlushRequest(conn) && PQflush(conn) == 0);
    drain_results(conn);
}

static void sync_pipeline(PGconn *conn) {
    ck_assert(PQpipelineSync(conn));
    PQclear(PQgetResult(conn));
}

static void pipeline_unsent(PGconn *conn) {
    pipe_in(conn, WRITE_SQL);
}

static void pipeline_unsynced(PGconn *conn) {
    pipe_and_read(conn, WRITE_SQL);
}

static void pipeline_exited_unsynced(PGconn *conn) {
    pipe_and_read(conn, WRITE_SQL);
    ck_assert(PQexitPipelineMode(conn));
}

static void pipeline_failed(PGconn *conn) {
    pipe_and_read(conn, "SELECT 1 / 0");
    (void)PQexitPipelineMode(conn);
}

static void pipeline_synced_only_earlier(PGconn *conn) {
    pipe_and_read(conn, "SELECT 1");
    sync_pipeline(conn);
    pipeline_exited_unsynced(conn);
}

static void pipeline_finished(PGconn *conn) {
    pipe_and_read(conn, "SELECT 1 / 0");
    sync_pipeline(conn);
    ck_assert(PQexitPipelineMode(conn));
}

static void copy_finished(PGconn *conn) {
    copy_in(conn);
    ck_assert_int_eq(PQputCopyEnd(conn, "changed my mind"), 1);
    drain_results(conn);
}

#define WORK(function, status)                                                                     \
    { #function, function, status }

static const struct {
    const char *name;
    void (*leave)(PGconn *conn);
    pqpool_status status;
} works[] = {
    WORK(open_transaction, PQPOOL_EROLLEDBACK),
    WORK(failed_transaction, PQPOOL_EROLLEDBACK),
    WORK(chained_transaction, PQPOOL_EROLLEDBACK),
    WORK(large_object_open, PQPOOL_EROLLEDBACK),
    WORK(running_statement, PQPOOL_EUNCERTAIN),
    WORK(final_null_unread, PQPOOL_EUNCERTAIN),
    WORK(single_rows_unread, PQPOOL_EUNCERTAIN),
    WORK(copy_in, PQPOOL_EUNCERTAIN),
    WORK(copy_out, PQPOOL_EUNCERTAIN),
    WORK(pipeline_unsent, PQPOOL_EUNCERTAIN),
    WORK(pipeline_unsynced, PQPOOL_EUNCERTAIN),
    WORK(pipeline_exited_unsynced, PQPOOL_EUNCERTAIN),
    WORK(pipeline_failed, PQPOOL_EUNCERTAIN),
    WORK(pipeline_synced_only_earlier, PQPOOL_EUNCERTAIN),
    WORK(pipeline_finished, PQPOOL_OK),
    WORK(copy_finished, PQPOOL_OK),
};

static void assert_ready_for_use(PGconn *conn) {
    ck_assert_int_eq(PQtransactionStatus(conn), PQTRANS_IDLE);
    ck_assert_int_eq(PQpipelineStatus(conn), PQ_PIPELINE_OFF);
    run_sql(conn, "BEGIN; COMMIT"); /* would commit an inherited write */
}

static const char *const reset_options[] = {"", "reset=off", "session_sql='SELECT 1'"};

START_TEST(unfinished_work_is_reported_and_never_committed) {
    run_sql(test_admin(), "CREATE TABLE writes (id int)");
    pqpool *pool = open_logged_pool(test_conninfo(), format("max_size=1 %s", reset_options[_i]));
    uint64_t rollbacks = 0;
    uint64_t closes = 0;
    for (int i = 0; i < COUNT_OF(works); i++) {
        pqpool_lease lease = borrow(pool);
        const int pid = PQbackendPID(lease.conn);
        works[i].leave(lease.conn);
        const pqpool_status status = pqpool_release(&lease);
        ck_assert_msg(status == works[i].status, "%s: %s", works[i].name, pqpool_strerror(status));
        rollbacks += status == PQPOOL_EROLLEDBACK;
        closes += status == PQPOOL_EUNCERTAIN;

        lease = borrow(pool);
        assert_ready_for_use(lease.conn);
        const bool reused = PQbackendPID(lease.conn) == pid;
        ck_assert_msg(reused == (status != PQPOOL_EUNCERTAIN), "%s", works[i].name);
        ASSERT_OK(pqpool_release(&lease));
        WAIT_UNTIL(reused || !backend_exists(pid));
        ck_assert_msg(rows_in("writes") == 0, "%s was committed", works[i].name);
    }
    ck_assert_uint_eq(stats_of(pool).rollbacks, rollbacks);
    ck_assert_uint_eq(closed_by(pool, PQPOOL_CLOSE_UNFINISHED), closes);
    close_pool(pool);
}
END_TEST

START_TEST(pipeline_mode_without_a_query_is_not_passed_on) {
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=1");
    pqpool_lease lease = borrow(pool);
    ck_assert(PQenterPipelineMode(lease.conn));
    pqpool_release(&lease);
    lease = borrow(pool);
    assert_ready_for_use(lease.conn);
    ASSERT_OK(pqpool_release(&lease));
    close_pool(pool);
}
END_TEST

START_TEST(an_abandoned_transaction_frees_its_locks_without_another_borrow) {
    pqpool *pool = open_logged_pool(test_conninfo(), format("max_size=1 %s", reset_options[_i]));
    pqpool_lease lease = borrow(pool);
    run_sql(lease.conn, "BEGIN; SELECT pg_advisory_xact_lock(1)");
    ASSERT_STATUS(pqpool_release(&lease), PQPOOL_EROLLEDBACK);
    WAIT_UNTIL(advisory_locks() == 0);
    close_pool(pool);
}
END_TEST

/* Both PQsetnonblocking and PQfinish would wait for this output to leave. */
START_TEST(unflushed_output_blocks_neither_release_nor_the_slot) {
    enum { CHUNK = 1 << 16 };
    run_sql(test_admin(), "CREATE TABLE writes (id text)");
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool = open_logged_pool(proxy_conninfo(link), PATIENT "max_size=1");
    pqpool_lease lease = borrow(pool);
    copy_in(lease.conn);
    proxy_stall_oldest(link);
    ck_assert_int_eq(PQsetnonblocking(lease.conn, 1), 0);
    const char *chunk = format("%0*d", CHUNK, 0);
    struct pollfd room = {.fd = PQsocket(lease.conn), .events = POLLOUT};
    while (PQflush(lease.conn) == 0 || poll(&room, 1, 20) == 1) {
        ck_assert_int_eq(PQputCopyData(lease.conn, chunk, CHUNK), 1);
    }
    ASSERT_STATUS(pqpool_release(&lease), PQPOOL_EUNCERTAIN);
    ck_assert_str_eq(text_on_lease(pool, "SELECT 1"), "1");
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

START_TEST(a_borrowers_pqreset_does_not_cost_later_borrowers_their_set_up) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=1 session_sql='SET app.kept = yes'");
    ASSERT_OK(pqpool_declare(pool, "declared", "SELECT 1", 0, NULL, NULL));
    pqpool_lease lease = borrow(pool);
    PQreset(lease.conn);
    ck_assert_int_eq(PQstatus(lease.conn), CONNECTION_OK);
    ASSERT_OK(pqpool_release(&lease));

    ck_assert_str_eq(text_on_lease(pool, "SHOW app.kept"), "yes");
    run_on_lease(pool, "EXECUTE declared");
    WAIT_UNTIL(backend_count() == 1);
    close_pool(pool);
}
END_TEST

START_TEST(a_wrong_pqfinish_is_reported_and_replaced) {
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=1");
    for (int round = 0; round < 3; round++) {
        pqpool_lease lease = borrow(pool);
        if (round > 0) {
            run_sql(lease.conn, "BEGIN");
        }
        PQfinish(lease.conn);
        if (round == 2) {
            ck_assert_ptr_null(pqpool_detach(&lease));
            pqpool_discard(&lease);
        } else {
            ASSERT_STATUS(pqpool_release(&lease), PQPOOL_EMISUSE);
        }
        ck_assert_str_eq(text_on_lease(pool, "SELECT 1"), "1");
    }
    ck_assert_uint_eq(stats_of(pool).total, 1);
    WAIT_UNTIL(logged("PQfinish") > 0);
    close_pool(pool);
}
END_TEST

static void close_by_hand(PGconn *conn, bool reconnect) {
    if (reconnect) {
        PQreset(conn);
    } else {
        PQfinish(conn);
    }
}

/* The duplicate makes sure that the pool sees the server's hang-up before the release. */
START_TEST(a_hang_up_that_the_borrower_caused_is_no_broken_connection) {
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=1");
    pqpool_lease lease = borrow(pool);
    const int duplicate = dup(PQsocket(lease.conn));
    close_by_hand(lease.conn, _i);
    WAIT_UNTIL(pqpool_wait_ready(pool, 0, NULL) != PQPOOL_OK);
    pqpool_release(&lease);
    WAIT_UNTIL(stats_of(pool).closed == 1);
    ck_assert_uint_eq(closed_by(pool, PQPOOL_CLOSE_DISCARDED), 1);
    close(duplicate);
    close_pool(pool);
}
END_TEST

START_TEST(a_late_hang_up_does_not_end_the_next_connection) {
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool = open_logged_pool(proxy_conninfo(link), PATIENT "max_size=2 min_idle=0");
    pqpool_lease oldest = borrow(pool);
    pqpool_lease other = borrow(pool);
    const int duplicate = dup(PQsocket(oldest.conn));
    proxy_stall_oldest(link);
    close_by_hand(oldest.conn, _i);
    pqpool_release(&oldest);
    pqpool_lease next = borrow(pool);
    shutdown(duplicate, SHUT_RDWR);

    /* The pool sees hang-ups in order, so once it has closed this one it has seen that one. */
    const int pid = PQbackendPID(other.conn);
    ASSERT_OK(pqpool_release(&other));
    kill_backend(pid);
    WAIT_UNTIL(closed_by(pool, PQPOOL_CLOSE_BROKEN) == 1);
    const int next_pid = PQbackendPID(next.conn);
    ASSERT_OK(pqpool_release(&next));
    ck_assert_int_eq(next_backend(pool), next_pid);
    close(duplicate);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

/* libpq closes the descriptor on PQfinish and on a broken link; the number is then anyone's. */
START_TEST(a_reused_descriptor_number_is_left_alone) {
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=1 min_idle=0");
    int pair[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    pqpool_lease lease = borrow(pool);
    const int number = PQsocket(lease.conn);
    const pqpool_lease copy = lease;
    if (_i == 0) {
        PQfinish(lease.conn);
    } else {
        kill_backend(PQbackendPID(lease.conn));
        while (PQconsumeInput(lease.conn)) {
        }
    }
    ck_assert_int_eq(fcntl(pair[0], F_DUPFD, number), number);

    pqpool_set_deadline(&lease, 1);
    pqpool_cancel(&copy);
    pause_ms(50);
    pqpool_close(pool, 0);
    pqpool_release(&lease);
    pqpool_free(pool);

    char byte = 'x';
    ck_assert_int_eq(send(number, &byte, 1, MSG_NOSIGNAL), 1);
    char received[8];
    ck_assert_int_eq(read(pair[1], received, sizeof received), 1);
    close(number);
    close(pair[0]);
    close(pair[1]);
}
END_TEST

START_TEST(output_left_in_blocking_mode_does_not_block_release) {
    run_sql(test_admin(), "CREATE TABLE writes (id text)");
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool = open_logged_pool(proxy_conninfo(link), PATIENT "max_size=1");
    pqpool_lease lease = borrow(pool);
    copy_in(lease.conn); /* which leaves bytes in libpq's buffer */
    proxy_stall_oldest(link);
    static const char filler[1 << 16];
    for (int full = 0; full < 3; pause_ms(20)) {
        full++;
        while (send(PQsocket(lease.conn), filler, sizeof filler, MSG_NOSIGNAL) > 0) {
            full = 0;
        }
    }
    ASSERT_STATUS(pqpool_release(&lease), PQPOOL_EUNCERTAIN);
    ck_assert_str_eq(text_on_lease(pool, "SELECT 1"), "1");
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("unfinished");
    TCase *tests = test_case(suite, "unfinished");
    tcase_add_loop_test(tests, unfinished_work_is_reported_and_never_committed, 0,
                        COUNT_OF(reset_options));
    tcase_add_test(tests, pipeline_mode_without_a_query_is_not_passed_on);
    tcase_add_loop_test(tests, an_abandoned_transaction_frees_its_locks_without_another_borrow, 0,
                        COUNT_OF(reset_options));
    tcase_add_test(tests, unflushed_output_blocks_neither_release_nor_the_slot);
    tcase_add_test(tests, a_borrowers_pqreset_does_not_cost_later_borrowers_their_set_up);
    tcase_add_test(tests, a_wrong_pqfinish_is_reported_and_replaced);
    tcase_add_loop_test(tests, a_hang_up_that_the_borrower_caused_is_no_broken_connection, 0, 2);
    tcase_add_loop_test(tests, a_late_hang_up_does_not_end_the_next_connection, 0, 2);
    tcase_add_loop_test(tests, a_reused_descriptor_number_is_left_alone, 0, 2);
    tcase_add_test(tests, output_left_in_blocking_mode_does_not_block_release);
    return suite;
}
