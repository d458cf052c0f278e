/* pqpool_transact: options, outcomes and retries. */
#include "fixtures.h"
#include "script.h"

#include <stdatomic.h>

#define WRITE "INSERT INTO notes VALUES (1)"

static const struct {
    script body;
    pqpool_status status;
    const char *sqlstate;
    long notes;
} outcomes[] = {
    {{.sql = {WRITE, WRITE}}, PQPOOL_OK, "", 2},
    {{.sql = {NULL}}, PQPOOL_OK, "", 0},
    {{.sql = {WRITE}, .gives_up = true}, PQPOOL_EROLLEDBACK, "", 0},
    {{.sql = {WRITE, "SELECT 1 / 0"}, .gives_up = true}, PQPOOL_EQUERY, "22012", 0},
    /* The body overlooks the failure, so COMMIT would come back as ROLLBACK. */
    {{.sql = {WRITE, "SELECT 1 / 0"}}, PQPOOL_EQUERY, "22012", 0},
    /* The cause is reported, not the 25P02 that follows it. */
    {{.sql = {"SELECT 1 / 0", WRITE}}, PQPOOL_EQUERY, "22012", 0},
    {{.sql = {WRITE, "INSERT INTO orders VALUES (-1)"}}, PQPOOL_EQUERY, "23514", 0},
    /* A failure that the body has dealt with is neither reported nor retried. */
    {{.sql = {"SAVEPOINT s", RAISE("40001"), "ROLLBACK TO s", WRITE}}, PQPOOL_OK, "", 1},
    {{.sql = {"SAVEPOINT s", RAISE("40001"), "ROLLBACK TO s", "SELECT 1 / 0"}},
     PQPOOL_EQUERY,
     "22012",
     0},
    {{.sql = {"SAVEPOINT s", RAISE("40001"), "ROLLBACK TO s"}, .gives_up = true},
     PQPOOL_EROLLEDBACK,
     "",
     0},
    {{.sql = {WRITE, "ROLLBACK"}}, PQPOOL_EMISUSE, "", 0},
    {{.sql = {WRITE, "COMMIT"}}, PQPOOL_EMISUSE, "", 1},
    /* A retry would write the first note twice. */
    {{.sql = {WRITE, "COMMIT AND CHAIN", RAISE("40001")}}, PQPOOL_EMISUSE, "", 1},
    {{.sql = {"BEGIN; " WRITE "; COMMIT", "BEGIN", RAISE("40001")}}, PQPOOL_EMISUSE, "", 1},
    {{.sql = {WRITE}, .unread = "SELECT 1"}, PQPOOL_EMISUSE, "", 0},
    {{.sql = {WRITE, "COPY notes FROM STDIN"}}, PQPOOL_EMISUSE, "", 0},
};

START_TEST(each_way_that_a_body_ends_has_its_status) {
    create_notes();
    create_audited_orders();
    pqpool *pool = open_in_mode(_i, test_conninfo(), "");
    for (int i = 0; i < COUNT_OF(outcomes); i++) {
        script body = outcomes[i].body;
        pqpool_error err = {0};
        const pqpool_status status = pqpool_transact(pool, NULL, run_script, &body, &err);
        const long notes = query_long(test_admin(), "WITH gone AS (DELETE FROM notes RETURNING 1)"
                                                    " SELECT count(*) FROM gone");
        ck_assert_msg(status == outcomes[i].status && err.status == status && body.runs == 1 &&
                          strcmp(err.sqlstate, outcomes[i].sqlstate) == 0 &&
                          notes == outcomes[i].notes,
                      "outcome %d: \"%s\" [%s] after %d runs, with %ld notes: %s", i,
                      pqpool_strerror(status), err.sqlstate, body.runs, notes, err.message);
        assert_session_is_fresh(pool, _i);
    }
    const pqpool_stats stats = stats_of(pool);
    ck_assert_msg(stats.rollbacks == 0, "a rollback on request is not a borrower's oversight");
    ck_assert_uint_eq(stats.closed, stats.closed_by[PQPOOL_CLOSE_UNFINISHED]);
    close_pool(pool);
}
END_TEST

