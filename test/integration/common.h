/* Assertions and probes that the integration tests share. */
#ifndef INTEGRATION_COMMON_H
#define INTEGRATION_COMMON_H

#include "harness.h"

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* ck_assert_msg for hot loops and forked children: a pass takes no lock and writes nothing. */
#define REQUIRE(condition, ...) ((condition) ? (void)0 : ck_abort_msg(__VA_ARGS__))

#define ASSERT_STATUS(call, expected)                                                              \
    do {                                                                                           \
        const pqpool_status actual = (call);                                                       \
        REQUIRE(actual == (expected), "%s gave \"%s\", not \"%s\"", #call,                         \
                pqpool_strerror(actual), pqpool_strerror(expected));                               \
    } while (0)

#define ASSERT_OK(call) ASSERT_STATUS(call, PQPOOL_OK)

/* Runs until something stops it. */
#define ENDLESS_SQL "SELECT pg_sleep(600)"
/* Options under which a call that wrongly waits outlasts the test's time limit. */
#define PATIENT "acquire_timeout=1h validation_timeout=1h connect_timeout=1h "

enum { MOST_LEASES = 64, LONG_WAIT_MS = 20000 };
/* How much slower than the plain build this one may be. The build defines SANITIZED. */
enum { TIME_SCALE = SANITIZED ? 4 : 1 };

/* A ready pool whose log goes to logged(). */
pqpool *open_logged_pool(const char *conninfo, const char *options);
/* A connection outside any pool. */
PGconn *connect_directly(const char *conninfo);
const char *conninfo_for(const char *role, const char *password);

void borrow_many(pqpool *pool, pqpool_lease *leases, int count);
void release_many(pqpool_lease *leases, int count);
/* Holds `count` leases at once, then gives them back. */
void fill_pool(pqpool *pool, int count);
/* These three take one lease each. */
void run_on_lease(pqpool *pool, const char *sql);
const char *text_on_lease(pqpool *pool, const char *sql);
int next_backend(pqpool *pool);

/* "00000" on success, "" for an error that libpq made. Clears the result. */
const char *sqlstate_of(PGresult *result);
void drain_results(PGconn *conn);
uint64_t closed_by(pqpool *pool, pqpool_close_reason reason);

bool backend_exists(int pid);
/* `event` is a wait_event_type of pg_stat_activity, such as "Lock". */
bool backend_waits_for(int pid, const char *event);
bool backend_sleeps(int pid);
/* Returns once the backend has gone. */
void kill_backend(int pid);
long advisory_locks(void);
long rows_in(const char *table);

int thread_count(void);
int descriptor_count(void);

typedef struct {
    int threads;
    int descriptors;
} footprint;

footprint footprint_without_a_pool(const char *conninfo);
bool footprint_is_within(footprint limit);

#endif
