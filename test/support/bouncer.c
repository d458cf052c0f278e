#include "cluster.h"

#include "basics.h"
#include "internal/keeper.h"

#include <signal.h>
#include <stdlib.h>

/* Debian installs PgBouncer where only root's PATH looks. */
#define WIDEN_PATH "PATH=$PATH:/usr/sbin; "
#define PASSWORD "bouncer-secret"

struct bouncer {
    keeper home;
    const char *conninfo;
};

bool bouncer_available(void) {
    return cluster_available() && system(WIDEN_PATH "command -v pgbouncer >/dev/null") == 0;
}

bouncer *bouncer_create(cluster *server, const char *mode, const char *settings) {
    bouncer *const pooler = support_lasting(sizeof *pooler);
    pooler->home = keeper_create();
    const int port = pooler->home.place.port;
    pooler->conninfo = format("host=127.0.0.1 port=%d user=postgres dbname=postgres "
                              "gssencmode=disable sslmode=disable password=" PASSWORD,
                              port);
    keeper_write(&pooler->home, "users.txt", "\"postgres\" \"" PASSWORD "\"\n");
    keeper_write(&pooler->home, "pgbouncer.ini",
                 format("[databases]\n* = host=127.0.0.1 port=%d\n"
                        "[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = %d\n"
                        "unix_socket_dir =\nauth_type = scram-sha-256\n"
                        "auth_file = users.txt\nadmin_users = postgres\n"
                        "pool_mode = %s\n%s\n",
                        cluster_port(server), port, mode, settings ? settings : ""));
    keeper_serve(&pooler->home, WIDEN_PATH "exec pgbouncer pgbouncer.ini", SIGKILL,
                 pooler->conninfo);
    return pooler;
}

const char *bouncer_conninfo(const bouncer *pooler) {
    return pooler->conninfo;
}

void bouncer_destroy(bouncer *pooler) {
    keeper_destroy(&pooler->home);
}