START_TEST(the_session_is_reset_after_commit_and_after_rollback) {
    create_audited_orders();
    pqpool *pool = open_in_mode(_i, test_conninfo(), "");
    const char *endings[] = {"SELECT 1", "SELECT 1 / 0", "INSERT INTO orders VALUES (-1)"};
    for (int i = 0; i < COUNT_OF(endings); i++) {
        script body = {.sql = {"SELECT pg_advisory_lock(1); PREPARE mine AS SELECT 1;"
                               "SET app.tenant = 'left'; SET app.region = 'south';"
                               "CREATE TEMP TABLE mine (); LISTEN news; NOTIFY news;"
                               "SET ROLE pg_monitor",
                               endings[i]}};
        ck_assert_int_eq(pqpool_transact(pool, NULL, run_script, &body, NULL),
                         i == 0 ? PQPOOL_OK : PQPOOL_EQUERY);
        assert_session_is_fresh(pool, _i);
    }
    ck_assert_uint_eq(stats_of(pool).created, 1);
    close_pool(pool);
}
END_TEST

static bool drop_missing_object(PGconn *conn, void *context) {
    (void)context;
    return lo_unlink(conn, 42) == 1;
}

START_TEST(a_failed_large_object_call_is_named) {
    pqpool *pool = open_pool(test_conninfo(), "");
    pqpool_error err;
    ASSERT_GIVES(pqpool_transact(pool, NULL, drop_missing_object, NULL, &err), PQPOOL_EQUERY, err);
    ASSERT_CONTAINS(err.message, "large object 42");
    close_pool(pool);
}
END_TEST

static const char *seen_inside(pqpool *pool, const pqpool_transaction *options, const char *sql) {
    script body = {.sql = {sql}};
    pqpool_error err;
    ASSERT_GIVES(pqpool_transact(pool, options, run_script, &body, &err), PQPOOL_OK, err);
    return body.last_value;
}

START_TEST(isolation_and_read_only_are_applied) {
    static const char *const levels[] = {[PQPOOL_ISOLATION_DEFAULT] = "read uncommitted",
                                         [PQPOOL_READ_COMMITTED] = "read committed",
                                         [PQPOOL_REPEATABLE_READ] = "repeatable read",
                                         [PQPOOL_SERIALIZABLE] = "serializable"};
    create_notes();
    pqpool *pool = open_pool(test_conninfo(), "max_size=1 target_session_attrs=read-write "
                                              "session_sql=\"SET default_transaction_isolation ="
                                              " 'read uncommitted'\"");
    for (int i = 0; i < 2 * COUNT_OF(levels); i++) {
        const pqpool_transaction options = {.isolation = i / 2,
                                            .read_only = i % 2,
                                            .settings = &(pqpool_setting){"app.tenant", "acme"},
                                            .nsettings = 1};
        ck_assert_str_eq(seen_inside(pool, &options, "SHOW transaction_isolation"), levels[i / 2]);
        ck_assert_str_eq(seen_inside(pool, &options, "SHOW transaction_read_only"),
                         options.read_only ? "on" : "off");
    }
    pqpool_error err;
    ASSERT_GIVES(pqpool_transact(pool, &(pqpool_transaction){.read_only = true}, run_script,
                                 &(script){.sql = {WRITE}}, &err),
                 PQPOOL_EQUERY, err);
    ck_assert_str_eq(err.sqlstate, "25006");
    exec_ok(pool, WRITE);
    ck_assert_msg(stats_of(pool).closed == 0, "25006 was taken for a failover");
    close_pool(pool);
}
END_TEST

START_TEST(settings_are_data_and_last_until_the_commit_is_done) {
    create_audited_orders();
    pqpool *pool = open_in_mode(_i, test_conninfo(), "");
    const char *tenant = "o'brien\\\"; RESET ALL; --\n{a,b}";
    const pqpool_transaction options = {.settings =
                                            (const pqpool_setting[]){{"app.tenant", "overridden"},
                                                                     {"role", "pg_monitor"},
                                                                     {"app.tenant", tenant}},
                                        .nsettings = 3};
    seen_inside(pool, &options, "INSERT INTO orders VALUES (1)");
    ck_assert_str_eq(query_text(test_admin(), "TABLE audit"), format("pg_monitor %s", tenant));
    assert_session_is_fresh(pool, _i);
    close_pool(pool);
}
END_TEST

