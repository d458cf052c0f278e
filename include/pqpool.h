/*
 * pqpool: a PostgreSQL connection pool on libpq and pthreads.
 *
 * These rules hold unless a function says otherwise.
 * - Ownership: arguments stay the caller's, and strings are copied.
 * - Threads: any thread may call on a pool. A lease, a config or a loop is used by one thread at
 *   a time. No call may be made from a signal handler or interrupted by pthread_cancel.
 * - Failures: a failure fills `err`, which may be NULL; success leaves it alone. A NULL where a
 *   value is required gives PQPOOL_EMISUSE.
 * - Time: a `timeout_ms` of 0 or less never waits, and PQPOOL_FOREVER has no limit.
 */
#ifndef PQPOOL_H
#define PQPOOL_H

#include <libpq-fe.h>
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PQPOOL_API __attribute__((visibility("default")))
#define PQPOOL_FOREVER INT_MAX

/*
 * Call an `_at` or `_sized` function through the macro below it, which adds the last arguments: the
 * size of a struct that may grow, and the caller's "file:line", which must be a constant.
 */
#define PQPOOL_HERE __FILE__ ":" PQPOOL_QUOTE_VALUE(__LINE__)
#define PQPOOL_QUOTE_VALUE(value) PQPOOL_QUOTE(value)
#define PQPOOL_QUOTE(text) #text

/* ---- Errors ---- */

#define PQPOOL_STATUSES(X)                                                                         \
    X(PQPOOL_OK, "success")                                                                        \
    X(PQPOOL_ETIMEOUT, "the deadline passed")                                                      \
    X(PQPOOL_EUNAVAILABLE, "the server cannot be reached")                                         \
    X(PQPOOL_EREJECTED, "the server refuses this login")                                           \
    X(PQPOOL_EROLLEDBACK, "the transaction was rolled back")                                       \
    X(PQPOOL_EUNCERTAIN, "a statement was sent and its outcome is unknown")                        \
    X(PQPOOL_EQUERY, "the statement failed")                                                       \
    X(PQPOOL_EQUEUE_FULL, "too many callers are waiting")                                          \
    X(PQPOOL_ECLOSED, "the pool is closed")                                                        \
    X(PQPOOL_ECONFIG, "the configuration is invalid")                                              \
    X(PQPOOL_EMISUSE, "the call is not valid here")                                                \
    X(PQPOOL_ENOMEM, "out of memory, threads or descriptors")

#define PQPOOL_ENUMERATOR(name, text) name,
typedef enum { PQPOOL_STATUSES(PQPOOL_ENUMERATOR) } pqpool_status;

typedef struct {
    pqpool_status status;
    char sqlstate[6];  /* empty unless the server gave one */
    char message[512]; /* one line, never with a password */
} pqpool_error;

/* A constant description of `status`. Any thread; cannot fail. */
PQPOOL_API const char *pqpool_strerror(pqpool_status status);

/* ---- Opening and closing ---- */

typedef struct pqpool pqpool;
typedef struct pqpool_config pqpool_config;

/*
 * Makes a pool from a libpq connection string and pool options such as "max_size=20"; either may
 * be NULL. Never waits for the server. The caller frees the pool with pqpool_free.
 * Returns NULL with ECONFIG or ENOMEM.
 */
PQPOOL_API pqpool *pqpool_open(const char *conninfo, const char *options, pqpool_error *err);

/* As pqpool_open, from a config. The pool keeps a copy, so the config may be freed or reused. */
PQPOOL_API pqpool *pqpool_create(const pqpool_config *config, pqpool_error *err);

/*
 * Waits until max(1, min_idle) connections are open, through an outage of any length.
 * Fails with EUNAVAILABLE, EREJECTED, ECONFIG, ECLOSED or ENOMEM.
 */
PQPOOL_API pqpool_status pqpool_wait_ready(pqpool *pool, int timeout_ms, pqpool_error *err);

