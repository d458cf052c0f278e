/* The writable server changes under the pool. */
#include "scene.h"

#define WRITE "INSERT INTO notes DEFAULT VALUES"
#define NOTES "CREATE TABLE notes (id int)"
#define FULL_POOL "max_size=4 min_idle=4 acquire_timeout=15s "

enum { SIZE = 4 };

/* Both take writes until a test demotes the old one. */
static cluster *old;
static cluster *successor;

static void set_read_only(bool read_only) {
    cluster_sql(old, format("ALTER SYSTEM SET default_transaction_read_only = %d", read_only));
    cluster_sql(old, "SELECT pg_reload_conf()");
    WAIT_UNTIL(server_long(old, "SELECT current_setting('transaction_read_only')::bool::int") ==
               read_only);
}

static void restore_old(void) {
    set_read_only(false);
}

static const char *both(const cluster *first, const cluster *second, const char *role) {
    return format("%s target_session_attrs=%s",
                  two_hosts(cluster_conninfo(first), cluster_port(first), cluster_port(second)),
                  role);
}

static uint64_t demotions(pqpool *pool) {
    return closed_by(pool, PQPOOL_CLOSE_DEMOTED);
}

static bool write_on(PGconn *conn, void *context) {
    (void)context;
    PGresult *result = PQexec(conn, WRITE);
    const bool written = PQresultStatus(result) == PGRES_COMMAND_OK;
    PQclear(result);
    return written;
}

static pqpool_status write_by_lease(pqpool *pool, pqpool_error *err) {
    PQPOOL_SCOPED pqpool_lease lease = {0};
    const pqpool_status status = pqpool_acquire(pool, &lease, err);
    return status != PQPOOL_OK || write_on(lease.conn, NULL) ? status : PQPOOL_EQUERY;
}

static pqpool_status write_by_exec(pqpool *pool, pqpool_error *err) {
    return pqpool_exec(pool, WRITE, 0, NULL, NULL, err);
}

static pqpool_status write_by_transact(pqpool *pool, pqpool_error *err) {
    return pqpool_transact(pool, NULL, write_on, NULL, err);
}

static int failures_in_100(pqpool *pool, errand write) {
    int failures = 0;
    for (int count = 0; count < 100; count++) {
        failures += write(pool, NULL) != PQPOOL_OK;
    }
    return failures;
}

static const struct {
    errand write;
    const char *options;
} WRITERS[] = {
    {write_by_lease, ""},
    {write_by_lease, "reset=off"},
    {write_by_lease, "order=fifo"},
    {write_by_lease, "order=fifo reset=off"},
    {write_by_exec, ""},
    {write_by_exec, "reset=off statement_cache=8"},
    {write_by_exec, "order=fifo"},
    {write_by_transact, ""},
    {write_by_transact, "order=fifo reset=off"},
};

START_TEST(a_lone_writer_sees_at_most_one_failure_when_connections_turn_read_only) {
    pqpool *pool = open_logged_pool(both(old, successor, "read-write"),
                                    format(FULL_POOL "%s", WRITERS[_i].options));
    ck_assert_int_eq(WRITERS[_i].write(pool, NULL), PQPOOL_OK);
    const long before = server_long(successor, "SELECT count(*) FROM notes");

    set_read_only(true);
    const int failures = failures_in_100(pool, WRITERS[_i].write);
    ck_assert_int_le(failures, 1);
    ck_assert_int_eq(server_long(successor, "SELECT count(*) FROM notes") - before, 100 - failures);
    WAIT_UNTIL(demotions(pool) == SIZE);
    close_pool(pool);
}
END_TEST

START_TEST(a_read_is_enough_to_notice_and_a_lease_is_left_to_finish) {
    pqpool *pool = open_logged_pool(both(old, successor, "read-write"), FULL_POOL);
    pqpool_lease held = borrow(pool);
    set_read_only(true);
    ck_assert_int_eq(select_one(pool, NULL), PQPOOL_OK);
    WAIT_UNTIL(demotions(pool) == SIZE - 1);

    ck_assert_int_eq(query_long(held.conn, "SHOW port"), cluster_port(old));
    ck_assert_int_eq(pqpool_release(&held), PQPOOL_OK);
    WAIT_UNTIL(demotions(pool) == SIZE);
    ck_assert_int_eq(failures_in_100(pool, write_by_lease), 0);
    WAIT_UNTIL(logged(format("%d", cluster_port(old))) > 0);
    close_pool(pool);
}
END_TEST