START_TEST(many_settings_fit) {
    pqpool_setting settings[300];
    for (int i = 0; i < COUNT_OF(settings); i++) {
        settings[i] = (pqpool_setting){format("app.key_%d", i), format("%d", i)};
    }
    pqpool *pool = open_pool(test_conninfo(), "");
    const pqpool_transaction options = {.settings = settings, .nsettings = COUNT_OF(settings)};
    ck_assert_str_eq(seen_inside(pool, &options, "SHOW app.key_299"), "299");
    close_pool(pool);
}
END_TEST

START_TEST(bad_options_keep_the_body_from_running) {
    const pqpool_transaction misuses[] = {
        {.isolation = PQPOOL_SERIALIZABLE + 1},
        {.max_attempts = -1},
        {.nsettings = -1},
        {.nsettings = 1},
        {.settings = &(pqpool_setting){NULL, "acme"}, .nsettings = 1},
    };
    pqpool *pool = open_in_mode(MODE_PLAIN, test_conninfo(), "");
    script body = {.sql = {"SELECT 1"}};
    pqpool_error err;
    for (int i = 0; i < COUNT_OF(misuses); i++) {
        const pqpool_status status = pqpool_transact(pool, &misuses[i], run_script, &body, &err);
        ck_assert_msg(status == PQPOOL_EMISUSE, "misuse %d: %s", i, pqpool_strerror(status));
    }
    ASSERT_GIVES(pqpool_transact(NULL, NULL, run_script, &body, &err), PQPOOL_EMISUSE, err);
    ASSERT_GIVES(pqpool_transact(pool, NULL, NULL, NULL, &err), PQPOOL_EMISUSE, err);

    const pqpool_transaction unknown = {.settings = &(pqpool_setting){"no_such_setting", "1"},
                                        .nsettings = 1};
    ASSERT_GIVES(pqpool_transact(pool, &unknown, run_script, &body, &err), PQPOOL_EQUERY, err);
    ASSERT_CONTAINS(err.message, "no_such_setting");
    ck_assert_int_eq(body.runs, 0);
    assert_session_is_fresh(pool, MODE_PLAIN);
    ck_assert_uint_eq(stats_of(pool).created, 1);
    close_pool(pool);
}
END_TEST

static const struct {
    const char *failure;
    const char *sqlstate;
    int max_attempts;
    int runs;
} endless_failures[] = {
    {RAISE("40001"), "40001", 0, 10}, {RAISE("40P01"), "40P01", 3, 3},
    {RAISE("40001"), "40001", 1, 1},  {RAISE("40003"), "40003", 3, 1},
    {RAISE("55P03"), "55P03", 3, 1},
};

START_TEST(only_conflicts_are_retried_and_only_up_to_the_limit) {
    pqpool *pool = open_pool(test_conninfo(), "");
    for (int i = 0; i < COUNT_OF(endless_failures); i++) {
        script body = {.sql = {endless_failures[i].failure}, .gives_up = i % 2};
        const pqpool_transaction options = {.max_attempts = endless_failures[i].max_attempts};
        pqpool_error err;
        ASSERT_GIVES(pqpool_transact(pool, &options, run_script, &body, &err), PQPOOL_EQUERY, err);
        ck_assert_str_eq(err.sqlstate, endless_failures[i].sqlstate);
        ck_assert_int_eq(body.runs, endless_failures[i].runs);
    }
    close_pool(pool);
}
END_TEST

START_TEST(a_conflict_at_commit_is_retried_with_the_same_options) {
    create_notes();
    run_at_commit("notes", "IF nextval('runs') < 3 THEN RAISE serialization_failure; END IF");
    pqpool *pool = open_in_mode(_i, test_conninfo(), "");
    const pqpool_transaction options = {.isolation = PQPOOL_REPEATABLE_READ,
                                        .settings = &(pqpool_setting){"app.tenant", "acme"},
                                        .nsettings = 1};
    script body = {.sql = {WRITE, "SELECT current_setting('app.tenant') || ' ' ||"
                                  " current_setting('transaction_isolation')"}};
    pqpool_error err = {.message = "untouched"};
    ASSERT_GIVES(pqpool_transact(pool, &options, run_script, &body, &err), PQPOOL_OK, err);
    ck_assert_str_eq(err.message, "untouched");
    ck_assert_int_eq(body.runs, 3);
    ck_assert_str_eq(body.last_value, "acme repeatable read");
    ck_assert_int_eq(rows_in("notes"), 1);
    close_pool(pool);
}
END_TEST

