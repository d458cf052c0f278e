/* pqpool_exec and pqpool_transact through PgBouncer. */
#include "cluster.h"
#include "fixtures.h"

#include <stdatomic.h>
#include <stdio.h>

enum { THREADS = 4, ROUNDS = 25 };

typedef struct {
    pqpool *pool;
    atomic_int wrong;
} shared_run;

static bool tenant_matches(PGconn *conn, void *tenant) {
    return strcmp(query_text(conn, "SHOW app.tenant"), tenant) == 0;
}

static void write_and_read(void *context, int index) {
    shared_run *run = context;
    char tenant[16];
    snprintf(tenant, sizeof tenant, "%d", index);
    const pqpool_transaction as_tenant = {.settings = &(pqpool_setting){"app.tenant", tenant},
                                          .nsettings = 1};
    for (int i = 0; i < ROUNDS; i++) {
        run->wrong += pqpool_exec(run->pool, "INSERT INTO notes VALUES ($1)", 1,
                                  (const char *[]){tenant}, NULL, NULL) != PQPOOL_OK;
        run->wrong += pqpool_exec(run->pool, "SELECT 1 / 0", 0, NULL, NULL, NULL) != PQPOOL_EQUERY;
        run->wrong +=
            pqpool_transact(run->pool, &as_tenant, tenant_matches, tenant, NULL) != PQPOOL_OK;
        run->wrong += *exec_text(run->pool, "SELECT current_setting('app.tenant', true)") != '\0';
    }
}

/* Returns how many statements are prepared on a backend afterwards. */
static long exercise(cluster *server, const bouncer *pooler, const char *options) {
    cluster_sql(server, "DROP TABLE IF EXISTS notes; CREATE TABLE notes (n int);"
                        "GRANT ALL ON notes TO PUBLIC");
    shared_run run = {.pool = open_logged_pool(bouncer_conninfo(pooler),
                                               format("max_size=4 min_idle=4 %s", options))};
    run_threads(THREADS, write_and_read, &run);
    ck_assert_msg(run.wrong == 0, "%d wrong answers with %s", run.wrong, options);
    ck_assert_str_eq(exec_text(run.pool, "SELECT count(*) FROM notes"),
                     format("%d", THREADS * ROUNDS));
    exec_ok(run.pool, "VACUUM notes");
    ck_assert_uint_eq(stats_of(run.pool).closed, 0);
    pqpool_lease lease = borrow(run.pool);
    const long prepared = query_long(lease.conn, "SELECT count(*) FROM pg_prepared_statements");
    pqpool_release(&lease);

    pqpool_error err;
    const pqpool_query endless = {.sql = ENDLESS_SQL, .timeout_ms = 300};
    ASSERT_GIVES(pqpool_exec_query(run.pool, &endless, NULL, &err), PQPOOL_EUNCERTAIN, err);
    WAIT_UNTIL(strcmp(exec_text(run.pool, "SELECT count(*) FROM pg_stat_activity"
                                          " WHERE wait_event = 'PgSleep'"),
                      "0") == 0);
    close_pool(run.pool);
    return prepared;
}

START_TEST(transaction_mode_works_and_turns_the_cache_off) {
    cluster *server = cluster_create(NULL);
    /* Four clients share two backends, so a named statement would be missed or met twice. */
    bouncer *pooler =
        bouncer_create(server, "transaction", "default_pool_size = 2\nserver_round_robin = 1");
    ck_assert_int_eq(exercise(server, pooler, "pooler=auto"), 0);
    ck_assert_int_eq(exercise(server, pooler, "pooler=auto statement_cache=8"), 0);
    ck_assert_int_eq(exercise(server, pooler, "pooler=transaction statement_cache=8"), 0);
    bouncer_destroy(pooler);

    pooler = bouncer_create(server, "session", NULL);
    ck_assert_int_gt(exercise(server, pooler, "pooler=session statement_cache=8"), 0);
    bouncer_destroy(pooler);
    cluster_destroy(server);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("queries through PgBouncer");
    if (cluster_available() && bouncer_available()) {
        tcase_add_test(test_case(suite, "modes"), transaction_mode_works_and_turns_the_cache_off);
    } else {
        test_skip("queries through PgBouncer", "PostgreSQL or PgBouncer is not installed");
    }
    return suite;
}