START_TEST(a_lone_host_that_turns_read_only_is_an_outage_until_it_turns_back) {
    pqpool *pool = open_logged_pool(
        format("%s target_session_attrs=read-write", cluster_conninfo(old)), FULL_POOL);
    set_read_only(true);
    select_one(pool, NULL);
    WAIT_UNTIL(stats_of(pool).unreachable);
    ASSERT_CONTAINS(failed_acquire(pool, 10, PQPOOL_EUNAVAILABLE).message, "read-only");
    set_read_only(false);
    ck_assert_int_eq(failures_in_100(pool, write_by_lease), 0);
    close_pool(pool);
}
END_TEST

static bool always_valid(void *context, PGconn *conn, const pqpool_connection_info *info) {
    (void)context;
    (void)info;
    PQclear(PQexec(conn, "SELECT 1"));
    return true;
}

START_TEST(the_validator_moves_an_idle_pool_before_any_write_fails) {
    const pqpool_hooks hooks = {.log = capture_log, .validate = _i == 0 ? NULL : always_valid};
    pqpool *pool = create_pool(both(old, successor, "read-write"),
                               FULL_POOL "validation_interval=200ms", &hooks);
    set_read_only(true);
    WAIT_UNTIL(demotions(pool) == SIZE && stats_of(pool).idle == SIZE);
    ck_assert_uint_eq(stats_of(pool).borrows, 0);
    ck_assert_int_eq(failures_in_100(pool, write_by_lease), 0);
    close_pool(pool);
}
END_TEST

static const struct {
    const char *sql;
    const char *options;
    uint64_t may_close; /* without a reset, the borrower's own connection stays read-only */
} OWN_DOING[] = {
    {"BEGIN READ ONLY", "", 0},
    {"BEGIN READ ONLY", "reset=off", 0},
    {"SET default_transaction_read_only = on", "", 0},
    {"BEGIN; SET LOCAL default_transaction_read_only = on; SET TRANSACTION READ ONLY", "", 0},
    {"SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY", "reset=off", 1},
};

START_TEST(a_borrowers_own_read_only_transaction_retires_nothing) {
    pqpool *pool = open_logged_pool(both(old, successor, "read-write"),
                                    format(FULL_POOL "%s", OWN_DOING[_i].options));
    pqpool_lease lease = borrow(pool);
    run_sql(lease.conn, OWN_DOING[_i].sql);
    ck_assert(!write_on(lease.conn, NULL));
    pqpool_release(&lease);

    use_connections(pool, SIZE);
    use_connections(pool, SIZE);
    ck_assert_uint_le(stats_of(pool).created, SIZE + OWN_DOING[_i].may_close);
    ck_assert_int_eq(serving_port(pool), cluster_port(old));
    close_pool(pool);
}
END_TEST

START_TEST(a_write_in_a_read_only_transact_retires_nothing) {
    pqpool *pool = open_logged_pool(both(old, successor, "read-write"), FULL_POOL);
    const pqpool_transaction reading = {.read_only = true};
    pqpool_error error;
    ck_assert_int_eq(pqpool_transact(pool, &reading, write_on, NULL, &error), PQPOOL_EQUERY);
    ck_assert_str_eq(error.sqlstate, "25006");
    use_connections(pool, SIZE);
    ck_assert_uint_eq(stats_of(pool).created, SIZE);
    close_pool(pool);
}
END_TEST

/* To libpq a read-only server outside recovery is a primary, so the pool tries elsewhere once. */
static const struct {
    const char *role;
    uint64_t generations;
} CONTENT_ROLES[] = {{"any", 1}, {"prefer-standby", 1}, {"primary", 2}};

START_TEST(a_pool_that_is_content_with_the_server_does_not_churn) {
    pqpool *pool = open_logged_pool(
        format("%s target_session_attrs=%s", cluster_conninfo(old), CONTENT_ROLES[_i].role),
        FULL_POOL);
    set_read_only(true);
    ck_assert_int_eq(failures_in_100(pool, write_by_lease), 100);
    use_connections(pool, SIZE);
    ck_assert_uint_eq(stats_of(pool).created, SIZE * CONTENT_ROLES[_i].generations);
    close_pool(pool);
}
END_TEST

/* PgBouncer keeps its clients while their server changes, and reports no parameter for it. */
START_TEST(a_demotion_behind_a_pooler_is_confirmed_by_a_check) {
    bouncer *pooler = bouncer_create(old, "transaction", NULL);
    PGconn *client = PQconnectdb(bouncer_conninfo(pooler));
    const char *conninfo =
        format("%s host=127.0.0.1,127.0.0.1 port=%s,%d target_session_attrs=read-write",
               bouncer_conninfo(pooler), PQport(client), cluster_port(successor));
    PQfinish(client);
    pqpool *pool = open_logged_pool(conninfo, FULL_POOL "pooler=transaction");
    ck_assert_int_eq(serving_port(pool), cluster_port(old));

    set_read_only(true);
    const char *others = "FROM pg_stat_activity WHERE backend_type = 'client backend' "
                         "AND pid <> pg_backend_pid()";
    cluster_sql(old, format("SELECT pg_terminate_backend(pid, 20000) %s", others));
    ck_assert_int_le(failures_in_100(pool, write_by_lease), 1);
    ck_assert_int_eq(serving_port(pool), cluster_port(successor));
    close_pool(pool);
    bouncer_destroy(pooler);
}
END_TEST

