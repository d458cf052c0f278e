/* What the header promises of every hook: its thread, its veto, and that it may be slow. */
#include "fixtures.h"
#include "reports.h"

#include <stdatomic.h>

typedef enum {
    CREDENTIALS,
    ON_CONNECT,
    VALIDATE,
    EVICT,
    ON_BORROW,
    ON_RETURN,
    VETOING_HOOKS,
    ON_CLOSE = VETOING_HOOKS,
    OBSERVE_WORKER,
    OBSERVE_CALLER,
    LOG,
    HOOKS
} hook;

static const bool runs_on_the_caller[HOOKS] = {
    [ON_BORROW] = true, [ON_RETURN] = true, [OBSERVE_CALLER] = true};

static struct {
    pqpool *_Atomic pool;
    atomic_int calls[HOOKS];
    atomic_int on_wrong_thread[HOOKS];
    atomic_bool veto_next[HOOKS];
    atomic_bool hang_next[HOOKS];
    atomic_bool hanging;
} spy;

static _Thread_local bool is_caller;

static bool visit(void *context, hook which) {
    ck_assert_ptr_eq(context, &spy);
    spy.on_wrong_thread[which] += which != LOG && is_caller != runs_on_the_caller[which];
    if (spy.pool != NULL) {
        /* Each of these takes the pool's lock. */
        dump_of(spy.pool);
        pqpool_set(spy.pool, "max_waiters", "500", NULL);
    }
    if (atomic_exchange(&spy.hang_next[which], false)) {
        spy.hanging = true;
        WAIT_UNTIL(!spy.hanging);
    }
    spy.calls[which]++;
    return !atomic_exchange(&spy.veto_next[which], false);
}

#define CONNECTION_HOOK(name, which)                                                               \
    static bool name(void *context, PGconn *conn, const pqpool_connection_info *info) {            \
        (void)conn, (void)info;                                                                    \
        return visit(context, which);                                                              \
    }
CONNECTION_HOOK(on_connect, ON_CONNECT)
CONNECTION_HOOK(validate, VALIDATE)
CONNECTION_HOOK(on_borrow, ON_BORROW)
CONNECTION_HOOK(on_return, ON_RETURN)

static bool credentials(void *context, pqpool_login *login, bool refused) {
    (void)login, (void)refused;
    return visit(context, CREDENTIALS);
}

static bool evict(void *context, const pqpool_connection_info *info) {
    (void)info;
    return !visit(context, EVICT);
}

static void on_close(void *context, PGconn *conn, const pqpool_connection_info *info,
                     pqpool_close_reason reason) {
    (void)conn, (void)info, (void)reason;
    visit(context, ON_CLOSE);
}

static void observe(void *context, const pqpool_event *event) {
    visit(context, event->site != NULL ? OBSERVE_CALLER : OBSERVE_WORKER);
}

static void log_line(void *context, pqpool_log_level level, const char *message) {
    (void)level, (void)message;
    visit(context, LOG);
}

static pqpool *open_spied_pool(const char *options) {
    is_caller = true;
    const pqpool_hooks hooks = {.context = &spy,
                                .credentials = credentials,
                                .on_connect = on_connect,
                                .validate = validate,
                                .evict = evict,
                                .on_borrow = on_borrow,
                                .on_return = on_return,
                                .on_close = on_close,
                                .observe = observe,
                                .log = log_line};
    spy.pool = create_pool(test_conninfo(),
                           format("max_size=3 min_idle=3 validation_interval=20ms"
                                  " validation_timeout=1min acquire_timeout=20s %s",
                                  options),
                           &hooks);
    return spy.pool;
}

static void close_spied_pool(void) {
    close_pool(atomic_exchange(&spy.pool, NULL));
}

/* Makes every hook run soon: a clean lease, a logged rollback, and a connection to replace. */
static void stir(pqpool *pool) {
    exec_ok(pool, "SELECT 1");
    pqpool_lease lease = borrow(pool);
    run_sql(lease.conn, "BEGIN");
    pqpool_release(&lease);
    lease = borrow(pool);
    pqpool_discard(&lease);
}

