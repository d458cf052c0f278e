/* A conninfo split into single hosts, as libpq's non-blocking connect has no deadline per host. */
#ifndef PQPOOL_SESSION_ROUTE_H
#define PQPOOL_SESSION_ROUTE_H

#include "session/session.h"

typedef struct {
    char name[HOST_SIZE]; /* "host:port" */
    const char *host;
    const char *hostaddr;
    const char *port;
    const char *attrs;
    bool optional_role; /* prefer-standby's first pass: a wrong role is no fault of the host */
    int64_t penalty;
    int64_t position;
} route_stop;

typedef struct {
    char *conninfo; /* with the pool's defaults added */
    PQconninfoOption *keywords;
    route_stop *stops;
    size_t count;
    server_role role;
    nanos timeout; /* the conninfo's own connect_timeout, or 0 */
} route;

/* Completes `plan->conninfo`, reading the service file and the environment as libpq does. */
pqpool_status route_plan(route *plan, uint64_t seed, pqpool_error *err);

/* Sorts the stops by penalty, and otherwise as libpq would try them. */
void route_sort(route *plan);

/* Starts a connect to one address of one stop. NULL when out of memory. */
PGconn *route_dial(const route *plan, const route_stop *stop, const char *address);

/* Why that connect failed: EREJECTED, ECONFIG or EUNAVAILABLE. */
void route_explain(const PGconn *conn, const route_stop *stop, int dial_errno, pqpool_error *err);

void route_free(route *plan);

#endif
