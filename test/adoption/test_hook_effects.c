/* What each hook is given, and what becomes of the things that it does. */
#include "fixtures.h"
#include "idle_hooks.h"
#include "script.h"

#include <stdatomic.h>

static bool run_context_as_sql(void *sql, PGconn *conn, const pqpool_connection_info *info) {
    (void)info;
    PQclear(PQexec(conn, sql));
    return true;
}

static pqpool_status first_acquire(const pqpool_hooks *hooks, pqpool_error *err) {
    pqpool *pool = start_pool(test_conninfo(), NULL, hooks);
    pqpool_lease lease;
    const pqpool_status status = pqpool_acquire_timed(pool, LONG_WAIT_MS, &lease, err);
    pqpool_release(&lease);
    close_pool(pool);
    return status;
}

static const struct {
    const char *sql;
    const char *advice;
} lost_at_reset[] = {{"SET work_mem = '7MB'", "session_sql"},
                     {"LISTEN news", "session_sql"},
                     {"PREPARE mine AS SELECT 1", "pqpool_declare"},
                     {"BEGIN", "on_connect"}};

START_TEST(on_connect_may_not_do_what_a_reset_would_undo) {
    const pqpool_hooks hooks = {.context = (void *)lost_at_reset[_i].sql,
                                .on_connect = run_context_as_sql,
                                .log = capture_log};
    pqpool_error err;
    ASSERT_GIVES(first_acquire(&hooks, &err), PQPOOL_ECONFIG, err);
    ASSERT_CONTAINS(err.message, lost_at_reset[_i].advice);
}
END_TEST

static void ignore_text(void *context, const char *message) {
    (void)context, (void)message;
}

static bool set_notice_processor(void *context, PGconn *conn, const pqpool_connection_info *info) {
    (void)info;
    PQsetNoticeProcessor(conn, ignore_text, context);
    return true;
}

START_TEST(on_connect_may_not_set_a_notice_hook) {
    pqpool_error err;
    ASSERT_GIVES(first_acquire(
                     &(pqpool_hooks){.on_connect = set_notice_processor, .log = capture_log}, &err),
                 PQPOOL_ECONFIG, err);
    ASSERT_CONTAINS(err.message, "on_notice");
}
END_TEST

static bool be_verbose(void *context, PGconn *conn, const pqpool_connection_info *info) {
    (void)context;
    PQsetErrorVerbosity(conn, PQERRORS_VERBOSE);
    return query_long(conn, "SELECT pg_backend_pid()") == info->backend_pid && info->uses == 0;
}

static void count_notice(void *count, const PGresult *notice) {
    *(int *)count += strcmp(PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY), "hello") == 0;
}

START_TEST(client_side_set_up_holds_for_every_borrower) {
    int notices = 0;
    const pqpool_hooks hooks = {
        .context = &notices, .on_connect = be_verbose, .on_notice = count_notice};
    pqpool *pool = create_pool(test_conninfo(), "max_size=1", &hooks);
    for (int i = 1; i <= 3; i++) {
        PQPOOL_SCOPED pqpool_lease lease = borrow(pool);
        run_sql(lease.conn, "DO $$ BEGIN RAISE NOTICE 'hello'; END $$");
        ck_assert_int_eq(notices, i);
        ck_assert_int_eq(PQsetErrorVerbosity(lease.conn, PQERRORS_TERSE), PQERRORS_VERBOSE);
        PQsetNoticeReceiver(lease.conn, ignore_notice, NULL);
    }
    close_pool(pool);
}
END_TEST

static bool set_tenant(void *context, PGconn *conn, const pqpool_connection_info *info) {
    (void)context, (void)info;
    const char *before = query_text(conn, "SELECT current_setting('app.tenant', true)");
    ck_assert_str_ne(before, "from hook");
    run_sql(conn, "SET app.tenant = 'from hook'");
    return true;
}