/*
 * Refuses new borrows, wakes waiters with ECLOSED, waits for leases to come back, and revokes
 * those still out after `timeout_ms`, in which case it returns ETIMEOUT. May be called again.
 */
PQPOOL_API pqpool_status pqpool_close(pqpool *pool, int timeout_ms);

/*
 * Closes the pool without waiting for leases, gives its threads up to 250 ms to end, and frees it.
 * No call on the pool may begin afterwards, but each outstanding lease may still be released once
 * and each loop freed. NULL is allowed. Cannot fail.
 */
PQPOOL_API void pqpool_free(pqpool *pool);

/* ---- Leases ---- */

/* A borrowed connection. It is a value: it may be copied and may move between threads. */
typedef struct {
    PGconn *conn; /* the pool's; NULL in an empty lease */
    struct pqpool_connection *private_record;
    uint64_t private_ticket;
} pqpool_lease;

/*
 * Borrows a connection, waiting up to acquire_timeout. The caller ends the lease with
 * pqpool_release, pqpool_discard or pqpool_detach. A failure leaves the lease empty: ETIMEOUT,
 * EUNAVAILABLE, EREJECTED, EQUEUE_FULL, ECLOSED, ECONFIG (set-up fails) or ENOMEM.
 */
PQPOOL_API pqpool_status pqpool_acquire_at(pqpool *pool, pqpool_lease *lease, pqpool_error *err,
                                           const char *site);
#define pqpool_acquire(pool, lease, err) pqpool_acquire_at(pool, lease, err, PQPOOL_HERE)

/* As pqpool_acquire, waiting up to `timeout_ms`. */
PQPOOL_API pqpool_status pqpool_acquire_timed_at(pqpool *pool, int timeout_ms, pqpool_lease *lease,
                                                 pqpool_error *err, const char *site);
#define pqpool_acquire_timed(pool, timeout_ms, lease, err)                                         \
    pqpool_acquire_timed_at(pool, timeout_ms, lease, err, PQPOOL_HERE)

/*
 * Gives the connection back and empties the lease. Never waits for the server. An empty lease is
 * a no-op. A broken connection is closed and gives OK, so OK never means that your SQL committed.
 * The lease has ended whatever the status:
 *   EROLLEDBACK  a transaction was open, and is rolled back
 *   EUNCERTAIN   results, a COPY or a pipeline were unfinished; the connection is cancelled, closed
 *   ETIMEOUT     the lease had been revoked by its deadline (ECLOSED: by pqpool_close;
 *                EUNAVAILABLE: because the network died)
 *   EMISUSE      a stale copy, or the borrower called PQfinish
 */
PQPOOL_API pqpool_status pqpool_release(pqpool_lease *lease);

/* `PQPOOL_SCOPED pqpool_lease lease = {0};` releases at scope exit. */
#define PQPOOL_SCOPED __attribute__((cleanup(pqpool_release)))

/*
 * Ends the lease by cancelling what runs and closing the connection, which the pool replaces as
 * needed. Never waits. An empty lease is a no-op; a stale or revoked one gives pqpool_release's
 * status.
 */
PQPOOL_API pqpool_status pqpool_discard(pqpool_lease *lease);

/*
 * Ends the lease and hands the connection to the caller, who closes it with PQfinish. It no longer
 * counts toward max_size. Returns NULL for an empty, stale or revoked lease.
 */
PQPOOL_API PGconn *pqpool_detach(pqpool_lease *lease);

/*
 * Revokes the lease `timeout_ms` from now, in place of lease_timeout: a blocked libpq call returns
 * (saying that the server closed the connection) and the statement is cancelled. The lease must
 * still be released. PQPOOL_FOREVER also mutes leak_warning. Fails with EMISUSE, or with
 * pqpool_release's status for a revoked lease.
 */
PQPOOL_API pqpool_status pqpool_set_deadline(pqpool_lease *lease, int timeout_ms);

