#include "fixtures.h"

/* Two statements, because one Parse message cannot carry that. */
#define SESSION_SQL "session_sql=\"SET work_mem = '7MB'; SET app.region = 'north'\""

static const struct {
    const char *options;
    bool has_session_sql;
    bool declares;
} modes[ALL_MODES] = {
    [MODE_PLAIN] = {"", false, false},
    [MODE_SESSION_SQL] = {SESSION_SQL, true, false},
    [MODE_DECLARED] = {"", false, true},
    [MODE_CACHED] = {"statement_cache=8", false, false},
    [MODE_EVERYTHING] = {"statement_cache=8 " SESSION_SQL, true, true},
    [MODE_NO_RESET] = {"reset=off", false, false},
    [MODE_NO_RESET_CACHED] = {"reset=off statement_cache=8", false, false},
};

void check_status(pqpool_status actual, pqpool_status expected, const pqpool_error *err,
                  const char *call, const char *file, int line) {
    ck_assert_msg(actual == expected, "%s:%d: %s gave \"%s\", not \"%s\": %s", file, line, call,
                  pqpool_strerror(actual), pqpool_strerror(expected),
                  actual == PQPOOL_OK ? "" : err->message);
    if (actual != PQPOOL_OK) {
        ck_assert_msg(
            err->status == actual && err->message[0] != '\0' && strchr(err->message, '\n') == NULL,
            "%s:%d: the error is not one line with the same status: %s", file, line, err->message);
    }
}

pqpool *create_in_mode(pool_mode mode, const char *conninfo, const char *options,
                       const pqpool_hooks *hooks) {
    pqpool *pool =
        create_pool(conninfo, format("max_size=1 %s %s", modes[mode].options, options), hooks);
    if (modes[mode].declares) {
        pqpool_error err;
        ASSERT_GIVES(pqpool_declare(pool, "answer", "SELECT 42", 0, NULL, &err), PQPOOL_OK, err);
    }
    return pool;
}

pqpool *open_in_mode(pool_mode mode, const char *conninfo, const char *options) {
    return create_in_mode(mode, conninfo, options, NULL);
}

void assert_session_is_fresh(pqpool *pool, pool_mode mode) {
    PQPOOL_SCOPED pqpool_lease lease = borrow(pool);
    ck_assert_int_eq(PQtransactionStatus(lease.conn), PQTRANS_IDLE);
    ck_assert_int_eq(PQpipelineStatus(lease.conn), PQ_PIPELINE_OFF);
    ck_assert(!PQisnonblocking(lease.conn));
    ck_assert_ptr_null(PQnotifies(lease.conn));

    const char *leftovers = query_text(
        lease.conn, "SELECT concat_ws(' ', nullif(current_user, session_user),"
                    " nullif(current_setting('app.tenant', true), ''),"
                    " (SELECT max(relname) FROM pg_class WHERE relnamespace = pg_my_temp_schema()),"
                    " (SELECT max(locktype) FROM pg_locks WHERE locktype = 'advisory'"
                    "   AND pid = pg_backend_pid()),"
                    " (SELECT max(name) FROM pg_prepared_statements WHERE from_sql),"
                    " (SELECT max(name) FROM pg_cursors WHERE name <> ''),"
                    " (SELECT max(channel) FROM pg_listening_channels() AS channel))");
    ck_assert_str_eq(leftovers, "");
    const char *region =
        query_text(lease.conn, "SELECT coalesce(current_setting('app.region', true), '')");
    ck_assert_str_eq(region, modes[mode].has_session_sql ? "north" : "");
    if (modes[mode].declares) {
        ck_assert_int_eq(query_long(lease.conn, "EXECUTE answer"), 42);
    }
}

void exec_ok(pqpool *pool, const char *sql) {
    pqpool_error err;
    const pqpool_status status = pqpool_exec(pool, sql, 0, NULL, NULL, &err);
    ck_assert_msg(status == PQPOOL_OK, "%s: %s", sql, err.message);
}

const char *exec_text(pqpool *pool, const char *sql) {
    pqpool_error err;
    PGresult *result = NULL;
    const pqpool_status status = pqpool_exec(pool, sql, 0, NULL, &result, &err);
    ck_assert_msg(status == PQPOOL_OK, "%s: %s", sql, err.message);
    ck_assert_int_gt(PQntuples(result), 0);
    const char *text = format("%s", PQgetvalue(result, 0, 0));
    PQclear(result);
    return text;
}

void exec_fails(pqpool *pool, const char *sql, const char *sqlstate) {
    pqpool_error err;
    ASSERT_GIVES(pqpool_exec(pool, sql, 0, NULL, NULL, &err), PQPOOL_EQUERY, err);
    ck_assert_msg(strcmp(err.sqlstate, sqlstate) == 0, "%s gave %s, not %s: %s", sql, err.sqlstate,
                  sqlstate, err.message);
}

void create_notes(void) {
    run_sql(test_admin(), "CREATE TABLE notes (n int); CREATE SEQUENCE runs");
}

long run_count(void) {
    return query_long(test_admin(), "SELECT last_value - (NOT is_called)::int FROM runs");
}

void run_at_commit(const char *table, const char *plpgsql) {
    run_sql(test_admin(), format("CREATE FUNCTION at_commit() RETURNS trigger LANGUAGE plpgsql AS"
                                 " $$ BEGIN %s; RETURN NULL; END $$;"
                                 "CREATE CONSTRAINT TRIGGER late AFTER INSERT OR UPDATE ON %s"
                                 " INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION at_commit()",
                                 plpgsql, table));
}

void create_audited_orders(void) {
    run_sql(test_admin(), "CREATE TABLE orders (amount int); CREATE TABLE audit (seen text);"
                          "GRANT ALL ON orders, audit TO PUBLIC");
    run_at_commit("orders", "IF NEW.amount < 0 THEN"
                            " RAISE check_violation USING HINT = 'pay more'; END IF;"
                            "INSERT INTO audit"
                            " SELECT current_user || ' ' || current_setting('app.tenant', true)");
}
