/* What the fault tests share: dead ends to aim a pool at, and questions to ask of it. */
#ifndef FAULTS_SCENE_H
#define FAULTS_SCENE_H

#include "backends.h"
#include "cluster.h"
#include "crowd.h"
#include "pools.h"
#include "proxy.h"

/* Loopback ports, held until the test ends. One refuses; the other accepts and never answers. */
int refusing_port(void);
int silent_port(const char *address, int port); /* 0: any free port */

/* `conninfo`, aimed at two loopback ports in this order. */
const char *two_hosts(const char *conninfo, int first_port, int second_port);

/* Acquires, which must fail with `expected` and leave the lease empty. */
pqpool_error failed_acquire(pqpool *pool, int timeout_ms, pqpool_status expected);
/* Holds `count` leases at once and runs a statement on each. */
void use_connections(pqpool *pool, int count);
/* The first value of `sql`, run on a lease, or on `server` outside any pool. */
long pool_long(pqpool *pool, const char *sql);
long server_long(const cluster *server, const char *sql);
/* The port of the server behind the next lease, whatever stands between. */
long serving_port(pqpool *pool);
/* Sends pg_sleep on `lease` and waits until `server` runs it. */
void start_long_statement(const cluster *server, const pqpool_lease *lease);
long long_statements(const cluster *server);
/* Reads the pending statement's results, and returns the SQLSTATE of the first; "" for none. */
const char *pending_sqlstate(PGconn *conn);

/* False, with the skip reported, where tests cannot start servers of their own. */
bool can_start_servers(const char *what);

#endif