/*
 * Asks the server to cancel the lease's running statement, without waiting. Any thread may call it
 * on its own copy of the lease, until pqpool_free. The connection is closed at release, so that the
 * cancel cannot reach a later borrower. Fails with ENOMEM, or harmlessly with EMISUSE when stale.
 */
PQPOOL_API pqpool_status pqpool_cancel(const pqpool_lease *lease);

/* Names the lease in timeouts, logs and dumps; 63 bytes are kept. Fails with EMISUSE. */
PQPOOL_API pqpool_status pqpool_label(pqpool_lease *lease, const char *label);

/* ---- Statements and transactions ---- */

/*
 * Keeps `sql` prepared as `name` for every later lease, for PQexecPrepared and pqpool_query.name.
 * `types` may be NULL. Never waits: a statement that the server refuses is logged and tried again
 * later. Declaring the same thing twice is a no-op. Fails with ENOMEM, ECLOSED, ECONFIG (behind a
 * transaction pooler) or EMISUSE (a name in use, empty, over 63 bytes or starting with "pqpool_";
 * more than 1024 statements).
 */
PQPOOL_API pqpool_status pqpool_declare(pqpool *pool, const char *name, const char *sql,
                                        int nparams, const Oid *types, pqpool_error *err);

/*
 * Borrows a connection, runs and commits one statement, and returns the connection. On OK and on
 * EQUERY, `*result` is the caller's to PQclear; otherwise it is NULL. `result` may be NULL.
 * Fails as pqpool_acquire does, or with EQUERY, EUNCERTAIN (the link broke after the statement was
 * sent) or EMISUSE (COPY, or a statement such as BEGIN, SET or LISTEN that needs a lease).
 */
PQPOOL_API pqpool_status pqpool_exec_at(pqpool *pool, const char *sql, int nparams,
                                        const char *const *params, PGresult **result,
                                        pqpool_error *err, const char *site);
#define pqpool_exec(...) pqpool_exec_at(__VA_ARGS__, PQPOOL_HERE)

/* Zero means "not given" in every field. The arrays are those of PQexecParams. */
typedef struct {
    const char *sql;  /* the statement, or */
    const char *name; /* the name of a declared one */
    int nparams;
    const char *const *values;
    const Oid *types;
    const int *lengths;
    const int *formats;
    bool binary_result;
    /* Covers the wait and the statement. 0: acquire_timeout, then lease_timeout. Negative: past. */
    int timeout_ms;
} pqpool_query;

/*
 * pqpool_exec_query(pool, &query, &result, &err) is pqpool_exec in full. A deadline that passes
 * before the statement is sent gives ETIMEOUT; after, the statement is cancelled: EUNCERTAIN.
 */
PQPOOL_API pqpool_status pqpool_exec_query_at(pqpool *pool, const pqpool_query *query,
                                              PGresult **result, pqpool_error *err,
                                              size_t query_size, const char *site);
#define pqpool_exec_query(...) pqpool_exec_query_at(__VA_ARGS__, sizeof(pqpool_query), PQPOOL_HERE)

typedef enum {
    PQPOOL_ISOLATION_DEFAULT,
    PQPOOL_READ_COMMITTED,
    PQPOOL_REPEATABLE_READ,
    PQPOOL_SERIALIZABLE
} pqpool_isolation;

typedef struct {
    const char *name;
    const char *value;
} pqpool_setting;

/* Zero means "not given" in every field. */
typedef struct {
    pqpool_isolation isolation;
    bool read_only;
    int timeout_ms;                 /* covers all attempts; otherwise as in pqpool_query */
    int max_attempts;               /* 0: ten */
    const pqpool_setting *settings; /* for this transaction; sent as parameters of a query */
    int nsettings;
} pqpool_transaction;

/* Returns true to commit and false to roll back. It may run more than once. */
typedef bool (*pqpool_transaction_body)(PGconn *conn, void *context);

