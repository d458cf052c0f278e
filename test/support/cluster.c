#include "cluster.h"

#include "basics.h"
#include "internal/client.h"
#include "internal/installation.h"
#include "internal/keeper.h"

#include <signal.h>
#include <unistd.h>

struct cluster {
    keeper home;
    cluster_options options;
    const char *conninfo;
    const char *certificate;
};

static const char access_rules[] = "local all,replication postgres trust\n"
                                   "host all,replication postgres all trust\n"
                                   "local all all scram-sha-256\n"
                                   "host all all all scram-sha-256\n";

static const char common_settings[] = "listen_addresses = '127.0.0.1'\n"
                                      "timezone = 'UTC'\n"
                                      "fsync = off\n"
                                      "full_page_writes = off\n"
                                      "shared_buffers = 16MB\n"
                                      "max_connections = 200\n"
                                      "jit = off\n"
                                      "wal_init_zero = off\n"
                                      "wal_keep_size = 64MB\n"
                                      "wal_retrieve_retry_interval = 100ms\n";

bool cluster_available(void) {
    return access(installation_program("initdb"), X_OK) == 0;
}

/* The configuration lies beside the data directory, so that a base backup does not replace it. */
static cluster *configure(const cluster_options *options) {
    cluster *const server = support_lasting(sizeof *server);
    server->home = keeper_create();
    server->options.tls = options->tls;
    server->options.settings = format("%s", options->settings ? options->settings : "");
    server->certificate = keeper_path(&server->home, "server.crt");
    server->conninfo =
        format("host=127.0.0.1 port=%d user=postgres dbname=postgres gssencmode=disable sslmode=%s",
               cluster_port(server), options->tls ? "require" : "disable");
    keeper_write(&server->home, "hba.conf", access_rules);
    keeper_write(&server->home, "server.conf",
                 format("%sport = %d\nunix_socket_directories = '%s'\nhba_file = '%s'\n"
                        "ssl = %s\nssl_cert_file = '%s'\nssl_key_file = '%s'\n%s\n",
                        common_settings, cluster_port(server), cluster_socket_directory(server),
                        keeper_path(&server->home, "hba.conf"), options->tls ? "on" : "off",
                        server->certificate, keeper_path(&server->home, "server.key"),
                        server->options.settings));
    return server;
}

cluster *cluster_create(const cluster_options *options) {
    cluster *const server = configure(options != NULL ? options : &(cluster_options){0});
    if (server->options.tls) {
        /* libpq 14 looks for an address among the DNS names. */
        keeper_run(&server->home,
                   "openssl req -x509 -nodes -days 7 -newkey ec -pkeyopt ec_paramgen_curve:P-256 "
                   "-subj /CN=localhost "
                   "-addext subjectAltName=DNS:localhost,IP:127.0.0.1,DNS:127.0.0.1 "
                   "-keyout server.key -out server.crt && chmod 600 server.key");
    }
    installation_make_data(&server->home);
    cluster_start(server);
    return server;
}

cluster *cluster_create_standby(cluster *primary) {
    cluster *const standby = configure(&primary->options);
    if (standby->options.tls) {
        keeper_run(&standby->home, format("cp -p %s %s .", primary->certificate,
                                          keeper_path(&primary->home, "server.key")));
    }
    cluster_follow(standby, primary);
    return standby;
}

void cluster_start(cluster *server) {
    keeper_serve(&server->home,
                 format("exec '%s' -D data --config-file=%s", installation_program("postgres"),
                        keeper_path(&server->home, "server.conf")),
                 SIGQUIT, server->conninfo);
}

void cluster_stop(cluster *server, stop_mode mode) {
    keeper_stop(&server->home, mode == STOP_FAST ? SIGINT : SIGQUIT);
}

static void await_sql(const cluster *server, const char *sql) {
    PGconn *const conn = support_connect(server->conninfo);
    support_await_sql(conn, sql);
    PQfinish(conn);
}

void cluster_promote(cluster *standby) {
    cluster_sql(standby, "SELECT pg_promote(wait => false)"); /* its own wait is in 100 ms steps */
    await_sql(standby, "SELECT 1 WHERE NOT pg_is_in_recovery()");
}

void cluster_follow(cluster *server, cluster *primary) {
    keeper_run(&server->home, format("rm -rf data && '%s' -D data -d '%s' --write-recovery-conf "
                                     "--checkpoint=fast --wal-method=fetch --no-sync --no-manifest",
                                     installation_program("pg_basebackup"), primary->conninfo));
    cluster_start(server);
    await_sql(server, "SELECT 1 FROM pg_stat_wal_receiver WHERE status = 'streaming'");
}

void cluster_sql(cluster *server, const char *sql) {
    PGconn *const conn = support_connect(server->conninfo);
    support_sql(conn, sql);
    PQfinish(conn);
}

int cluster_port(const cluster *server) {
    return server->home.place.port;
}

const char *cluster_conninfo(const cluster *server) {
    return server->conninfo;
}

const char *cluster_socket_directory(const cluster *server) {
    return server->home.place.directory;
}

const char *cluster_certificate(const cluster *server) {
    return server->certificate;
}

void cluster_destroy(cluster *server) {
    keeper_destroy(&server->home);
}
