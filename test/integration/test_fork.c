/* A pool on both sides of fork. */
#include "actors.h"
#include "cluster.h"
#include "footprint.h"
#include "proxy.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

/* The parent's, as a child inherits them. */
static pqpool *inherited;
static pqpool_lease held;
static int parent_backends[2];

/* The most threads that the process has while no pool worker is starting or ending. */
static int settled_threads;

static void expect_threads(int more) {
    settled_threads = footprint_without_a_pool(test_conninfo()).threads + more;
}

static pid_t start_child(void (*life)(void)) {
    /* Unlike glibc's, a sanitizer's allocator can be inherited with a lock held. */
    WAIT_UNTIL(!SANITIZED || thread_count() <= settled_threads);
    const pid_t child = fork();
    REQUIRE(child >= 0, "cannot fork");
    if (child == 0) {
        signal(SIGALRM, SIG_DFL);
        alarm(LONG_WAIT_MS / 1000);
        life();
        _exit(0);
    }
    return child;
}

static void join_child(pid_t child) {
    int status = 0;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_msg(status == 0, "the child ended with wait status %d", status);
}

static void close_at_once(void) {
    ASSERT_OK(pqpool_close(inherited, LONG_WAIT_MS));
    pqpool_free(inherited);
}

static void release_then_close(void) {
    pqpool_release(&held);
    REQUIRE(held.conn == NULL, "the lease was not emptied");
    close_at_once();
}

static void free_then_release(void) {
    pqpool_free(inherited);
    pqpool_release(&held);
}

static void discard_the_lease(void) {
    pqpool_discard(&held);
    close_at_once();
}

static void cancel_and_expire_the_lease(void) {
    pqpool_cancel(&held);
    pqpool_set_deadline(&held, 0);
    pause_ms(20);
    release_then_close();
}

static void detach_and_finish_the_lease(void) {
    PQfinish(pqpool_detach(&held));
    close_at_once();
}

static void commit_on_the_lease(void) {
    PGresult *result = PQexec(held.conn, "COMMIT");
    REQUIRE(PQresultStatus(result) == PGRES_FATAL_ERROR, "an inherited lease ran SQL");
    PQclear(result);
    release_then_close();
}

static void finish_the_lease(void) {
    PQfinish(held.conn);
    release_then_close();
}

static void reconnect_the_lease_after_free(void) {
    pqpool_free(inherited);
    PQreset(held.conn);
    run_sql(held.conn, "SET app.mark = 'child'");
    pqpool_release(&held);
}

static void borrow_afresh(void) {
    const pqpool_stats stats = stats_of(inherited);
    REQUIRE(stats.active == 0 && stats.waiting == 0, "the child counts the parent's callers");
    pqpool_lease leases[2] = {borrow(inherited), borrow(inherited)};
    pqpool_release(&held);
    pqpool_lease extra;
    ASSERT_STATUS(pqpool_acquire_timed(inherited, 10, &extra, NULL), PQPOOL_ETIMEOUT);
    for (int i = 0; i < 2; i++) {
        const int pid = PQbackendPID(leases[i].conn);
        REQUIRE(pid != parent_backends[0] && pid != parent_backends[1],
                "lent an inherited session");
        run_sql(leases[i].conn, "SHOW app.set_up; EXECUTE declared");
        ASSERT_OK(pqpool_release(&leases[i]));
    }
}

static void use_then_close(void) {
    borrow_afresh();
    close_at_once();
}

static void fork_again(void) {
    settled_threads = thread_count() + 1;
    borrow_afresh();
    join_child(start_child(use_then_close));
    query_turn(inherited);
    close_at_once();
}

static void (*const quiet_lives[])(void) = {
    close_at_once,
    release_then_close,
    free_then_release,
    discard_the_lease,
    cancel_and_expire_the_lease,
    detach_and_finish_the_lease,
    commit_on_the_lease,
    finish_the_lease,
};

/* A pool of two: one connection parked, the other held in a transaction. */
static void set_the_scene(const char *conninfo) {
    expect_threads(1);
    inherited = open_pool(conninfo, "max_size=2 session_sql='SET app.set_up = yes'");
    ASSERT_OK(pqpool_declare(inherited, "declared", "SELECT 1", 0, NULL, NULL));
    held = borrow(inherited);
    run_sql(held.conn, "BEGIN; SET LOCAL app.mark = 'parent'");
    parent_backends[0] = PQbackendPID(held.conn);
    parent_backends[1] = next_backend(inherited);
}

static void assert_parent_is_unharmed(void) {
    ck_assert_str_eq(query_text(held.conn, "SHOW app.mark"), "parent");
    run_sql(held.conn, "COMMIT");
    ck_assert_str_eq(text_on_lease(inherited, "SELECT pg_backend_pid()"),
                     format("%d", parent_backends[1]));
    ASSERT_OK(pqpool_release(&held));
    ck_assert_uint_eq(stats_of(inherited).closed, 0);
    close_pool(inherited);
}

