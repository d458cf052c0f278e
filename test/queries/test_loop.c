/* Acquiring from an event loop, driven here by plain poll(). */
#include "fixtures.h"
#include "proxy.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static pqpool_loop *open_loop(pqpool *pool) {
    pqpool_error err;
    pqpool_loop *loop = pqpool_loop_open(pool, &err);
    ck_assert_msg(loop != NULL, "%s", err.message);
    return loop;
}

static pqpool_request *start(pqpool_loop *loop, int timeout_ms, void *context) {
    pqpool_error err;
    pqpool_request *request = NULL;
    ASSERT_GIVES(pqpool_loop_acquire(loop, timeout_ms, context, &request, &err), PQPOOL_OK, err);
    return request;
}

static bool is_readable(const pqpool_loop *loop, int timeout_ms) {
    return poll(&(struct pollfd){.fd = pqpool_loop_fd(loop), .events = POLLIN}, 1, timeout_ms) == 1;
}

/* Collects only when the descriptor says so, which catches a lost wake-up. */
static pqpool_completion finish(pqpool_loop *loop, pqpool_status status, const void *context) {
    pqpool_completion done;
    do {
        ck_assert_msg(is_readable(loop, LONG_WAIT_MS), "the descriptor never became readable");
    } while (!pqpool_loop_collect(loop, &done));
    ASSERT_GIVES(done.error.status, status, done.error);
    ck_assert_ptr_eq(done.context, context);
    ck_assert((done.lease.conn != NULL) == (status == PQPOOL_OK));
    return done;
}

static void finish_and_release(pqpool_loop *loop, const void *context) {
    pqpool_completion done = finish(loop, PQPOOL_OK, context);
    ck_assert_int_eq(query_long(done.lease.conn, "SELECT 1"), 1);
    ASSERT_OK(pqpool_release(&done.lease));
}

static void assert_nothing_to_collect(pqpool_loop *loop) {
    pqpool_completion done;
    ck_assert(!pqpool_loop_collect(loop, &done));
    ck_assert_msg(!is_readable(loop, 0), "a loop would spin on this descriptor");
}

START_TEST(the_descriptor_is_readable_while_there_is_something_to_collect) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=2 min_idle=2");
    pqpool_loop *loop = open_loop(pool);
    const int fd = pqpool_loop_fd(loop);
    ck_assert(fcntl(fd, F_GETFD) & FD_CLOEXEC);
    assert_nothing_to_collect(loop);
    int tags[2];
    start(loop, 0, &tags[0]);
    ASSERT_OK(pqpool_loop_acquire(loop, 0, &tags[1], NULL, NULL));
    finish_and_release(loop, &tags[0]);
    finish_and_release(loop, &tags[1]);
    assert_nothing_to_collect(loop);
    ck_assert_int_eq(pqpool_loop_fd(loop), fd);
    ck_assert_uint_eq(stats_of(pool).borrows, 2);
    pqpool_loop_free(loop);
    ck_assert_int_eq(fcntl(fd, F_GETFD), -1);
    close_pool(pool);
}
END_TEST

START_TEST(null_arguments_are_refused_or_ignored) {
    pqpool_error err;
    ck_assert_ptr_null(pqpool_loop_open(NULL, &err));
    ck_assert_int_eq(err.status, PQPOOL_EMISUSE);
    ASSERT_GIVES(pqpool_loop_acquire(NULL, 0, NULL, NULL, &err), PQPOOL_EMISUSE, err);
    ck_assert_int_eq(pqpool_loop_fd(NULL), -1);
    ck_assert(!pqpool_loop_collect(NULL, &(pqpool_completion){0}));
    pqpool_loop_cancel(NULL);
    pqpool_loop_free(NULL);
}
END_TEST

START_TEST(each_acquire_keeps_its_own_deadline) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=1 acquire_timeout=400ms");
    pqpool_loop *loop = open_loop(pool);
    start(loop, PQPOOL_FOREVER, NULL);
    pqpool_completion holder = finish(loop, PQPOOL_OK, NULL);

    int patient = 0;
    int by_default = 0;
    int brief = 0;
    int hurried = 0;
    const double start_ms = now_ms();
    start(loop, PQPOOL_FOREVER, &patient);
    start(loop, -5, &hurried);
    finish(loop, PQPOOL_ETIMEOUT, &hurried);
    start(loop, PQPOOL_DEFAULT_TIMEOUT, &by_default);
    start(loop, 20, &brief);
    const pqpool_completion late = finish(loop, PQPOOL_ETIMEOUT, &brief);
    ASSERT_CONTAINS(late.error.message, "loop.c:");
    finish(loop, PQPOOL_ETIMEOUT, &by_default);
    ck_assert_double_ge(now_ms() - start_ms, 399);
    ck_assert_uint_eq(stats_of(pool).timeouts, 3);

    pqpool_release(&holder.lease);
    finish_and_release(loop, &patient);
    pqpool_loop_free(loop);
    close_pool(pool);
}
END_TEST

typedef struct {
    pqpool *pool;
    pqpool_lease held;
    atomic_int turns;
} mixed_queue;

