#include "tour.h"

#include "count_of.h"
#include "harness.h"
#include "idle_hooks.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

static pqpool_error err;
static tour_report report;
static int ready_timeout_ms;

const tour_report *tour_outcome(void) {
    return &report;
}

static bool expect(bool condition, const char *what) {
    if (!condition && report.complaint[0] == '\0') {
        report.ran_out_of_time = err.status == PQPOOL_ETIMEOUT || err.status == PQPOOL_EUNAVAILABLE;
        snprintf(report.complaint, sizeof report.complaint, "%s (last error: %s: %s)", what,
                 pqpool_strerror(err.status), err.message);
    }
    return condition;
}

static bool went_well(pqpool_status status, const char *call) {
    if (status != PQPOOL_OK) {
        expect(status == PQPOOL_ENOMEM && err.status == status && err.message[0] != '\0', call);
        report.shortages++;
    }
    err = (pqpool_error){0};
    return status == PQPOOL_OK;
}

#define EXPECT(condition) expect(condition, #condition)
#define TRY(call) went_well(call, #call)
#define TRY_POINTER(call) went_well((call) != NULL ? PQPOOL_OK : PQPOOL_ENOMEM, #call)

static bool supply_credentials(void *context, pqpool_login *login, bool refused) {
    (void)context;
    (void)refused;
    pqpool_login_set(login, "application_name", "tour");
    return true;
}

pqpool *tour_open(const char *conninfo, const char *config_path, int patience_ms) {
    static const pqpool_hooks hooks = {.credentials = supply_credentials, .log = ignore_log};
    report = (tour_report){0};
    ready_timeout_ms = patience_ms;
    char options[128];
    snprintf(options, sizeof options, "session_sql='SET app.set_up = yes' acquire_timeout=%dms",
             patience_ms);
    pqpool *pool = NULL;
    if (!TRY_POINTER(pool = pqpool_open(conninfo, "min_idle=0 name=unused", &err))) {
        return NULL;
    }
    pqpool_free(pool);
    pool = NULL;

    pqpool_config *config = pqpool_config_new();
    pqpool_config_set_hooks(config, &hooks);
    if (config != NULL && TRY(pqpool_config_set(config, "conninfo", conninfo, &err)) &&
        TRY(pqpool_config_parse(config, options, &err)) &&
        TRY(pqpool_config_load_file(config, config_path, &err)) &&
        TRY(pqpool_config_load_env(config, &err))) {
        TRY_POINTER(pool = pqpool_create(config, &err));
    }
    pqpool_config_free(config);
    return pool;
}

static bool gives(PGresult *result, const char *value) {
    const bool right = PQntuples(result) == 1 && strcmp(PQgetvalue(result, 0, 0), value) == 0;
    PQclear(result);
    return right;
}

/* Whatever ran short, a lease that is granted is complete and clean. */
static bool take(pqpool *pool, pqpool_lease *lease) {
    if (!TRY(pqpool_acquire(pool, lease, &err))) {
        return false;
    }
    EXPECT(gives(PQexecPrepared(lease->conn, "state", 0, NULL, NULL, NULL, 0), "tour yes "));
    PQclear(PQexec(lease->conn, "SET app.left = over"));
    return true;
}

static bool prepare(pqpool *pool) {
    const char *state_sql = "SELECT format('%s %s %s', current_setting('application_name'), "
                            "current_setting('app.set_up'), current_setting('app.left', true))";
    return TRY(pqpool_wait_ready(pool, ready_timeout_ms, &err)) &&
           TRY(pqpool_declare(pool, "state", state_sql, 0, NULL, &err));
}

static bool abandon_transaction(pqpool *pool) {
    pqpool_lease lease;
    if (!take(pool, &lease)) {
        return false;
    }
    PQclear(PQexec(lease.conn, "PREPARE own AS SELECT; BEGIN"));
    EXPECT(pqpool_label(&lease, "tourist") == PQPOOL_OK);
    return EXPECT(pqpool_release(&lease) == PQPOOL_EROLLEDBACK);
}

static bool check_setting(PGconn *conn, void *context) {
    (void)context;
    return gives(PQexec(conn, "SHOW app.tenant"), "7");
}