/*
 * Runs `body` in a transaction on the calling thread, again after a serialization failure or a
 * deadlock. `options` may be NULL. Fails as pqpool_acquire does, or with:
 *   EQUERY        a statement or the commit failed; nothing was committed
 *   EROLLEDBACK   `body` returned false and the transaction had not failed
 *   ETIMEOUT      the deadline passed before COMMIT was sent (EUNAVAILABLE: the link broke)
 *   EUNCERTAIN    COMMIT was sent and no answer came; never retried
 *   EMISUSE       `body` ran BEGIN, COMMIT or ROLLBACK, or left results unread; never retried
 */
PQPOOL_API pqpool_status pqpool_transact_at(pqpool *pool, const pqpool_transaction *options,
                                            pqpool_transaction_body body, void *context,
                                            pqpool_error *err, size_t options_size,
                                            const char *site);
#define pqpool_transact(...)                                                                       \
    pqpool_transact_at(__VA_ARGS__, sizeof(pqpool_transaction), PQPOOL_HERE)

/* ---- Event loops: none of these calls blocks, unless on_borrow does ---- */

typedef struct pqpool_loop pqpool_loop;
typedef struct pqpool_request pqpool_request;

/* As a `timeout_ms` of pqpool_loop_acquire: use acquire_timeout. */
#define PQPOOL_DEFAULT_TIMEOUT INT_MIN

typedef struct {
    void *context;      /* as given to pqpool_loop_acquire */
    pqpool_lease lease; /* the caller's to release; empty on failure */
    pqpool_error error; /* status is PQPOOL_OK, or one of pqpool_acquire's failures */
} pqpool_completion;

/*
 * Makes one event loop's channel to the pool; the caller frees it with pqpool_loop_free. A forked
 * child opens its own. Returns NULL with ENOMEM or ECLOSED.
 */
PQPOOL_API pqpool_loop *pqpool_loop_open(pqpool *pool, pqpool_error *err);

/* The loop's own descriptor, readable while there may be something to collect. -1 for NULL. */
PQPOOL_API int pqpool_loop_fd(const pqpool_loop *loop);

/*
 * Joins the pool's queue. After OK the acquire is collected exactly once, unless cancelled.
 * `*request`, if asked for, is valid until then. Fails at once with EQUEUE_FULL, ECLOSED, ENOMEM,
 * or with EUNAVAILABLE, EREJECTED or ECONFIG when pqpool_acquire would.
 */
PQPOOL_API pqpool_status pqpool_loop_acquire_at(pqpool_loop *loop, int timeout_ms, void *context,
                                                pqpool_request **request, pqpool_error *err,
                                                const char *site);
#define pqpool_loop_acquire(...) pqpool_loop_acquire_at(__VA_ARGS__, PQPOOL_HERE)

/* Takes the next finished acquire, or returns false. Call it until false. Cannot fail. */
PQPOOL_API bool pqpool_loop_collect(pqpool_loop *loop, pqpool_completion *completion);

/* Withdraws and frees an uncollected request, on its loop's thread. NULL is allowed. */
PQPOOL_API void pqpool_loop_cancel(pqpool_request *request);

/* Cancels uncollected requests and closes the descriptor. Leases stay valid. NULL is allowed. */
PQPOOL_API void pqpool_loop_free(pqpool_loop *loop);

/* ---- Live control: none of these calls waits ---- */

/*
 * Changes one live option. A smaller max_size closes connections as they fall idle and revokes
 * none. Fails with ECONFIG, changing nothing, or with ECLOSED or ENOMEM.
 */
PQPOOL_API pqpool_status pqpool_set(pqpool *pool, const char *key, const char *value,
                                    pqpool_error *err);

/* Stops lending and connecting; callers queue with their deadlines. Fails with ECLOSED. */
PQPOOL_API pqpool_status pqpool_suspend(pqpool *pool);

