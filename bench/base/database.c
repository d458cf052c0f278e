#include "base/database.h"

#include "base/program.h"

#include <inttypes.h>
#include <stdlib.h>

const char *conninfo_in_keywords(const char *conninfo) {
    PQconninfoOption *options = PQconninfoParse(conninfo, NULL);
    if (options == NULL) {
        fail("the connection string is malformed"); /* libpq's reason may quote the password */
    }
    const char *keywords = "";
    for (const PQconninfoOption *option = options; option->keyword != NULL; option++) {
        if (option->val != NULL) {
            keywords = format("%s%s", keywords, keyword(option->keyword, option->val));
        }
    }
    PQconninfoFree(options);
    return keywords;
}

PGconn *connect_or_fail(const char *conninfo) {
    PGconn *conn = PQconnectdb(conninfo);
    if (PQstatus(conn) != CONNECTION_OK) {
        fail("%s", PQerrorMessage(conn));
    }
    return conn;
}

bool can_connect(const char *conninfo) {
    PGconn *conn = PQconnectdb(conninfo);
    const bool connected = PQstatus(conn) == CONNECTION_OK;
    PQfinish(conn);
    return connected;
}

endpoint endpoint_of(const char *conninfo) {
    PGconn *conn = connect_or_fail(conninfo);
    const endpoint found = {
        .host = format("%s", PQhost(conn)),
        .port = format("%s", PQport(conn)),
        .dbname = format("%s", PQdb(conn)),
        .user = format("%s", PQuser(conn)),
        .password = format("%s", PQpass(conn)),
        .tls = PQsslInUse(conn) != 0,
        .unix_socket = PQhostaddr(conn)[0] == '\0',
    };
    PQfinish(conn);
    return found;
}

const char *server_value(const char *conninfo, const char *sql) {
    PGconn *conn = connect_or_fail(conninfo);
    PGresult *result = PQexec(conn, sql);
    if (PQresultStatus(result) != PGRES_TUPLES_OK && PQresultStatus(result) != PGRES_COMMAND_OK) {
        fail("%s", PQerrorMessage(conn));
    }
    const char *value = format("%s", PQntuples(result) > 0 ? PQgetvalue(result, 0, 0) : "");
    PQclear(result);
    PQfinish(conn);
    return value;
}

int server_room(const char *conninfo) {
    return atoi(server_value(conninfo, "SELECT current_setting('max_connections')::int"
                                       " - current_setting('superuser_reserved_connections')::int"
                                       " - sum(numbackends) FROM pg_stat_database"));
}

const char *schema_create(const char *conninfo) {
    progress("making the tables");
    const char *schema = format("pqpool_bench_%" PRIx64, (uint64_t)now_ns());
    /* Each table is large enough for its index to be used. */
    server_value(conninfo,
                 format("CREATE SCHEMA %s; SET search_path = %s;"
                        "CREATE TABLE branches AS SELECT bid, 0 AS bbalance FROM"
                        " generate_series(0, 999) bid;"
                        "CREATE TABLE tellers AS SELECT tid, tid / 10 AS bid, 0 AS tbalance"
                        " FROM generate_series(0, 9999) tid;"
                        "CREATE TABLE accounts AS SELECT aid,"
                        " aid %% 10000 AS tid, aid AS abalance, ''::char(84) AS filler"
                        " FROM generate_series(1, %d) aid;"
                        "ALTER TABLE branches ADD PRIMARY KEY (bid);"
                        "ALTER TABLE tellers ADD PRIMARY KEY (tid);"
                        "ALTER TABLE accounts ADD PRIMARY KEY (aid)",
                        schema, schema, ACCOUNTS));
    /* So that autovacuum has nothing to do during a run. */
    server_value(conninfo, format("VACUUM (FREEZE, ANALYZE) %s.branches, %s.tellers, %s.accounts",
                                  schema, schema, schema));
    return schema;
}

void schema_drop(const char *conninfo, const char *schema) {
    server_value(conninfo,
                 format("SET client_min_messages = warning; DROP SCHEMA %s CASCADE", schema));
}
