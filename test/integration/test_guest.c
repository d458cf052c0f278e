/* The pool as a guest in someone else's process: descriptors and signals. */
#include "actors.h"
#include "process.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <unistd.h>

/* Takes every path on which the pool waits for something. */
static void exercise_waits(pqpool *pool) {
    crew_run(pool, 6, 50, query_turn);
    pqpool_lease leases[2];
    borrow_many(pool, leases, 2);
    pqpool_lease extra;
    double start_ms = now_ms();
    ASSERT_STATUS(pqpool_acquire_timed(pool, 60, &extra, NULL), PQPOOL_ETIMEOUT);
    ck_assert_double_ge(now_ms() - start_ms, 60);

    const int pid = PQbackendPID(leases[0].conn);
    sleeper statement;
    sleeper_start(&statement, leases[0].conn, ENDLESS_SQL);
    ASSERT_OK(pqpool_set_deadline(&leases[0], 50));
    ck_assert_str_ne(sleeper_join(&statement), "00000");
    ASSERT_STATUS(pqpool_release(&leases[0]), PQPOOL_ETIMEOUT);
    WAIT_UNTIL(!backend_exists(pid));

    kill_backend(next_backend(pool));
    WAIT_UNTIL(closed_by(pool, PQPOOL_CLOSE_BROKEN) == 1);
    ASSERT_OK(pqpool_exec(pool, "SELECT pg_sleep(0.02)", 0, NULL, NULL, NULL));
    ck_assert_uint_eq(stats_of(pool).created, 4);

    start_ms = now_ms();
    ASSERT_STATUS(pqpool_close(pool, 60), PQPOOL_ETIMEOUT);
    ck_assert_double_ge(now_ms() - start_ms, 60);
    ASSERT_STATUS(pqpool_release(&leases[1]), PQPOOL_ECLOSED);
    pqpool_free(pool);
}

START_TEST(descriptors_above_1024_change_nothing) {
    struct rlimit limit;
    ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = limit.rlim_max;
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &limit), 0);
    test_admin();
    for (int fd = 0; fd < FD_SETSIZE + 100; fd = dup(STDERR_FILENO)) {
        ck_assert_int_ge(fd, 0);
    }
    pqpool *pool = open_logged_pool(test_conninfo(), "max_size=2 check_window=0ms");
    pqpool_lease lease = borrow(pool);
    ck_assert_int_gt(PQsocket(lease.conn), FD_SETSIZE);
    ASSERT_OK(pqpool_release(&lease));
    exercise_waits(pool);
}
END_TEST

static atomic_long signals_handled;

static void count_signal(int number) {
    (void)number;
    signals_handled++;
}

START_TEST(a_stream_of_signals_changes_nothing) {
    test_admin();
    /* Without SA_RESTART, so that every blocking call is interrupted. */
    ck_assert_int_eq(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_signal}, NULL), 0);
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
    const struct timespec period = {.tv_nsec = 300000};
    ck_assert_int_eq(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    ck_assert_int_eq(timer_settime(timer, 0, &(struct itimerspec){period, period}, NULL), 0);

    exercise_waits(open_logged_pool(test_conninfo(), "max_size=2 check_window=0ms"));
    timer_delete(timer);
    ck_assert_int_gt(signals_handled, 50);
}
END_TEST

static bool blocks_signals(void) {
    static const int usual[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                                SIGUSR2, SIGALRM, SIGCHLD, SIGPIPE, SIGPROF};
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    bool all = true;
    for (int i = 0; i < COUNT_OF(usual); i++) {
        all = all && sigismember(&blocked, usual[i]) == 1;
    }
    return all;
}

static bool connect_with_signals_blocked(void *context, PGconn *conn,
                                         const pqpool_connection_info *info) {
    (void)context;
    (void)conn;
    (void)info;
    REQUIRE(blocks_signals(), "a worker thread takes signals");
    return true;
}

START_TEST(the_pools_threads_take_no_signals) {
    pqpool *pool = create_pool(test_conninfo(), NULL,
                               &(pqpool_hooks){.on_connect = connect_with_signals_blocked});
    ck_assert(!blocks_signals());

    /* With this thread blocking it too, a fatal signal stays pending unless the pool takes it. */
    sigset_t fatal;
    sigemptyset(&fatal);
    sigaddset(&fatal, SIGUSR2);
    pthread_sigmask(SIG_BLOCK, &fatal, NULL);
    kill(getpid(), SIGUSR2);
    fill_pool(pool, 3);
    close_pool(pool);
    ck_assert_int_eq(sigtimedwait(&fatal, NULL, &(struct timespec){0}), SIGUSR2);
}
END_TEST

START_TEST(no_handler_is_installed_and_no_sigpipe_raised) {
    const char *conninfo = test_conninfo();
    signal(SIGPIPE, SIG_DFL);
    struct sigaction before[SIGSYS] = {0};
    for (int number = 1; number < SIGSYS; number++) {
        sigaction(number, NULL, &before[number]);
    }
    pqpool *pool = open_logged_pool(conninfo, "max_size=1");
    pqpool_lease lease = borrow(pool);
    run_sql(lease.conn, "SELECT 1");
    shutdown(PQsocket(lease.conn), SHUT_WR);
    ASSERT_OK(pqpool_release(&lease));
    run_on_lease(pool, "SELECT 1");

    for (int number = 1; number < SIGSYS; number++) {
        struct sigaction now = {0};
        sigaction(number, NULL, &now);
        ck_assert_msg(now.sa_handler == before[number].sa_handler, "signal %d", number);
    }
    close_pool(pool);
}
END_TEST

static int inheritable_descriptors(void) {
    int count = 0;
    for (int fd = 0; fd < FD_SETSIZE; fd++) {
        count += fcntl(fd, F_GETFD) == 0;
    }
    return count;
}

START_TEST(a_connection_costs_one_descriptor_and_none_survives_exec) {
    const char *conninfo = test_conninfo();
    const int inheritable = inheritable_descriptors();
    pqpool *pool = open_pool(conninfo, "min_idle=0");
    const int with_one = descriptor_count();
    fill_pool(pool, 6);
    /* A lasting duplicate would keep a caller's epoll registration alive after libpq's close. */
    WAIT_UNTIL(descriptor_count() <= with_one + 5);
    ck_assert_int_eq(inheritable_descriptors(), inheritable);
    close_pool(pool);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("guest");
    TCase *tests = test_case(suite, "guest");
    tcase_add_test(tests, descriptors_above_1024_change_nothing);
    tcase_add_test(tests, a_stream_of_signals_changes_nothing);
    tcase_add_test(tests, the_pools_threads_take_no_signals);
    tcase_add_test(tests, no_handler_is_installed_and_no_sigpipe_raised);
    tcase_add_test(tests, a_connection_costs_one_descriptor_and_none_survives_exec);
    return suite;
}