/* Undoes pqpool_suspend. Fails with ECLOSED. */
PQPOOL_API pqpool_status pqpool_resume(pqpool *pool);

/* Replaces every connection, one by one, and revokes none. Fails with ECLOSED. */
PQPOOL_API pqpool_status pqpool_recycle(pqpool *pool);

/* ---- Observing ---- */

#define PQPOOL_CLOSE_REASONS(X)                                                                    \
    X(PQPOOL_CLOSE_BROKEN, "broken")         /* the server or network ended it */                  \
    X(PQPOOL_CLOSE_IDLE, "idle")             /* idle_timeout */                                    \
    X(PQPOOL_CLOSE_LIFETIME, "lifetime")     /* max_lifetime */                                    \
    X(PQPOOL_CLOSE_USES, "uses")             /* max_uses */                                        \
    X(PQPOOL_CLOSE_VALIDATION, "validation") /* a validation failed or was late */                 \
    X(PQPOOL_CLOSE_RESET, "reset")           /* a reset failed or was late */                      \
    X(PQPOOL_CLOSE_UNFINISHED, "unfinished") /* returned with work in flight */                    \
    X(PQPOOL_CLOSE_DISCARDED, "discarded")   /* pqpool_discard, _cancel, PQreset, PQfinish */      \
    X(PQPOOL_CLOSE_DETACHED, "detached")     /* pqpool_detach */                                   \
    X(PQPOOL_CLOSE_REVOKED, "revoked")       /* a lease's deadline */                              \
    X(PQPOOL_CLOSE_DEMOTED, "demoted")       /* its server's role changed */                       \
    X(PQPOOL_CLOSE_RECYCLED, "recycled")     /* pqpool_recycle */                                  \
    X(PQPOOL_CLOSE_SHRUNK, "shrunk")         /* max_size was lowered */                            \
    X(PQPOOL_CLOSE_BLOATED, "bloated")       /* libpq's buffers grew large */                      \
    X(PQPOOL_CLOSE_HOOK, "hook")             /* a hook rejected or evicted it */                   \
    X(PQPOOL_CLOSE_SHUTDOWN, "shutdown")     /* pqpool_close */

typedef enum {
    PQPOOL_CLOSE_REASONS(PQPOOL_ENUMERATOR) PQPOOL_CLOSE_REASON_COUNT
} pqpool_close_reason;

enum { PQPOOL_BUCKETS = 16, PQPOOL_CLOSE_REASON_ROOM = 24 };

/* Bucket i counts the durations above bucket i-1's bound, up to pqpool_bucket_bound_ns(i). */
typedef struct {
    uint64_t count;
    uint64_t sum_ns;
    uint64_t buckets[PQPOOL_BUCKETS];
} pqpool_histogram;

/* UINT64_MAX for the last bucket and outside the range. Any thread; cannot fail. */
PQPOOL_API uint64_t pqpool_bucket_bound_ns(int bucket);

/* New fields are added at the end. */
typedef struct {
    uint64_t max_size;
    uint64_t total;      /* open or closing: created - closed */
    uint64_t active;     /* lent */
    uint64_t idle;       /* open and not lent, including those being reset or validated */
    uint64_t waiting;    /* callers in the queue */
    uint64_t connecting; /* attempts in flight */
    bool suspended;
    bool unreachable; /* connects fail and no connection is alive */

    uint64_t borrows;
    uint64_t timeouts; /* acquires that reached their deadline */
    uint64_t refusals; /* acquires failed early: queue full, outage, login refused, pool closed */
    uint64_t created;
    uint64_t connect_failures;
    uint64_t closed;
    uint64_t closed_by[PQPOOL_CLOSE_REASON_ROOM]; /* indexed by pqpool_close_reason */
    uint64_t resets;
    uint64_t rollbacks;   /* transactions that a borrower left open */
    uint64_t leaks;       /* leases that outlived leak_warning */
    uint64_t validations; /* background validations begun */

    pqpool_histogram wait;    /* every borrow */
    pqpool_histogram hold;    /* every lease that ran SQL, and a sample of the others */
    pqpool_histogram connect; /* every successful connect, set-up included */
} pqpool_stats;

