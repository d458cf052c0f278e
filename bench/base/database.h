/* The server, and the benchmark's own schema on it. */
#ifndef BENCH_DATABASE_H
#define BENCH_DATABASE_H

#include <libpq-fe.h>
#include <stdbool.h>

enum { ACCOUNTS = 100000 };

/* Where a conninfo really leads, for peers that do not use conninfo. */
typedef struct {
    const char *host;
    const char *port;
    const char *dbname;
    const char *user;
    const char *password;
    bool tls;
    bool unix_socket;
} endpoint;

/* So that later keywords may be appended. */
const char *conninfo_in_keywords(const char *conninfo);
PGconn *connect_or_fail(const char *conninfo);
bool can_connect(const char *conninfo);
endpoint endpoint_of(const char *conninfo);
const char *server_value(const char *conninfo, const char *sql);
/* How many more connections the server will take. */
int server_room(const char *conninfo);

/* Tables like pgbench's, in which each account's balance is its number. Returns the schema. */
const char *schema_create(const char *conninfo);
void schema_drop(const char *conninfo, const char *schema);

#endif
