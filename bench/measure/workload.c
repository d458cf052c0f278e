#include "measure/workload.h"

#include "base/database.h"
#include "base/program.h"

#include <stdio.h>
#include <stdlib.h>

const workload workloads[WORKLOADS] = {
    [WORK_EMPTY] = {"empty", "Empty borrow and return", SQL_NONE, CALL_LEASE, 0},
    [WORK_SELECT1] = {"select1", "Lease + SELECT 1", SQL_ONE, CALL_LEASE, 0},
    [WORK_POINT] = {"point", "Lease + point select", SQL_POINT, CALL_LEASE, 0},
    [WORK_JOIN] = {"join", "Lease + three-table join", SQL_JOIN, CALL_LEASE, 0},
    [WORK_EXEC] = {"exec", "pqpool_exec point select", SQL_POINT, CALL_EXEC, 0},
    [WORK_EXEC_JOIN] = {"exec-join", "pqpool_exec three-table join", SQL_JOIN, CALL_EXEC, 0},
    [WORK_DECLARED] = {"declared", "pqpool_exec_query of a declared point select", SQL_POINT,
                       CALL_DECLARED, 0},
    [WORK_TRANSACT] = {"transact", "pqpool_transact of a point select", SQL_POINT, CALL_TRANSACT,
                       0},
    [WORK_LOOP] = {"loop", "Point selects from one event loop", SQL_POINT, CALL_LOOP, 0},
};

static const char *stems[SQL_KINDS];
static const char *statements[SQL_KINDS];
static const char *spellings[SQL_KINDS][MOST_DISTINCT];

void workloads_use_schema(const char *schema) {
    stems[SQL_NONE] = "";
    stems[SQL_ONE] = "SELECT 1";
    stems[SQL_POINT] = format("SELECT abalance FROM %s.accounts WHERE aid = ", schema);
    stems[SQL_JOIN] =
        format("SELECT abalance + tbalance + bbalance FROM %s.accounts"
               " JOIN %s.tellers USING (tid) JOIN %s.branches USING (bid) WHERE aid = ",
               schema, schema, schema);
    for (sql_kind kind = SQL_NONE; kind < SQL_KINDS; kind++) {
        const bool keyed = workload_takes_key(&(workload){.sql = kind});
        statements[kind] = format("%s%s", stems[kind], keyed ? "$1" : "");
        for (int i = 0; keyed && i < MOST_DISTINCT; i++) {
            spellings[kind][i] = format("%s /* %d */", statements[kind], i);
        }
    }
}

const char *workload_sql(const workload *work) {
    return statements[work->sql];
}

const char *workload_sql_stem(const workload *work) {
    return stems[work->sql];
}

bool workload_takes_key(const workload *work) {
    return work->sql >= SQL_POINT;
}

static int draw(uint64_t *random, int bound) {
    *random = *random * 6364136223846793005U + 1442695040888963407U;
    return (int)((*random >> 33U) % (unsigned)bound);
}

request next_request(const workload *work, uint64_t *random) {
    request next = {.sql = statements[work->sql], .key = 1};
    if (workload_takes_key(work)) {
        next.nparams = 1;
        next.key = 1 + draw(random, ACCOUNTS);
        snprintf(next.key_text, sizeof next.key_text, "%d", next.key);
    }
    if (work->distinct > 0) {
        next.sql = spellings[work->sql][draw(random, work->distinct)];
    }
    return next;
}

bool check_answer(PGresult *result, int key) {
    const char *answer = PQntuples(result) == 1 ? PQgetvalue(result, 0, 0) : "none";
    const bool right = atoi(answer) == key;
    if (!right) {
        count_error("expected the answer %d, got %s. %s", key, answer,
                    PQresultErrorMessage(result));
    }
    PQclear(result);
    return right;
}

bool send_request(PGconn *conn, const request *asked) {
    const char *value = asked->key_text;
    return check_answer(PQexecParams(conn, asked->sql, asked->nparams, NULL, &value, NULL, NULL, 0),
                        asked->key);
}

static bool check_command(PGconn *conn, PGresult *result) {
    const bool done = PQresultStatus(result) == PGRES_COMMAND_OK;
    PQclear(result);
    return done || count_error("%s", PQerrorMessage(conn));
}

bool run_with_libpq(PGconn *conn, const workload *work, uint64_t *random) {
    const request asked = next_request(work, random);
    const char *value = asked.key_text;
    switch (work->call) {
    case CALL_DECLARED:
        return check_answer(PQexecPrepared(conn, DECLARED_NAME, 1, &value, NULL, NULL, 0),
                            asked.key);
    case CALL_TRANSACT:
        return check_command(conn, PQexec(conn, "BEGIN")) && send_request(conn, &asked) &&
               check_command(conn, PQexec(conn, "COMMIT"));
    default:
        return send_request(conn, &asked);
    }
}

PGconn *connect_for(const workload *work, const char *conninfo) {
    PGconn *conn = connect_or_fail(conninfo);
    if (work->call == CALL_DECLARED) {
        check_command(conn, PQprepare(conn, DECLARED_NAME, workload_sql(work), 1, NULL));
    }
    return conn;
}
