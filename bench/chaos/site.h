/* A primary and its standby, each behind a fault proxy. A failure here ends the process. */
#ifndef CHAOS_SITE_H
#define CHAOS_SITE_H

#include "cluster.h"
#include "proxy.h"

#include <libpq-fe.h>
#include <stdint.h>

#define SITE_APPLICATION "chaos"

typedef struct {
    cluster *server;
    proxy *link;
} node;

typedef struct {
    node primary;
    node standby;
    char conninfo[256]; /* names both proxies and asks for the writable one */
} site;

site site_create(void);
void site_destroy(site *servers);

/* The rows of `sql`, run on the primary past its proxy, for the caller to clear. */
PGresult *site_query(const site *servers, const char *sql);
int64_t site_query_number(const site *servers, const char *sql);

/*
 * From now until the next promotion, the standby holds every commit that the primary acknowledges.
 * A lost transfer is then the pool's fault and not replication's.
 */
void site_synchronise(const site *servers);
/* Swaps the roles. The old primary is left as it is. */
void site_promote(site *servers);

#endif