START_TEST(what_on_borrow_does_is_part_of_the_lease) {
    pqpool *pool =
        create_in_mode(_i, test_conninfo(), "", &(pqpool_hooks){.on_borrow = set_tenant});
    pqpool_lease lease = borrow(pool);
    pqpool_release(&lease);
    ck_assert_str_eq(exec_text(pool, "SHOW app.tenant"), "from hook");
    script body = {.sql = {"SHOW app.tenant"}};
    ASSERT_OK(pqpool_transact(pool, NULL, run_script, &body, NULL));
    ck_assert_str_eq(body.last_value, "from hook");

    pqpool_loop *loop = pqpool_loop_open(pool, NULL);
    pqpool_loop_acquire(loop, PQPOOL_FOREVER, NULL, NULL, NULL);
    pqpool_completion done;
    WAIT_UNTIL(pqpool_loop_collect(loop, &done));
    ck_assert_str_eq(query_text(done.lease.conn, "SHOW app.tenant"), "from hook");
    pqpool_release(&done.lease);
    pqpool_loop_free(loop);
    close_pool(pool);
}
END_TEST

START_TEST(an_on_borrow_that_refuses_everything_ends_in_a_timeout) {
    pqpool *pool = create_pool(test_conninfo(), "",
                               &(pqpool_hooks){.on_borrow = refuse_connection, .log = capture_log});
    pqpool_error err;
    pqpool_lease lease;
    ck_assert_int_ne(pqpool_acquire_timed(pool, 100, &lease, &err), PQPOOL_OK);
    ck_assert_ptr_null(lease.conn);
    ASSERT_CONTAINS(err.message, "on_borrow");
    close_pool(pool);
}
END_TEST

static bool read_and_overwrite_tenant(void *seen, PGconn *conn,
                                      const pqpool_connection_info *info) {
    (void)info;
    *(const char **)seen = query_text(conn, "SHOW app.tenant");
    run_sql(conn, "SET app.tenant = 'from hook'");
    return true;
}

START_TEST(on_return_sees_the_borrowers_session_and_is_reset_too) {
    const char *seen = NULL;
    pqpool *pool =
        create_pool(test_conninfo(), "max_size=1",
                    &(pqpool_hooks){.context = &seen, .on_return = read_and_overwrite_tenant});
    pqpool_lease lease = borrow(pool);
    run_sql(lease.conn, "SET app.tenant = 'acme'");
    pqpool_release(&lease);
    ck_assert_pstr_eq(seen, "acme");
    for (int i = 0; i < 2; i++) {
        ck_assert_str_eq(exec_text(pool, "SHOW app.tenant"), "");
    }
    close_pool(pool);
}
END_TEST

START_TEST(validate_replaces_validation_sql_and_leaves_nothing_behind) {
    create_notes();
    const pqpool_hooks hooks = {
        .context = "SET app.tenant = 'left'; SELECT nextval('runs'), pg_advisory_lock(1); BEGIN",
        .validate = run_context_as_sql};
    pqpool *pool = create_in_mode(MODE_EVERYTHING, test_conninfo(),
                                  "validation_interval=20ms validation_sql='SELECT 1 / 0'", &hooks);
    WAIT_UNTIL(run_count() >= 2);
    assert_session_is_fresh(pool, MODE_EVERYTHING);
    ck_assert_uint_eq(stats_of(pool).closed, 0);
    close_pool(pool);
}
END_TEST

START_TEST(validate_is_held_to_validation_timeout) {
    const pqpool_hooks hooks = {
        .context = ENDLESS_SQL, .validate = run_context_as_sql, .log = capture_log};
    pqpool *pool = create_pool(
        test_conninfo(), "max_size=1 validation_interval=50ms validation_timeout=100ms", &hooks);
    WAIT_UNTIL(closed_by(pool, PQPOOL_CLOSE_VALIDATION) > 0);
    close_pool(pool);
    WAIT_UNTIL(sleeper_count() == 0);
}
END_TEST

static bool is_worn_and_rested(void *context, const pqpool_connection_info *info) {
    (void)context;
    return info->uses == 3 && info->idle_ms >= 100 && info->age_ms >= info->idle_ms;
}

static bool keep_idle_time(void *idle_ms, PGconn *conn, const pqpool_connection_info *info) {
    (void)conn;
    *(int64_t *)idle_ms = info->idle_ms;
    return true;
}

