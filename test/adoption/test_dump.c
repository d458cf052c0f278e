/* pqpool_dump tells an operator who holds what, who waits, and why. */
#include "fixtures.h"
#include "proxy.h"
#include "reports.h"

#include <stdatomic.h>
#include <stdlib.h>

static const char *row_of(const char *dump, int pid) {
    return line_with(dump, format(" %d ", pid));
}

START_TEST(each_connection_and_waiter_is_shown) {
    pqpool *pool = open_pool(test_conninfo(), "name=orders max_size=2 min_idle=2");
    pqpool_lease holder;
    ASSERT_OK(pqpool_acquire_at(pool, &holder, NULL, "checkout.c:12"));
    ASSERT_OK(pqpool_label(&holder, "POST /pay"));
    const int held_pid = PQbackendPID(holder.conn);
    int idle_pid = 0;
    for (int i = 0; i < 777; i++) {
        PQPOOL_SCOPED pqpool_lease lease = borrow(pool);
        pqpool_label(&lease, "long gone");
        idle_pid = PQbackendPID(lease.conn);
    }
    const char *dump = dump_of(pool);
    ASSERT_CONTAINS(line_with(dump, "orders"), "1 active, 1 idle");
    ASSERT_CONTAINS(row_of(dump, idle_pid), "idle");
    ASSERT_CONTAINS(row_of(dump, idle_pid), " 777");
    ck_assert_ptr_null(strstr(dump, "long gone"));
    const char *held = row_of(dump, held_pid);
    ASSERT_CONTAINS(held, "active");
    ASSERT_CONTAINS(held, format(":%s ", PQport(holder.conn)));
    ASSERT_CONTAINS(held, "checkout.c:12");
    ASSERT_CONTAINS(held, "POST /pay");

    pqpool_lease second = borrow(pool);
    pqpool_loop *loop = pqpool_loop_open(pool, NULL);
    for (int i = 0; i < 5000; i++) {
        pqpool_loop_acquire_at(loop, PQPOOL_FOREVER, NULL, NULL, NULL,
                               i ? "late.c:2" : "first.c:1");
    }
    dump = dump_of(pool);
    ck_assert_msg(strstr(dump, "long gone") == NULL, "a label outlived its lease");
    ASSERT_CONTAINS(line_with(dump, "waiters"), "5000");
    ASSERT_CONTAINS(dump, "first.c:1");
    ck_assert_msg(strlen(dump) < 5000, "a long queue drowns the report");
    pqpool_loop_free(loop);
    pqpool_release(&second);
    pqpool_release(&holder);
    ASSERT_OK(pqpool_close(pool, LONG_WAIT_MS));
    ASSERT_CONTAINS(dump_of(pool), "closed");
    pqpool_free(pool);
}
END_TEST

START_TEST(the_last_connect_error_is_shown) {
    pqpool_error err;
    pqpool *pool = pqpool_open(test_conninfo(), "dbname=no_such_database min_idle=0", &err);
    ASSERT_CONTAINS(line_with(dump_of(pool), "last connect error"), "none");
    ASSERT_GIVES(pqpool_wait_ready(pool, LONG_WAIT_MS, &err), PQPOOL_EREJECTED, err);
    ASSERT_CONTAINS(line_with(dump_of(pool), "last connect error"), "no_such_database");
    close_pool(pool);
}
END_TEST

static long suggested_size(pqpool *pool) {
    return strtol(strchr(line_with(dump_of(pool), "Little's law"), '=') + 1, NULL, 10);
}

START_TEST(the_suggested_size_follows_the_load) {
    enum { BUSY = 6 };
    pqpool *pool = open_pool(test_conninfo(), "max_size=20 min_idle=6");
    ck_assert_int_eq(suggested_size(pool), 1);
    /* Six in use all the time, so the mean since the pool opened climbs towards six. */
    long size = 0;
    for (const double give_up_ms = now_ms() + LONG_WAIT_MS; size < BUSY && now_ms() < give_up_ms;) {
        pqpool_lease leases[BUSY];
        for (int i = 0; i < BUSY; i++) {
            leases[i] = borrow(pool);
            run_sql(leases[i].conn, "SELECT 1");
        }
        pause_ms(50);
        for (int i = 0; i < BUSY; i++) {
            pqpool_release(&leases[i]);
        }
        size = suggested_size(pool);
    }
    ck_assert_int_ge(size, BUSY);
    ck_assert_int_le(size, BUSY + 2);
    close_pool(pool);
}
END_TEST