static const char *const WRITABLE_ROLES[] = {"read-write", "primary"};

START_TEST(a_promotion_under_write_load_moves_the_pool) {
    cluster *first = cluster_create(NULL);
    cluster_sql(first, NOTES);
    cluster *second = cluster_create_standby(first);
    pqpool *pool = open_logged_pool(both(first, second, WRITABLE_ROLES[_i]), FULL_POOL);
    crowd *writers = crowd_start(pool, 8, write_by_exec, 2);
    crowd_await(writers, 50);

    /* There and back: the host that failed first must be taken up again. */
    cluster *servers[] = {first, second};
    for (int turn = 0; turn < 2; turn++) {
        cluster_stop(servers[turn], STOP_FAST);
        WAIT_UNTIL(stats_of(pool).unreachable);
        cluster_promote(servers[1 - turn]);
        crowd_await(writers, 50);
        ck_assert_int_eq(serving_port(pool), cluster_port(servers[1 - turn]));
        cluster_follow(servers[turn], servers[1 - turn]);
        WAIT_UNTIL(server_long(servers[1 - turn], "SELECT count(*) FROM pg_stat_replication "
                                                  "WHERE state = 'streaming'") == 1);
    }

    /* Only the statements in flight may fail, and a clean stop hands the standby every commit. */
    const tally sum = crowd_stop(writers);
    ck_assert_int_le(sum.failures, 2 * (intmax_t)SIZE);
    const long written = server_long(first, "SELECT count(*) FROM notes");
    ck_assert_int_ge(written, sum.successes);
    ck_assert_int_le(written, sum.successes + sum.failures);
    close_pool(pool);
    cluster_destroy(second);
    cluster_destroy(first);
}
END_TEST

START_TEST(the_validator_leaves_a_standby_that_was_promoted) {
    cluster *promoted = cluster_create_standby(successor);
    cluster *remaining = cluster_create_standby(successor);
    pqpool *pool = open_logged_pool(both(promoted, remaining, "standby"),
                                    FULL_POOL "validation_interval=200ms");
    cluster_promote(promoted);
    WAIT_UNTIL(stats_of(pool).closed == SIZE);
    ck_assert_int_eq(serving_port(pool), cluster_port(remaining));
    close_pool(pool);
    cluster_destroy(remaining);
    cluster_destroy(promoted);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("failover");
    if (!can_start_servers("failover")) {
        return suite;
    }
    old = cluster_create(NULL);
    cluster_sql(old, NOTES);
    successor = cluster_create_standby(old);
    cluster_promote(successor);
    TCase *tests = test_case(suite, "demotion");
    tcase_add_checked_fixture(tests, restore_old, NULL);
    tcase_add_loop_test(tests,
                        a_lone_writer_sees_at_most_one_failure_when_connections_turn_read_only, 0,
                        COUNT_OF(WRITERS));
    tcase_add_test(tests, a_read_is_enough_to_notice_and_a_lease_is_left_to_finish);
    tcase_add_test(tests, a_lone_host_that_turns_read_only_is_an_outage_until_it_turns_back);
    tcase_add_loop_test(tests, the_validator_moves_an_idle_pool_before_any_write_fails, 0, 2);
    tcase_add_test(tests, the_validator_leaves_a_standby_that_was_promoted);
    tcase_add_loop_test(tests, a_borrowers_own_read_only_transaction_retires_nothing, 0,
                        COUNT_OF(OWN_DOING));
    tcase_add_test(tests, a_write_in_a_read_only_transact_retires_nothing);
    tcase_add_loop_test(tests, a_pool_that_is_content_with_the_server_does_not_churn, 0,
                        COUNT_OF(CONTENT_ROLES));
    if (bouncer_available()) {
        tcase_add_test(tests, a_demotion_behind_a_pooler_is_confirmed_by_a_check);
    } else {
        test_skip("demotion behind a pooler", "PgBouncer is not installed");
    }
    tcase_add_loop_test(test_case(suite, "promotion"), a_promotion_under_write_load_moves_the_pool,
                        0, COUNT_OF(WRITABLE_ROLES));
    return suite;
}