START_TEST(idle_time_counts_from_the_last_release) {
    int64_t idle_ms = -1;
    pqpool *pool = create_pool(test_conninfo(), "max_size=1",
                               &(pqpool_hooks){.context = &idle_ms, .on_borrow = keep_idle_time});
    pqpool_lease lease = borrow(pool);
    pause_ms(100);
    const double released_ms = now_ms();
    pqpool_release(&lease);
    lease = borrow(pool);
    ck_assert(idle_ms >= 0 && (double)idle_ms <= now_ms() - released_ms);
    pqpool_release(&lease);
    close_pool(pool);
}
END_TEST

START_TEST(evict_decides_from_uses_and_idle_time) {
    pqpool *pool = create_pool(test_conninfo(), "max_size=1 validation_interval=10ms",
                               &(pqpool_hooks){.evict = is_worn_and_rested});
    exec_ok(pool, "SELECT 1");
    exec_ok(pool, "SELECT 1");
    pause_ms(150);
    const double last_use_ms = now_ms();
    exec_ok(pool, "SELECT 1");
    WAIT_UNTIL(closed_by(pool, PQPOOL_CLOSE_HOOK) == 1);
    ck_assert_double_ge(now_ms() - last_use_ms, 80);
    close_pool(pool);
}
END_TEST

static void log_close(void *context, PGconn *conn, const pqpool_connection_info *info,
                      pqpool_close_reason reason) {
    capture_log(
        context, PQPOOL_LOG_INFO,
        format("on_close pid=%d reason=%d conn=%d", info->backend_pid, reason, conn != NULL));
}

START_TEST(on_close_is_called_once_except_for_a_detached_connection) {
    pqpool *pool = create_pool(test_conninfo(), "max_size=4",
                               &(pqpool_hooks){.on_close = log_close, .log = capture_log});
    pqpool_lease leases[] = {borrow(pool), borrow(pool), borrow(pool), borrow(pool)};
    const char *pattern = "on_close pid=%d reason=%d conn=%d";
    const char *expected[] = {
        format(pattern, PQbackendPID(leases[0].conn), PQPOOL_CLOSE_DISCARDED, true),
        format(pattern, PQbackendPID(leases[1].conn), PQPOOL_CLOSE_DISCARDED, false),
        format(pattern, PQbackendPID(leases[2].conn), PQPOOL_CLOSE_SHUTDOWN, true)};
    const char *unexpected = format("on_close pid=%d ", PQbackendPID(leases[3].conn));
    pqpool_discard(&leases[0]);
    PQfinish(leases[1].conn);
    ASSERT_STATUS(pqpool_release(&leases[1]), PQPOOL_EMISUSE);
    pqpool_release(&leases[2]);
    PQfinish(pqpool_detach(&leases[3]));
    close_pool(pool);
    for (int i = 0; i < COUNT_OF(expected); i++) {
        ck_assert_msg(logged(expected[i]) == 1, "not once: %s", expected[i]);
    }
    ck_assert_int_eq(logged(unexpected), 0);
}
END_TEST

typedef struct {
    atomic_int count[PQPOOL_EVENT_CLOSED + 1];
    pqpool_event first[PQPOOL_EVENT_CLOSED + 1];
    atomic_bool admit;
} trace;

static void record(void *context, const pqpool_event *event) {
    trace *seen = context;
    if (seen->count[event->kind] == 0) {
        seen->first[event->kind] = *event;
        seen->first[event->kind].message = event->message ? format("%s", event->message) : NULL;
    }
    seen->count[event->kind]++;
}

static bool fail_first_attempt(void *context, pqpool_login *login, bool refused) {
    (void)login, (void)refused;
    return atomic_exchange(&((trace *)context)->admit, true);
}