/* Leases that never end are the usual reason to ask for a dump. */
START_TEST(the_suggested_size_counts_leases_that_are_still_out) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=3 min_idle=3");
    pqpool_lease leases[] = {borrow(pool), borrow(pool), borrow(pool)};
    WAIT_UNTIL(suggested_size(pool) >= 3);
    for (int i = 0; i < COUNT_OF(leases); i++) {
        pqpool_release(&leases[i]);
    }
    close_pool(pool);
}
END_TEST

/* The server rejects invalid UTF-8, so it can be the judge. */
static void assert_plain_text(const char *text) {
    for (const char *at = text; *at != '\0'; at++) {
        ck_assert_msg((unsigned char)*at >= ' ' || *at == '\n', "a control character in: %s", text);
    }
    ck_assert_msg(strstr(text, "\nforged") == NULL, "a forged line in: %s", text);
    PGresult *result = PQexecParams(test_admin(), "SELECT convert_from($1, 'UTF8')", 1, NULL, &text,
                                    (const int[]){(int)strlen(text)}, (const int[]){1}, 0);
    ck_assert_msg(PQresultStatus(result) == PGRES_TUPLES_OK, "invalid UTF-8 in: %s", text);
    PQclear(result);
}

static void keep_log_line(void *last_line, pqpool_log_level level, const char *message) {
    (void)level;
    *(const char *_Atomic *)last_line = format("%s", message);
}

#define AWKWARD "\"%s%n\"\nforged\r\x1b[2J caf\xe9"

START_TEST(names_and_labels_stay_text_in_dumps_errors_and_logs) {
    const char *_Atomic log_line = NULL;
    pqpool *pool = create_pool(test_conninfo(), "max_size=2 name='" AWKWARD "'",
                               &(pqpool_hooks){.context = &log_line, .log = keep_log_line});
    pqpool_lease leases[] = {borrow(pool), borrow(pool)};
    pqpool_label(&leases[0], AWKWARD);
    /* The 63 bytes that are kept end inside the last character. */
    pqpool_label(&leases[1], format("%062d池", 0));
    pqpool_error err;
    ASSERT_GIVES(pqpool_acquire_timed(pool, 0, &(pqpool_lease){0}, &err), PQPOOL_ETIMEOUT, err);
    log_line = NULL;
    run_sql(leases[0].conn, "BEGIN");
    const char *dump = dump_of(pool);
    pqpool_release(&leases[0]);
    WAIT_UNTIL(atomic_load(&log_line) != NULL);

    const char *outputs[] = {dump, err.message, log_line};
    for (int i = 0; i < COUNT_OF(outputs); i++) {
        ASSERT_CONTAINS(outputs[i], "%s%n");
        assert_plain_text(outputs[i]);
    }
    pqpool_release(&leases[1]);
    close_pool(pool);
}
END_TEST

START_TEST(a_silent_server_delays_no_report) {
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool = open_logged_pool(proxy_conninfo(link), "validation_timeout=10min");
    pqpool_lease lease = borrow(pool);
    const int pid = PQbackendPID(lease.conn);
    run_sql(lease.conn, "SELECT 1");
    WAIT_UNTIL(stats_of(pool).idle == 1);
    proxy_stall(link, true);
    pqpool_release(&lease);
    ASSERT_OK(pqpool_set(pool, "min_idle", "3", NULL));
    WAIT_UNTIL(proxy_count(link).accepted > 2);
    const char *dump = dump_of(pool);
    ASSERT_CONTAINS(row_of(dump, pid), "resetting");
    ASSERT_CONTAINS(line_with(dump, "connecting:"), format(":%d", proxy_port(link)));
    ASSERT_CONTAINS(metrics_of(&pool, 1), "state=\"connecting\"} 1");
    proxy_stall(link, false);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("dump");
    TCase *tests = test_case(suite, "dump");
    tcase_add_test(tests, each_connection_and_waiter_is_shown);
    tcase_add_test(tests, the_last_connect_error_is_shown);
    tcase_add_test(tests, the_suggested_size_follows_the_load);
    tcase_add_test(tests, the_suggested_size_counts_leases_that_are_still_out);
    tcase_add_test(tests, names_and_labels_stay_text_in_dumps_errors_and_logs);
    tcase_add_test(tests, a_silent_server_delays_no_report);
    return suite;
}
