/* Round trips, counted at a proxy that holds each reply for 1 ms. */
#include "fixtures.h"
#include "proxy.h"

enum { CALLS = 20 };

typedef void (*pool_call)(pqpool *pool, int index);

/* Runs `call` once to warm the connection up, then counts; a trailing reset would count too. */
static int count_round_trips(pool_mode mode, pool_call call) {
    create_notes();
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool = open_in_mode(mode, proxy_conninfo(link), "");
    call(pool, 0);
    pqpool_lease settled = borrow(pool);
    pqpool_release(&settled);

    proxy_delay_replies(link, 1000);
    const int before = proxy_count(link).round_trips;
    const uint64_t resets_before = stats_of(pool).resets;
    for (int i = 1; i <= CALLS; i++) {
        call(pool, i);
    }
    settled = borrow(pool);
    const int round_trips = proxy_count(link).round_trips - before;
    pqpool_release(&settled);
    ck_assert_uint_eq(stats_of(pool).resets - resets_before, mode < RESETTING_MODES ? CALLS : 0);
    close_pool(pool);
    proxy_destroy(link);
    return round_trips;
}

static void exec_one_text(pqpool *pool, int index) {
    const char *values[] = {format("%d", index)};
    ASSERT_OK(pqpool_exec(pool, "INSERT INTO notes VALUES ($1)", 1, values, NULL, NULL));
}

static void exec_new_text(pqpool *pool, int index) {
    exec_ok(pool, format("INSERT INTO notes VALUES (%d)", index));
}

static void exec_by_name(pqpool *pool, int index) {
    const pqpool_query query = {.name = "answer", .timeout_ms = 60000 + index};
    ASSERT_OK(pqpool_exec_query(pool, &query, NULL, NULL));
}

static bool insert_note(PGconn *conn, void *context) {
    run_sql(conn, format("INSERT INTO notes VALUES (%d)", *(const int *)context));
    return true;
}

static void transact_with_settings(pqpool *pool, int index) {
    const pqpool_transaction options = {
        .isolation = PQPOOL_SERIALIZABLE,
        .settings = (const pqpool_setting[]){{"app.tenant", "acme"}, {"lock_timeout", "9s"}},
        .nsettings = 2};
    ASSERT_OK(pqpool_transact(pool, &options, insert_note, &index, NULL));
}

START_TEST(exec_takes_one) {
    ck_assert_int_eq(count_round_trips(_i, exec_one_text), CALLS);
}
END_TEST

START_TEST(exec_takes_one_when_it_prepares_and_evicts) {
    ck_assert_int_eq(count_round_trips(MODE_CACHED, exec_new_text), CALLS);
}
END_TEST

START_TEST(exec_by_name_takes_one) {
    ck_assert_int_eq(count_round_trips(MODE_DECLARED, exec_by_name), CALLS);
}
END_TEST

START_TEST(a_one_statement_transaction_takes_three) {
    ck_assert_int_eq(count_round_trips(_i, transact_with_settings), 3L * CALLS);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("round trips");
    TCase *tests = test_case(suite, "counted");
    tcase_add_loop_test(tests, exec_takes_one, 0, ALL_MODES);
    tcase_add_test(tests, exec_takes_one_when_it_prepares_and_evicts);
    tcase_add_test(tests, exec_by_name_takes_one);
    tcase_add_loop_test(tests, a_one_statement_transaction_takes_three, 0, ALL_MODES);
    return suite;
}