START_TEST(each_hook_runs_on_its_thread_and_may_call_the_pool) {
    pqpool *pool = open_spied_pool("");
    stir(pool);
    for (hook which = 0; which < HOOKS; which++) {
        WAIT_UNTIL(spy.calls[which] > 0);
    }
    WAIT_UNTIL(stats_of(pool).closed > 0 && stats_of(pool).total == 3);
    ASSERT_OK(pqpool_close(pool, LONG_WAIT_MS));
    ck_assert_int_eq(spy.calls[ON_BORROW], 3);
    ck_assert_int_eq(spy.calls[ON_RETURN], 1);
    ck_assert_int_eq(spy.calls[ON_CLOSE], stats_of(pool).created);
    close_spied_pool();
    for (hook which = 0; which < HOOKS; which++) {
        ck_assert_msg(spy.on_wrong_thread[which] == 0, "hook %d ran on the wrong thread", which);
    }
}
END_TEST

START_TEST(a_veto_costs_one_connection_and_no_caller_an_error) {
    pqpool *pool = open_spied_pool("");
    spy.veto_next[_i] = true;
    stir(pool);
    const bool fails_attempt = _i == CREDENTIALS || _i == ON_CONNECT;
    WAIT_UNTIL(stats_of(pool).created == (fails_attempt ? 4 : 5));
    const pqpool_stats stats = stats_of(pool);
    ck_assert_uint_eq(stats.connect_failures, fails_attempt);
    ck_assert_uint_eq(stats.closed_by[PQPOOL_CLOSE_VALIDATION], _i == VALIDATE);
    ck_assert_uint_eq(stats.closed_by[PQPOOL_CLOSE_HOOK], !fails_attempt && _i != VALIDATE);
    WAIT_UNTIL(backend_count() == 3);
    close_spied_pool();
}
END_TEST

static void stir_or_carry_on(void *pool, int index) {
    is_caller = true;
    if (index == 0) {
        stir(pool);
        return;
    }
    WAIT_UNTIL(spy.hanging);
    /* Borrows, resets, validations, closes, connects and deadlines all go on. */
    const pqpool_stats before = stats_of(pool);
    const int validations = spy.calls[VALIDATE];
    exec_ok(pool, "SELECT 1");
    const pqpool_query slow = {.sql = ENDLESS_SQL, .timeout_ms = 200};
    ck_assert_int_ne(pqpool_exec_query(pool, &slow, NULL, NULL), PQPOOL_OK);
    pqpool_lease lease = borrow(pool);
    pqpool_discard(&lease);
    WAIT_UNTIL(stats_of(pool).closed > before.closed && stats_of(pool).created > before.created);
    WAIT_UNTIL(spy.calls[VALIDATE] > validations);
    spy.hanging = false;
}

START_TEST(a_hook_that_hangs_stalls_no_other_connection) {
    pqpool *pool = open_spied_pool("connect_timeout=1min");
    spy.hang_next[_i] = true;
    run_threads(2, stir_or_carry_on, pool);
    close_spied_pool();
}
END_TEST

static int all_calls(void) {
    int sum = 0;
    for (hook which = 0; which < HOOKS; which++) {
        sum += spy.calls[which];
    }
    return sum;
}

START_TEST(no_hook_begins_after_free) {
    pqpool *pool = open_spied_pool("");
    pqpool_lease late = borrow(pool);
    run_sql(late.conn, "BEGIN");
    spy.hang_next[VALIDATE] = true;
    WAIT_UNTIL(spy.hanging);
    spy.pool = NULL;
    pqpool_free(pool);

    const int calls = all_calls();
    pqpool_release(&late);
    spy.hanging = false;
    WAIT_UNTIL(backend_count() == 0 && all_calls() > calls);
    pause_ms(100);
    ck_assert_msg(all_calls() == calls + 1, "a hook ran, besides the one that was hanging");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("hook rules");
    TCase *tests = test_case(suite, "every hook");
    tcase_add_test(tests, each_hook_runs_on_its_thread_and_may_call_the_pool);
    tcase_add_loop_test(tests, a_veto_costs_one_connection_and_no_caller_an_error, 0,
                        VETOING_HOOKS);
    tcase_add_loop_test(tests, a_hook_that_hangs_stalls_no_other_connection, 0, HOOKS);
    tcase_add_test(tests, no_hook_begins_after_free);
    return suite;
}
