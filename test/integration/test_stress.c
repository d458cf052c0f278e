/* Many threads on few connections. */
#include "actors.h"
#include "proxy.h"

#include <libpq-events.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

enum { POOL_SIZE = 4, THREADS = 24 };

/* Hung on each connection. */
typedef struct {
    atomic_int borrowers;
    long uses; /* not atomic, so TSan checks that the pool orders one borrower after the other */
} guest_book;

static atomic_int holders;
static atomic_long served;
static atomic_long timed_out;
static atomic_long discarded;

static int free_guest_book(PGEventId event, void *details, void *unused) {
    (void)unused;
    if (event == PGEVT_CONNDESTROY) {
        free(PQinstanceData(((PGEventConnDestroy *)details)->conn, free_guest_book));
    }
    return 1;
}

static bool add_guest_book(void *context, PGconn *conn, const pqpool_connection_info *info) {
    (void)context;
    (void)info;
    return PQregisterEventProc(conn, free_guest_book, "guest book", NULL) &&
           PQsetInstanceData(conn, free_guest_book, calloc(1, sizeof(guest_book)));
}

/* Relaxed, so that only the pool orders the borrowers. */
#define ADD(counter, amount) atomic_fetch_add_explicit(&(counter), amount, memory_order_relaxed)

static void use_alone(PGconn *conn) {
    guest_book *book = PQinstanceData(conn, free_guest_book);
    REQUIRE(ADD(book->borrowers, 1) == 0, "a connection has two borrowers");
    REQUIRE(ADD(holders, 1) < POOL_SIZE, "more leases than max_size");
    book->uses++;
    const int dice = random_below(100);
    if (dice < 4) {
        run_sql(conn, "SELECT 1");
    } else if (dice < 20) {
        sched_yield();
    }
    ADD(holders, -1);
    ADD(book->borrowers, -1);
}

static void erratic_turn(pqpool *pool) {
    static const int timeouts_ms[] = {0, 1, 2, LONG_WAIT_MS};
    const int timeout_ms = timeouts_ms[random_below(COUNT_OF(timeouts_ms))];
    pqpool_lease lease;
    pqpool_error err;
    const pqpool_status status = pqpool_acquire_timed(pool, timeout_ms, &lease, &err);
    if (status != PQPOOL_OK) {
        REQUIRE(timeout_ms != LONG_WAIT_MS, "a lost wake-up: %s", err.message);
        REQUIRE(status == PQPOOL_ETIMEOUT || status == PQPOOL_EUNAVAILABLE, "%s", err.message);
        ADD(timed_out, 1);
        return;
    }
    ADD(served, 1);
    use_alone(lease.conn);
    pqpool_lease stale = lease;
    if (random_below(600) == 0) {
        ADD(discarded, 1);
        ASSERT_OK(pqpool_discard(&lease));
    } else {
        ASSERT_OK(pqpool_release(&lease));
    }
    if (random_below(50) == 0) {
        ASSERT_STATUS(pqpool_release(&stale), PQPOOL_EMISUSE);
    }
}

static const char *const stress_options[] = {
    "",
    "order=fifo check_window=0ms",
    "min_idle=0 reset=off max_uses=700 max_lifetime=100ms idle_timeout=100ms",
};