/* Fills `size` bytes of `stats`; pass sizeof(pqpool_stats). Cannot fail. */
PQPOOL_API void pqpool_get_stats(pqpool *pool, pqpool_stats *stats, size_t size);

/*
 * The pools' stats in Prometheus's text format, labelled by `name`. The caller frees the text with
 * free(). Returns NULL with ENOMEM, or with EMISUSE when two pools share a name.
 */
PQPOOL_API char *pqpool_metrics(pqpool *const *pools, size_t count, pqpool_error *err);

/*
 * A report for people: connections, holders, waiters, the last connect error and a suggested size.
 * The caller frees the text with free(). Returns NULL with ENOMEM.
 */
PQPOOL_API char *pqpool_dump(pqpool *pool, pqpool_error *err);

/* ---- Hooks ---- */

/* Valid during the hook that receives it. */
typedef struct {
    uint64_t id;      /* unique in its pool */
    const char *host; /* "host:port" */
    int backend_pid;
    uint64_t uses;
    int64_t age_ms;
    int64_t idle_ms; /* since its last lease */
} pqpool_connection_info;

typedef enum {
    PQPOOL_EVENT_CONNECTED,      /* worker; duration: the connect */
    PQPOOL_EVENT_CONNECT_FAILED, /* worker; duration: the attempt */
    PQPOOL_EVENT_ACQUIRED,       /* caller; duration: the wait */
    PQPOOL_EVENT_ACQUIRE_FAILED, /* caller; duration: the wait */
    PQPOOL_EVENT_RELEASED,       /* caller; duration: the lease */
    PQPOOL_EVENT_CLOSED          /* worker; duration: the connection's life */
} pqpool_event_kind;

/* Valid during the hook that receives it. */
typedef struct {
    pqpool_event_kind kind;
    pqpool_status status;
    uint64_t connection_id; /* 0 for a failure */
    int64_t duration_ns;
    const char *site;           /* acquire and release events, else NULL */
    const char *message;        /* failures, else NULL */
    pqpool_close_reason reason; /* PQPOOL_EVENT_CLOSED only */
} pqpool_event;

typedef enum { PQPOOL_LOG_INFO, PQPOOL_LOG_WARNING } pqpool_log_level;

typedef struct pqpool_login pqpool_login;

/*
 * Every hook is optional, and may run on several threads at once. "Worker" is a pool thread that
 * serves this one call, so a slow hook holds up only its own connection. No lock is held: a hook
 * may call libpq on the connection it is given, and any pqpool function except those that borrow
 * from, wait for, close or free its own pool. After pqpool_free, `context` is needed only by a hook
 * that was still running, and by on_notice. If no thread can be made, on_close, observe and log run
 * on the thread at hand.
 */