static void queue_between_loop_requests(void *context, int index) {
    mixed_queue *queue = context;
    pqpool_error err;
    if (index == 0) {
        WAIT_UNTIL(stats_of(queue->pool).waiting == 1);
        pqpool_lease lease = borrow(queue->pool);
        ck_assert_int_eq(++queue->turns, 2);
        pqpool_release(&lease);
        return;
    }
    pqpool_loop *loops[] = {open_loop(queue->pool), open_loop(queue->pool)};
    start(loops[0], PQPOOL_FOREVER, NULL);
    WAIT_UNTIL(stats_of(queue->pool).waiting == 2);
    start(loops[1], PQPOOL_FOREVER, NULL);

    pqpool_lease refused;
    ASSERT_GIVES(pqpool_loop_acquire(loops[0], 1000, NULL, NULL, &err), PQPOOL_EQUEUE_FULL, err);
    ASSERT_GIVES(pqpool_acquire(queue->pool, &refused, &err), PQPOOL_EQUEUE_FULL, err);

    pqpool_release(&queue->held);
    for (int i = 0; i < COUNT_OF(loops); i++) {
        pqpool_completion done = finish(loops[i], PQPOOL_OK, NULL);
        ck_assert_int_eq(++queue->turns, 1 + 2 * i);
        pqpool_release(&done.lease);
        assert_nothing_to_collect(loops[i]);
        pqpool_loop_free(loops[i]);
    }
}

START_TEST(loops_and_threads_share_one_queue_and_its_limit) {
    mixed_queue queue = {
        .pool = open_pool(test_conninfo(), "max_size=1 max_waiters=3 acquire_timeout=1min")};
    queue.held = borrow(queue.pool);
    run_threads(2, queue_between_loop_requests, &queue);
    ck_assert_uint_eq(stats_of(queue.pool).refusals, 2);
    close_pool(queue.pool);
}
END_TEST

START_TEST(a_cancelled_acquire_is_never_delivered_and_loses_no_connection) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=1");
    pqpool_loop *loop = open_loop(pool);
    int kept = 0;
    pqpool_request *granted = start(loop, PQPOOL_FOREVER, NULL);
    ck_assert(is_readable(loop, LONG_WAIT_MS));
    pqpool_request *expired = start(loop, 1, NULL);
    WAIT_UNTIL(stats_of(pool).timeouts == 1);
    pqpool_request *queued = start(loop, PQPOOL_FOREVER, NULL);
    start(loop, PQPOOL_FOREVER, &kept);

    pqpool_loop_cancel(queued);
    ck_assert_uint_eq(stats_of(pool).waiting, 1);
    pqpool_loop_cancel(expired);
    pqpool_loop_cancel(granted);
    finish_and_release(loop, &kept);
    assert_nothing_to_collect(loop);
    const pqpool_stats stats = stats_of(pool);
    ck_assert_uint_eq(stats.active + stats.waiting, 0);
    ck_assert_uint_eq(stats.created, 1);
    pqpool_loop_free(loop);
    close_pool(pool);
}
END_TEST

static void cancel_or_borrow(void *pool, int index) {
    unsigned seed = (unsigned)index;
    pqpool_loop *loop = open_loop(pool);
    for (int i = 0; i < 500; i++) {
        int kept = 0;
        pqpool_request *doomed = start(loop, rand_r(&seed) % 3, NULL);
        start(loop, PQPOOL_FOREVER, &kept);
        is_readable(loop, rand_r(&seed) % 2);
        pqpool_loop_cancel(doomed);
        if (i % 2 == 0) {
            finish_and_release(loop, &kept);
        } else {
            pqpool_loop_free(loop);
            loop = open_loop(pool);
        }
    }
    pqpool_loop_free(loop);
}

START_TEST(cancels_race_with_grants_and_deadlines) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=2 min_idle=2");
    run_threads(4, cancel_or_borrow, pool);
    pqpool_lease leases[] = {borrow(pool), borrow(pool)};
    const pqpool_stats stats = stats_of(pool);
    ck_assert_uint_eq(stats.active, 2);
    ck_assert_uint_eq(stats.created, 2);
    pqpool_release(&leases[0]);
    pqpool_release(&leases[1]);
    close_pool(pool);
}
END_TEST