START_TEST(no_connection_has_two_borrowers_and_max_size_holds) {
    proxy *link = proxy_create(test_conninfo());
    pqpool *pool =
        create_pool(proxy_conninfo(link), format("max_size=%d %s", POOL_SIZE, stress_options[_i]),
                    &(pqpool_hooks){.on_connect = add_guest_book});
    crew_start(pool, THREADS, LONG_MAX, erratic_turn);
    while (served < 20000 / TIME_SCALE || timed_out == 0 || discarded == 0) {
        const pqpool_stats stats = stats_of(pool);
        ck_assert_uint_le(stats.total + stats.connecting, POOL_SIZE);
        ck_assert_uint_le(stats.active + stats.idle, stats.total);
        pause_ms(2);
    }
    crew_stop();

    WAIT_UNTIL(closed_by(pool, PQPOOL_CLOSE_DISCARDED) == (uint64_t)discarded);
    const pqpool_stats stats = stats_of(pool);
    ck_assert_uint_eq(stats.borrows, served);
    ck_assert_uint_eq(stats.timeouts, timed_out);
    ck_assert_uint_eq(stats.active + stats.waiting, 0);
    ck_assert_int_le(proxy_count(link).most_open, POOL_SIZE);
    fill_pool(pool, POOL_SIZE); /* no permit was lost */
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

static pthread_barrier_t round_start;

/* Every round ends in silence, so no later release can make up for a missed wake-up. */
static void turn_in_step(pqpool *pool) {
    pthread_barrier_wait(&round_start);
    pqpool_lease lease = borrow(pool);
    if (random_below(2) == 0) {
        sched_yield();
    }
    ASSERT_OK(pqpool_release(&lease));
}

START_TEST(no_wake_up_is_lost) {
    enum { RIVALS = 3, ROUNDS = 5000 / TIME_SCALE };
    pqpool *pool = open_pool(test_conninfo(), "max_size=1");
    pthread_barrier_init(&round_start, NULL, RIVALS);
    crew_run(pool, RIVALS, ROUNDS, turn_in_step);
    ck_assert_uint_eq(stats_of(pool).borrows, (uint64_t)RIVALS * ROUNDS);
    close_pool(pool);
}
END_TEST

enum { TENANTS = 50, ROWS_EACH = 2, ABANDONED_ROW = -1 };
static atomic_long abandoned;

static void read_own_rows(PGconn *conn, int tenant, int expected_rows) {
    PGresult *rows = PQexec(conn, "SELECT tenant FROM documents");
    REQUIRE(PQresultStatus(rows) == PGRES_TUPLES_OK, "%s", PQerrorMessage(conn));
    for (int i = 0; i < PQntuples(rows); i++) {
        const char *owner = PQgetvalue(rows, i, 0);
        REQUIRE(strtol(owner, NULL, 10) == tenant, "tenant %d read a row of %s", tenant, owner);
    }
    REQUIRE(PQntuples(rows) == expected_rows, "tenant %d has %d rows", tenant, PQntuples(rows));
    PQclear(rows);
}

static void tenant_turn(pqpool *pool) {
    pqpool_lease lease = borrow(pool);
    /* Whoever has not said who they are must see nothing. */
    read_own_rows(lease.conn, 0, 0);

    const int tenant = 1 + random_below(TENANTS);
    char sql[128];
    snprintf(sql, sizeof sql, "SELECT set_config('app.tenant', '%d', false)", tenant);
    run_sql(lease.conn, sql);
    read_own_rows(lease.conn, tenant, ROWS_EACH);

    const int dice = random_below(20);
    if (dice == 0) {
        snprintf(sql, sizeof sql, "BEGIN; INSERT INTO documents VALUES (%d, %d)", tenant,
                 ABANDONED_ROW);
        run_sql(lease.conn, sql);
    } else if (dice == 1) {
        PQclear(PQexec(lease.conn, "BEGIN; SELECT 1 / 0"));
    }
    ADD(abandoned, dice <= 1);
    ASSERT_STATUS(pqpool_release(&lease), dice <= 1 ? PQPOOL_EROLLEDBACK : PQPOOL_OK);
}

static long tenant_borrows(void) {
    const char *wanted = getenv("PQPOOL_TEST_BORROWS");
    return wanted != NULL ? strtol(wanted, NULL, 10) : 3000 / TIME_SCALE;
}

/* The second run declares a statement, which changes how the pool resets. */
START_TEST(no_tenant_reads_another_tenants_row) {
    const char *role = test_role("secret");
    run_sql(
        test_admin(),
        format("CREATE TABLE documents AS SELECT tenant, id FROM generate_series(1, %d) tenant, "
               "  generate_series(1, %d) id;"
               "CREATE INDEX ON documents (tenant);"
               "ALTER TABLE documents ENABLE ROW LEVEL SECURITY;"
               "CREATE POLICY own ON documents "
               "  USING (tenant = nullif(current_setting('app.tenant', true), '')::int);"
               "GRANT SELECT, INSERT ON documents TO %s",
               TENANTS, ROWS_EACH, role));
    pqpool *pool = open_logged_pool(conninfo_for(role, "secret"), "max_size=8");
    if (_i == 1) {
        ASSERT_OK(pqpool_declare(pool, "documents", "TABLE documents", 0, NULL, NULL));
    }
    crew_run(pool, THREADS, (tenant_borrows() + THREADS - 1) / THREADS, tenant_turn);

    const pqpool_stats stats = stats_of(pool);
    ck_assert_uint_ge(stats.borrows, tenant_borrows());
    ck_assert_uint_eq(stats.rollbacks, abandoned);
    ck_assert_uint_le(stats.created, 8);
    close_pool(pool);
    ck_assert_int_eq(rows_in(format("documents WHERE id = %d", ABANDONED_ROW)), 0);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("stress");
    TCase *tests = test_case(suite, "exclusivity");
    tcase_add_loop_test(tests, no_connection_has_two_borrowers_and_max_size_holds, 0,
                        COUNT_OF(stress_options));
    tcase_add_test(tests, no_wake_up_is_lost);

    TCase *tenants = test_case(suite, "tenants");
    tcase_set_timeout(tenants, 120 + (double)tenant_borrows() / 500);
    tcase_add_loop_test(tenants, no_tenant_reads_another_tenants_row, 0, 2);
    return suite;
}
