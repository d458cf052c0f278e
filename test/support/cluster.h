/*
 * Throwaway PostgreSQL servers and PgBouncers on free loopback ports. Needs no test framework: a
 * failure prints its cause and exits. Nothing outlives the process that made it.
 */
#ifndef SUPPORT_CLUSTER_H
#define SUPPORT_CLUSTER_H

#include <stdbool.h>

typedef struct cluster cluster;
typedef struct bouncer bouncer;

/* The superuser "postgres" needs no password; every other role logs in with SCRAM. */
typedef struct {
    bool tls;             /* with a self-signed certificate for localhost and 127.0.0.1 */
    const char *settings; /* more postgresql.conf lines, or NULL */
} cluster_options;

typedef enum { STOP_FAST, STOP_IMMEDIATE } stop_mode;

/* False where the server's programs are not installed. */
bool cluster_available(void);
/* These three return once the server accepts connections. `options` may be NULL. */
cluster *cluster_create(const cluster_options *options);
cluster *cluster_create_standby(cluster *primary);
void cluster_start(cluster *server);
void cluster_stop(cluster *server, stop_mode mode);
/* Returns once the standby accepts writes. */
void cluster_promote(cluster *standby);
/* Restarts a stopped server, on its own port, as a standby of `primary`. */
void cluster_follow(cluster *server, cluster *primary);
/* Runs SQL as the superuser in the database "postgres". */
void cluster_sql(cluster *server, const char *sql);
int cluster_port(const cluster *server);
/* The superuser's, in keyword form, so that later keywords may be appended. */
const char *cluster_conninfo(const cluster *server);
const char *cluster_socket_directory(const cluster *server);
const char *cluster_certificate(const cluster *server);
void cluster_destroy(cluster *server);

bool bouncer_available(void);
/* `mode` is "session" or "transaction"; `settings` are more [pgbouncer] lines, or NULL. */
bouncer *bouncer_create(cluster *server, const char *mode, const char *settings);
/* In keyword form, with the password that the bouncer requires. */
const char *bouncer_conninfo(const bouncer *pooler);
void bouncer_destroy(bouncer *pooler);

#endif