/* A call that waited for the server would hang the test. */
START_TEST(no_call_waits_for_a_silent_server) {
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool = open_in_mode(_i, proxy_conninfo(link), PATIENT);
    pqpool_loop *loop = open_loop(pool);
    start(loop, PQPOOL_FOREVER, NULL);
    pqpool_completion done = finish(loop, PQPOOL_OK, NULL);
    run_sql(done.lease.conn, "BEGIN; SET app.tenant = 'left'");
    proxy_stall(link, true);
    ASSERT_OK(pqpool_set(pool, "max_size", "2", NULL));
    ASSERT_STATUS(pqpool_release(&done.lease), PQPOOL_EROLLEDBACK);

    int kept = 0;
    pqpool_request *doomed = start(loop, PQPOOL_FOREVER, NULL);
    start(loop, PQPOOL_FOREVER, &kept);
    is_readable(loop, 20);
    ck_assert_msg(!pqpool_loop_collect(loop, &done), "lent before its rollback was answered");
    pqpool_loop_cancel(doomed);
    pqpool_loop *other = open_loop(pool);
    start(other, PQPOOL_FOREVER, NULL);
    pqpool_loop_free(other);

    proxy_stall(link, false);
    finish_and_release(loop, &kept);
    assert_session_is_fresh(pool, _i);
    pqpool_loop_free(loop);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

START_TEST(a_connection_that_dies_before_it_is_collected_is_replaced) {
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=1 check_window=0");
    pqpool_lease lease = borrow(pool);
    const int pid = PQbackendPID(lease.conn);
    pqpool_release(&lease);
    pqpool_loop *loop = open_loop(pool);
    start(loop, PQPOOL_FOREVER, NULL);
    ck_assert(is_readable(loop, LONG_WAIT_MS));
    kill_backend(pid);
    finish_and_release(loop, NULL);
    pqpool_loop_free(loop);
    close_pool(pool);
}
END_TEST

START_TEST(a_refused_login_is_delivered) {
    pqpool *pool =
        pqpool_open(format("%s dbname=no_such_database", test_conninfo()), "min_idle=0", NULL);
    pqpool_loop *loop = open_loop(pool);
    start(loop, PQPOOL_FOREVER, NULL);
    const pqpool_completion done = finish(loop, PQPOOL_EREJECTED, NULL);
    ck_assert_str_eq(done.error.sqlstate, "3D000");
    pqpool_loop_free(loop);
    close_pool(pool);
}
END_TEST

/* Parent and child share the descriptor, so a read in the child would swallow the wake-up. */
START_TEST(a_forked_child_opens_its_own_loop_and_leaves_the_parents_alone) {
    pqpool *pool = open_pool(test_conninfo(), "max_size=1");
    pqpool_loop *loop = open_loop(pool);
    start(loop, PQPOOL_FOREVER, NULL);
    ck_assert(is_readable(loop, LONG_WAIT_MS));
    const pid_t child = check_fork();
    if (child == 0) {
        ck_assert(!pqpool_loop_collect(loop, &(pqpool_completion){0}));
        pqpool_loop_free(loop);
        loop = open_loop(pool);
        start(loop, PQPOOL_FOREVER, NULL);
        finish_and_release(loop, NULL);
        pqpool_loop_free(loop);
        close_pool(pool);
        _exit(EXIT_SUCCESS);
    }
    int status = 0;
    ck_assert(waitpid(child, &status, 0) == child && status == 0);
    finish_and_release(loop, NULL);
    pqpool_loop_free(loop);
    close_pool(pool);
}
END_TEST

START_TEST(a_loop_and_its_leases_outlive_the_pool) {
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=2 min_idle=2");
    pqpool_loop *loop = open_loop(pool);
    pqpool_loop *uncollected = open_loop(pool);
    start(loop, PQPOOL_FOREVER, NULL);
    pqpool_completion holder = finish(loop, PQPOOL_OK, NULL);
    start(uncollected, PQPOOL_FOREVER, NULL);
    start(loop, PQPOOL_FOREVER, NULL);

    ASSERT_STATUS(pqpool_close(pool, 0), PQPOOL_ETIMEOUT);
    finish(loop, PQPOOL_ECLOSED, NULL);
    pqpool_error err;
    ASSERT_GIVES(pqpool_loop_acquire(loop, 0, NULL, NULL, &err), PQPOOL_ECLOSED, err);
    ck_assert_ptr_null(pqpool_loop_open(pool, &err));
    ck_assert_int_eq(err.status, PQPOOL_ECLOSED);
    pqpool_free(pool);
    pqpool_loop_free(loop);
    ASSERT_STATUS(pqpool_release(&holder.lease), PQPOOL_ECLOSED);
    pqpool_loop_free(uncollected);
    WAIT_UNTIL(backend_count() == 0);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("event loops");
    TCase *tests = test_case(suite, "poll");
    tcase_add_test(tests, the_descriptor_is_readable_while_there_is_something_to_collect);
    tcase_add_test(tests, null_arguments_are_refused_or_ignored);
    tcase_add_test(tests, each_acquire_keeps_its_own_deadline);
    tcase_add_test(tests, loops_and_threads_share_one_queue_and_its_limit);
    tcase_add_test(tests, a_cancelled_acquire_is_never_delivered_and_loses_no_connection);
    tcase_add_test(tests, cancels_race_with_grants_and_deadlines);
    tcase_add_loop_test(tests, no_call_waits_for_a_silent_server, 0, ALL_MODES);
    tcase_add_test(tests, a_connection_that_dies_before_it_is_collected_is_replaced);
    tcase_add_test(tests, a_refused_login_is_delivered);
    tcase_add_test(tests, a_forked_child_opens_its_own_loop_and_leaves_the_parents_alone);
    tcase_add_test(tests, a_loop_and_its_leases_outlive_the_pool);
    return suite;
}
