#include "site.h"

#include "basics.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

enum { SYNCHRONISE_LIMIT_MS = 60000 };

site site_create(void) {
    cluster *primary = cluster_create(&(cluster_options){
        .settings = "synchronous_commit = on\n"
                    "wal_keep_size = 256MB\n"
                    "deadlock_timeout = 100ms\n",
    });
    cluster *standby = cluster_create_standby(primary);
    site servers = {
        .primary = {primary, proxy_create(cluster_conninfo(primary))},
        .standby = {standby, proxy_create(cluster_conninfo(standby))},
    };
    snprintf(servers.conninfo, sizeof servers.conninfo,
             "host=127.0.0.1,127.0.0.1 port=%d,%d user=postgres dbname=postgres sslmode=disable "
             "target_session_attrs=read-write application_name=" SITE_APPLICATION,
             proxy_port(servers.primary.link), proxy_port(servers.standby.link));
    return servers;
}

void site_destroy(site *servers) {
    proxy_destroy(servers->standby.link);
    proxy_destroy(servers->primary.link);
    cluster_destroy(servers->standby.server);
    cluster_destroy(servers->primary.server);
}

PGresult *site_query(const site *servers, const char *sql) {
    PGconn *conn = PQconnectdb(cluster_conninfo(servers->primary.server));
    PGresult *rows = PQexec(conn, sql);
    if (PQresultStatus(rows) != PGRES_TUPLES_OK) {
        errx(EXIT_FAILURE, "%s: %s", sql, PQerrorMessage(conn));
    }
    PQfinish(conn);
    return rows;
}

int64_t site_query_number(const site *servers, const char *sql) {
    PGresult *rows = site_query(servers, sql);
    const int64_t number = strtoll(PQgetvalue(rows, 0, 0), NULL, 10);
    PQclear(rows);
    return number;
}

void site_synchronise(const site *servers) {
    cluster *primary = servers->primary.server;
    cluster_sql(primary, "ALTER SYSTEM SET synchronous_standby_names = '*'");
    cluster_sql(primary, "SELECT pg_reload_conf()");
    const int64_t give_up_ms = now_whole_ms() + SYNCHRONISE_LIMIT_MS;
    while (site_query_number(
               servers, "SELECT count(*) FROM pg_stat_replication WHERE sync_state = 'sync'") < 1) {
        if (now_whole_ms() > give_up_ms) {
            errx(EXIT_FAILURE, "the standby never became synchronous");
        }
        pause_ms(20);
    }
    /* It is the checkpointer that tells backends to wait, so make it read the setting. */
    cluster_sql(primary, "CHECKPOINT");
    /* This commit returns once the standby has it, and so everything before it. */
    cluster_sql(primary, "SELECT pg_logical_emit_message(true, 'barrier', '')");
}

void site_promote(site *servers) {
    const node promoted = servers->standby;
    servers->standby = servers->primary;
    servers->primary = promoted;
    cluster_promote(promoted.server);
}