START_TEST(the_observer_sees_a_connections_whole_life) {
    trace seen = {0};
    const pqpool_hooks hooks = {
        .context = &seen, .credentials = fail_first_attempt, .observe = record, .log = capture_log};
    pqpool *pool = create_pool(test_conninfo(), "max_size=1", &hooks);
    pqpool_lease lease;
    ASSERT_OK(pqpool_acquire_at(pool, &lease, NULL, "a.c:1"));
    pqpool_error err;
    ASSERT_GIVES(pqpool_acquire_timed_at(pool, 30, &(pqpool_lease){0}, &err, "b.c:2"),
                 PQPOOL_ETIMEOUT, err);
    run_sql(lease.conn, "BEGIN");
    pqpool_release(&lease);
    for (int i = 0; i < 100; i++) {
        lease = borrow(pool);
        pqpool_release(&lease);
    }
    exec_ok(pool, "SELECT 1");
    ASSERT_OK(pqpool_transact(pool, NULL, run_script, &(script){0}, NULL));
    close_pool(pool);

    const uint64_t id = seen.first[PQPOOL_EVENT_CONNECTED].connection_id;
    ck_assert_uint_ne(id, 0);
    const int64_t waited_ns = 25000000;
    const struct {
        int count;
        pqpool_status status;
        const char *site;
        int64_t least_ns;
    } expected[] = {
        [PQPOOL_EVENT_CONNECTED] = {1, PQPOOL_OK, NULL, 1},
        [PQPOOL_EVENT_CONNECT_FAILED] = {1, PQPOOL_EUNAVAILABLE, NULL, 0},
        [PQPOOL_EVENT_ACQUIRED] = {103, PQPOOL_OK, "a.c:1", 0},
        [PQPOOL_EVENT_ACQUIRE_FAILED] = {1, PQPOOL_ETIMEOUT, "b.c:2", waited_ns},
        [PQPOOL_EVENT_RELEASED] = {103, PQPOOL_EROLLEDBACK, "a.c:1", waited_ns},
        [PQPOOL_EVENT_CLOSED] = {1, PQPOOL_OK, NULL, waited_ns},
    };
    for (int kind = 0; kind < COUNT_OF(expected); kind++) {
        const pqpool_event *event = &seen.first[kind];
        const bool failure =
            kind == PQPOOL_EVENT_CONNECT_FAILED || kind == PQPOOL_EVENT_ACQUIRE_FAILED;
        ck_assert_int_eq(seen.count[kind], expected[kind].count);
        ck_assert_int_eq(event->status, expected[kind].status);
        ck_assert_pstr_eq(event->site, expected[kind].site);
        ck_assert_int_ge(event->duration_ns, expected[kind].least_ns);
        ck_assert_uint_eq(event->connection_id, failure ? 0 : id);
        ck_assert((event->message != NULL) == failure);
    }
    ck_assert_str_eq(seen.first[PQPOOL_EVENT_ACQUIRE_FAILED].message, err.message);
    ck_assert_int_eq(seen.first[PQPOOL_EVENT_CLOSED].reason, PQPOOL_CLOSE_SHUTDOWN);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("hook effects");
    TCase *tests = test_case(suite, "hooks");
    tcase_add_loop_test(tests, on_connect_may_not_do_what_a_reset_would_undo, 0,
                        COUNT_OF(lost_at_reset));
    tcase_add_test(tests, on_connect_may_not_set_a_notice_hook);
    tcase_add_test(tests, client_side_set_up_holds_for_every_borrower);
    tcase_add_loop_test(tests, what_on_borrow_does_is_part_of_the_lease, 0, RESETTING_MODES);
    tcase_add_test(tests, an_on_borrow_that_refuses_everything_ends_in_a_timeout);
    tcase_add_test(tests, on_return_sees_the_borrowers_session_and_is_reset_too);
    tcase_add_test(tests, validate_replaces_validation_sql_and_leaves_nothing_behind);
    tcase_add_test(tests, validate_is_held_to_validation_timeout);
    tcase_add_test(tests, idle_time_counts_from_the_last_release);
    tcase_add_test(tests, evict_decides_from_uses_and_idle_time);
    tcase_add_test(tests, on_close_is_called_once_except_for_a_detached_connection);
    tcase_add_test(tests, the_observer_sees_a_connections_whole_life);
    return suite;
}