typedef struct {
    void *context; /* the first argument of every hook */

    /* Worker, before each connect. Calls pqpool_login_set. `refused`: the last login was refused,
     * so skip any cache. False fails the attempt. */
    bool (*credentials)(void *context, pqpool_login *login, bool refused);

    /* Worker, for client-side set-up such as error verbosity or an event proc. False fails the
     * attempt with ECONFIG. SET, LISTEN and PREPARE are refused, as the first reset would undo
     * them: use session_sql and pqpool_declare. So are libpq's notice hooks: use on_notice. */
    bool (*on_connect)(void *context, PGconn *conn, const pqpool_connection_info *info);

    /* Worker, each validation_interval on an idle connection, in place of validation_sql and
     * within validation_timeout. False closes the connection. */
    bool (*validate)(void *context, PGconn *conn, const pqpool_connection_info *info);

    /* Worker, before each validation. True closes the connection. */
    bool (*evict)(void *context, const pqpool_connection_info *info);

    /* The borrower's thread, as the first part of the lease. Its SQL is cut off at the acquire's
     * deadline (for a loop or a timeout of 0, at validation_timeout). False closes the connection,
     * and the acquire goes on with another. */
    bool (*on_borrow)(void *context, PGconn *conn, const pqpool_connection_info *info);

    /* The releasing thread, before the reset, if the connection is reusable and outside a
     * transaction. Its SQL is cut off at validation_timeout. False closes it. pqpool_exec and
     * pqpool_transact call it after their reset. */
    bool (*on_return)(void *context, PGconn *conn, const pqpool_connection_info *info);

    /* Worker, once for each connection that the pool closes. `conn` may be broken, is NULL after a
     * borrower's PQfinish, and is good for client-side clean-up only. */
    void (*on_close)(void *context, PGconn *conn, const pqpool_connection_info *info,
                     pqpool_close_reason reason);

    /* The borrower's thread: the libpq notice receiver that every lease starts with. libpq copies
     * it into results, which can call it for as long as they live. A detached connection loses it.
     */
    PQnoticeReceiver on_notice;

    /* The thread named in pqpool_event_kind. */
    void (*observe)(void *context, const pqpool_event *event);

    /* A worker or a caller's thread; one line, rate-limited. Unset, warnings go to stderr. */
    void (*log)(void *context, pqpool_log_level level, const char *message);
} pqpool_hooks;

/*
 * Sets one libpq keyword for this attempt, over the pool's own. Only inside the credentials hook.
 * Fails with ECONFIG or ENOMEM, and then the attempt fails with that cause.
 */
PQPOOL_API pqpool_status pqpool_login_set(pqpool_login *login, const char *keyword,
                                          const char *value);

/* ---- Configuration: later values win; a failure (ECONFIG, ENOMEM) changes nothing ---- */

/* A config holding the defaults, to free with pqpool_config_free. NULL when out of memory. */
PQPOOL_API pqpool_config *pqpool_config_new(void);

/* NULL is allowed. Cannot fail. */
PQPOOL_API void pqpool_config_free(pqpool_config *config);

/*
 * Sets one key, in any letter case, to a value taken as it is: a pool option, a libpq keyword such
 * as "password", or "conninfo" for a whole connection string.
 */
PQPOOL_API pqpool_status pqpool_config_set(pqpool_config *config, const char *key,
                                           const char *value, pqpool_error *err);

/* Sets each `key=value` or `key='a value'` of `text`, which holds at most 64 KiB. */
PQPOOL_API pqpool_status pqpool_config_parse(pqpool_config *config, const char *text,
                                             pqpool_error *err);

/* As pqpool_config_parse, from a UTF-8 file. Errors name the file, line and key. */
PQPOOL_API pqpool_status pqpool_config_load_file(pqpool_config *config, const char *path,
                                                 pqpool_error *err);

/*
 * Sets a key from each PQPOOL_<KEY> variable, skipping PQPOOL_TEST_*. No other call reads them.
 * No thread may change the environment meanwhile.
 */
PQPOOL_API pqpool_status pqpool_config_load_env(pqpool_config *config, pqpool_error *err);

/* Replaces the config's hooks with a copy of `hooks`, or with none for NULL. Cannot fail. */
PQPOOL_API void pqpool_config_set_hooks_sized(pqpool_config *config, const pqpool_hooks *hooks,
                                              size_t hooks_size);
#define pqpool_config_set_hooks(...)                                                               \
    pqpool_config_set_hooks_sized(__VA_ARGS__, sizeof(pqpool_hooks))

typedef struct {
    const char *name;
    const char *default_value;
    const char *range;
    const char *help;
    bool live; /* pqpool_set accepts it */
} pqpool_option;

/* The pool option at `index`, a constant; NULL past the last. Any thread. */
PQPOOL_API const pqpool_option *pqpool_option_at(size_t index);

#ifdef __cplusplus
}
#endif

#endif
