/* Pools and leases. Each function fails the test unless it succeeds. */
#ifndef SUPPORT_POOLS_H
#define SUPPORT_POOLS_H

#include "count_of.h"
#include "harness.h"

/* Options under which a call that wrongly waits outlasts the test's time limit. */
#define PATIENT "acquire_timeout=1h validation_timeout=1h connect_timeout=1h "

enum { MOST_LEASES = 64 };

/* Does not wait for the server. With no hooks, the log goes to logged(). */
pqpool *start_pool(const char *conninfo, const char *options, const pqpool_hooks *hooks);
/* These three wait until the pool is ready. The first two are start_pool, the last pqpool_open. */
pqpool *create_pool(const char *conninfo, const char *options, const pqpool_hooks *hooks);
pqpool *open_logged_pool(const char *conninfo, const char *options);
pqpool *open_pool(const char *conninfo, const char *options);
/* Also frees it. */
void close_pool(pqpool *pool);

pqpool_stats stats_of(pqpool *pool);
uint64_t closed_by(pqpool *pool, pqpool_close_reason reason);

pqpool_lease borrow(pqpool *pool);
void borrow_many(pqpool *pool, pqpool_lease *leases, int count);
void release_many(pqpool_lease *leases, int count);
/* Holds `count` leases at once, then gives them back. */
void fill_pool(pqpool *pool, int count);
/* These three take one lease each. */
void run_on_lease(pqpool *pool, const char *sql);
const char *text_on_lease(pqpool *pool, const char *sql);
int next_backend(pqpool *pool);

#endif