static bool run_statements(pqpool *pool) {
    const pqpool_query declared = {.name = "state"};
    const pqpool_transaction transaction = {.settings = &(pqpool_setting){"app.tenant", "7"},
                                            .nsettings = 1};
    PGresult *result = NULL;
    return TRY(pqpool_exec(pool, "SELECT $1", 1, (const char *const[]){"7"}, &result, &err)) &&
           EXPECT(gives(result, "7")) &&
           TRY(pqpool_exec(pool, "SELECT 'evicts the first'", 0, NULL, NULL, &err)) &&
           TRY(pqpool_exec_query(pool, &declared, &result, &err)) &&
           EXPECT(gives(result, "tour yes ")) &&
           TRY(pqpool_transact(pool, &transaction, check_setting, NULL, &err));
}

static bool collect_lease(pqpool_loop *loop) {
    pqpool_completion done;
    while (!pqpool_loop_collect(loop, &done)) {
        struct pollfd ready = {.fd = pqpool_loop_fd(loop), .events = POLLIN};
        if (!EXPECT(poll(&ready, 1, LONG_WAIT_MS) == 1)) {
            return false;
        }
    }
    err = done.error;
    return TRY(done.error.status) && EXPECT(pqpool_release(&done.lease) == PQPOOL_OK);
}

static bool use_loop(pqpool *pool) {
    pqpool_loop *loop = NULL;
    pqpool_request *unwanted = NULL;
    bool fine = TRY_POINTER(loop = pqpool_loop_open(pool, &err)) &&
                TRY(pqpool_loop_acquire(loop, PQPOOL_DEFAULT_TIMEOUT, NULL, &unwanted, &err));
    if (fine) {
        pqpool_loop_cancel(unwanted);
        fine = TRY(pqpool_loop_acquire(loop, PQPOOL_DEFAULT_TIMEOUT, NULL, NULL, &err)) &&
               collect_lease(loop);
    }
    pqpool_loop_free(loop);
    return fine;
}

static bool observe_and_control(pqpool *pool) {
    char *metrics = NULL;
    char *dump = NULL;
    const bool fine = TRY_POINTER(metrics = pqpool_metrics(&pool, 1, &err)) &&
                      TRY_POINTER(dump = pqpool_dump(pool, &err)) &&
                      TRY(pqpool_set(pool, "max_waiters", "5", &err));
    free(metrics);
    free(dump);
    return fine && EXPECT(pqpool_suspend(pool) == PQPOOL_OK) &&
           EXPECT(pqpool_resume(pool) == PQPOOL_OK);
}

static bool cancel_and_discard(pqpool *pool) {
    pqpool_lease lease;
    if (!take(pool, &lease)) {
        return false;
    }
    const pqpool_status status = pqpool_cancel(&lease);
    EXPECT(status == PQPOOL_OK || status == PQPOOL_ENOMEM);
    return EXPECT(pqpool_discard(&lease) == PQPOOL_OK);
}

/* The deadline must hold even when nothing can be had for enforcing it. */
static bool miss_a_deadline(pqpool *pool) {
    pqpool_lease lease;
    if (!take(pool, &lease)) {
        return false;
    }
    EXPECT(pqpool_set_deadline(&lease, 1) == PQPOOL_OK);
    struct pollfd revoked = {.fd = PQsocket(lease.conn), .events = POLLRDHUP};
    EXPECT(poll(&revoked, 1, LONG_WAIT_MS) == 1);
    return EXPECT(pqpool_release(&lease) == PQPOOL_ETIMEOUT);
}

static bool recycle_and_detach(pqpool *pool) {
    pqpool_lease lease;
    if (!take(pool, &lease)) {
        return false;
    }
    EXPECT(pqpool_recycle(pool) == PQPOOL_OK);
    PGconn *conn = pqpool_detach(&lease);
    EXPECT(gives(PQexec(conn, "SELECT 1"), "1"));
    PQfinish(conn);
    return true;
}

void tour_use(pqpool *pool) {
    static bool (*const stops[])(pqpool *) = {
        prepare,         abandon_transaction, run_statements,
        use_loop,        observe_and_control, cancel_and_discard,
        miss_a_deadline, recycle_and_detach};
    for (int i = 0; i < COUNT_OF(stops) && stops[i](pool); i++) {
    }
}