START_TEST(a_child_writes_nothing_to_inherited_sockets) {
    proxy *link = proxy_create(test_conninfo());
    set_the_scene(proxy_conninfo(link));
    const proxy_counts before = proxy_count(link);
    for (int i = 0; i < COUNT_OF(quiet_lives); i++) {
        join_child(start_child(quiet_lives[i]));
        const proxy_counts after = proxy_count(link);
        ck_assert_msg(after.sent == before.sent && after.open == 2 && after.cancels == 0,
                      "child %d reached the server", i);
    }
    assert_parent_is_unharmed();
    proxy_destroy(link);
}
END_TEST

START_TEST(a_child_gets_connections_of_its_own) {
    set_the_scene(test_conninfo());
    join_child(start_child(use_then_close));
    join_child(start_child(fork_again));
    join_child(start_child(reconnect_the_lease_after_free));
    assert_parent_is_unharmed();
}
END_TEST

static void query_then_close(void) {
    query_turn(inherited);
    close_at_once();
}

START_TEST(a_pool_that_was_never_used_works_on_both_sides) {
    expect_threads(0);
    inherited = pqpool_open(test_conninfo(), "min_idle=0", NULL);
    join_child(start_child(query_then_close));
    ck_assert_uint_eq(stats_of(inherited).created, 0);
    query_then_close();
}
END_TEST

static void linger(void) {
    pause();
}

/* Otherwise a crashed parent's locks would last as long as its children. */
START_TEST(a_child_does_not_keep_the_parents_sessions_open) {
    set_the_scene(test_conninfo());
    const pid_t child = start_child(linger);
    PGconn *conn = pqpool_detach(&held);
    close(PQsocket(conn));
    WAIT_UNTIL(!backend_exists(parent_backends[0]));
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    close_pool(inherited);
    PQfinish(conn);
}
END_TEST

static void busy_turn(pqpool *pool) {
    query_turn(pool);
    empty_turn(pool);
    if (random_below(100) == 0) {
        pqpool_lease lease = borrow(pool);
        ASSERT_OK(pqpool_discard(&lease));
    }
}

static void fork_under_load(const char *conninfo, int children) {
    enum { BORROWERS = 6 };
    expect_threads(1 + BORROWERS);
    inherited = open_pool(conninfo, "max_size=3 min_idle=3");
    crew_start(inherited, BORROWERS, LONG_MAX, SANITIZED ? empty_turn : busy_turn);
    for (int round = 0; round < children; round++) {
        join_child(start_child(round % 2 == 0 ? query_then_close : close_at_once));
    }
    crew_stop();
    const pqpool_stats stats = stats_of(inherited);
    ck_assert_uint_eq(stats.closed, stats.closed_by[PQPOOL_CLOSE_DISCARDED]);
    close_pool(inherited);
}

START_TEST(forking_under_load_harms_neither_side) {
    fork_under_load(test_conninfo(), 40);
}
END_TEST

START_TEST(a_child_does_not_upset_the_parents_tls) {
    cluster *server = cluster_create(&(cluster_options){.tls = true});
    const char *conninfo = format("%s sslmode=require", cluster_conninfo(server));
    set_the_scene(conninfo);
    ck_assert(PQsslInUse(held.conn));
    for (int i = 0; i < COUNT_OF(quiet_lives); i++) {
        join_child(start_child(quiet_lives[i]));
    }
    join_child(start_child(use_then_close));
    assert_parent_is_unharmed();
    fork_under_load(conninfo, 12);
    cluster_destroy(server);
}
END_TEST

static PGconn *handed_over;
static atomic_bool child_has_run;

/* Keeps the pool's record of the detached connection in use across the fork. */
static void dawdle_over_close(void *context, const pqpool_event *event) {
    (void)context;
    while (event->kind == PQPOOL_EVENT_CLOSED && !child_has_run) {
        pause_ms(1);
    }
}

static void use_the_detached_connection(void) {
    run_sql(handed_over, "SET app.mark = 'child'");
}

START_TEST(a_detached_connection_can_be_handed_to_a_child) {
    expect_threads(2);
    inherited =
        create_pool(test_conninfo(), "min_idle=0", &(pqpool_hooks){.observe = dawdle_over_close});
    held = borrow(inherited);
    handed_over = pqpool_detach(&held);
    pause_ms(SANITIZED ? 100 : 0); /* for the worker to finish allocating */
    join_child(start_child(use_the_detached_connection));
    child_has_run = true;
    ck_assert_str_eq(query_text(handed_over, "SHOW app.mark"), "child");
    PQfinish(handed_over);
    close_pool(inherited);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("fork");
    TCase *tests = test_case(suite, "fork");
    tcase_add_test(tests, a_child_writes_nothing_to_inherited_sockets);
    tcase_add_test(tests, a_child_gets_connections_of_its_own);
    tcase_add_test(tests, a_pool_that_was_never_used_works_on_both_sides);
    tcase_add_test(tests, a_child_does_not_keep_the_parents_sessions_open);
    tcase_add_test(tests, forking_under_load_harms_neither_side);
    tcase_add_test(tests, a_detached_connection_can_be_handed_to_a_child);
    if (cluster_available()) {
        tcase_add_test(tests, a_child_does_not_upset_the_parents_tls);
    } else {
        test_skip("fork with TLS", "the server's programs are not installed");
    }
    return suite;
}