enum { ACCOUNTS = 4, TELLERS = 16, TRANSFERS = 15 };

typedef struct {
    pqpool *pool;
    atomic_int failures;
    atomic_int attempts;
    atomic_int moved[ACCOUNTS];
} bank;

typedef struct {
    bank *bank;
    int from;
    int to;
    int amount;
} transfer;

/* Reads, then writes what it computed, so that anything below serializable would lose updates. */
static bool adjust(PGconn *conn, int account, int amount) {
    PGresult *read =
        PQexec(conn, format("SELECT balance + %d FROM accounts WHERE id = %d", amount, account));
    if (PQntuples(read) == 1) {
        PQclear(PQexec(conn, format("UPDATE accounts SET balance = %s WHERE id = %d",
                                    PQgetvalue(read, 0, 0), account)));
    }
    PQclear(read);
    return PQtransactionStatus(conn) == PQTRANS_INTRANS;
}

static bool move_money(PGconn *conn, void *context) {
    const transfer *order = context;
    order->bank->attempts++;
    return adjust(conn, order->from, -order->amount) && adjust(conn, order->to, order->amount);
}

static void make_transfers(void *context, int teller) {
    bank *shared = context;
    const pqpool_transaction options = {.isolation = PQPOOL_SERIALIZABLE,
                                        .max_attempts = 1000,
                                        .settings = &(pqpool_setting){"deadlock_timeout", "5ms"},
                                        .nsettings = 1};
    for (int i = 0; i < TRANSFERS; i++) {
        const int from = (teller + i) % ACCOUNTS;
        transfer order = {shared, from, (from + 1 + i % (ACCOUNTS - 1)) % ACCOUNTS, 1 + teller + i};
        shared->failures +=
            pqpool_transact(shared->pool, &options, move_money, &order, NULL) != PQPOOL_OK;
        shared->moved[order.from] -= order.amount;
        shared->moved[order.to] += order.amount;
    }
}

START_TEST(conflicting_transfers_keep_every_balance_exact) {
    run_sql(test_admin(), format("CREATE TABLE accounts AS SELECT id, 1000 AS balance"
                                 " FROM generate_series(0, %d) AS id",
                                 ACCOUNTS - 1));
    bank shared = {.pool =
                       open_pool(test_conninfo(), "max_size=8 min_idle=8 acquire_timeout=1min")};
    run_threads(TELLERS, make_transfers, &shared);
    ck_assert_int_eq(shared.failures, 0);
    ck_assert_msg(shared.attempts > TELLERS * TRANSFERS, "no transfer conflicted");
    ck_assert_int_eq(query_long(test_admin(), "SELECT sum(balance) FROM accounts"),
                     1000L * ACCOUNTS);
    for (int id = 0; id < ACCOUNTS; id++) {
        const char *balance = format("SELECT balance FROM accounts WHERE id = %d", id);
        ck_assert_int_eq(query_long(test_admin(), balance), 1000 + shared.moved[id]);
    }
    ck_assert_uint_eq(stats_of(shared.pool).closed, 0);
    close_pool(shared.pool);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("transact");
    TCase *ends = test_case(suite, "outcomes");
    tcase_add_loop_test(ends, each_way_that_a_body_ends_has_its_status, 0, ALL_MODES);
    tcase_add_loop_test(ends, the_session_is_reset_after_commit_and_after_rollback, 0,
                        RESETTING_MODES);
    tcase_add_test(ends, a_failed_large_object_call_is_named);
    TCase *options = test_case(suite, "options");
    tcase_add_test(options, isolation_and_read_only_are_applied);
    tcase_add_loop_test(options, settings_are_data_and_last_until_the_commit_is_done, 0, ALL_MODES);
    tcase_add_test(options, many_settings_fit);
    tcase_add_test(options, bad_options_keep_the_body_from_running);
    TCase *retries = test_case(suite, "retries");
    tcase_add_test(retries, only_conflicts_are_retried_and_only_up_to_the_limit);
    tcase_add_loop_test(retries, a_conflict_at_commit_is_retried_with_the_same_options, 0,
                        ALL_MODES);
    tcase_add_test(retries, conflicting_transfers_keep_every_balance_exact);
    return suite;
}
