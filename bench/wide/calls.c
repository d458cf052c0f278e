/* The cost of each public call. */
#include "wide/stopwatch.h"
#include "wide/wide.h"

#include <stdlib.h>

#define OPTIONS_TEXT "max_size=20 acquire_timeout=3s name=orders"

/* An action that is one expression, one that gives a status, and one that gives a pointer. */
#define ACTION(name, expression)                                                                   \
    static void name(fixture *at) {                                                                \
        (void)at;                                                                                  \
        (void)(expression);                                                                        \
    }
#define CHECKED(name, call) ACTION(name, require_ok(call, NULL))
#define MADE(pointer) require_ok((pointer) != NULL ? PQPOOL_OK : at->err.status, &at->err)

enum { HOUR_MS = 3600000 };

static bool commit_at_once(PGconn *conn, void *context) {
    (void)conn;
    (void)context;
    return true;
}

CHECKED(acquire, pqpool_acquire(at->pool, &at->lease, NULL))
CHECKED(acquire_timed, pqpool_acquire_timed(at->pool, 5000, &at->lease, NULL))
CHECKED(release, pqpool_release(&at->lease))
CHECKED(set_deadline, pqpool_set_deadline(&at->lease, HOUR_MS))
CHECKED(label, pqpool_label(&at->lease, "GET /orders/17"))
CHECKED(discard, pqpool_discard(&at->lease))
CHECKED(cancel, pqpool_cancel(&at->lease))
ACTION(detach, at->detached = pqpool_detach(&at->lease))
ACTION(finish_detached, PQfinish(at->detached))
ACTION(cycle, (acquire(at), release(at)))
ACTION(timed_cycle, (acquire_timed(at), release(at)))
ACTION(deadline_cycle, (acquire(at), set_deadline(at), release(at)))
ACTION(label_cycle, (acquire(at), label(at), release(at)))
ACTION(acquire_and_query, (acquire(at), PQclear(PQexec(at->lease.conn, "SELECT 1"))))

CHECKED(exec, pqpool_exec(at->pool, "SELECT 1", 0, NULL, NULL, NULL))
CHECKED(exec_query,
        pqpool_exec_query(at->pool, (&(pqpool_query){.sql = "SELECT 1", .timeout_ms = HOUR_MS}),
                          NULL, NULL))
CHECKED(transact, pqpool_transact(at->pool, NULL, commit_at_once, NULL, NULL))
CHECKED(declare, pqpool_declare(at->pool, "one", "SELECT 1", 0, NULL, NULL))

ACTION(loop_open_free, pqpool_loop_free(open_loop(at->pool)))
ACTION(loop_fd, pqpool_loop_fd(at->loop))
CHECKED(loop_acquire, pqpool_loop_acquire(at->loop, PQPOOL_DEFAULT_TIMEOUT, NULL, NULL, NULL))
ACTION(loop_cycle, (loop_acquire(at), at->lease = await_lease(at->loop), release(at)))

CHECKED(wait_ready, pqpool_wait_ready(at->pool, 5000, NULL))
CHECKED(set, pqpool_set(at->pool, "acquire_timeout", "5s", NULL))
CHECKED(suspend, pqpool_suspend(at->pool))
CHECKED(resume, pqpool_resume(at->pool))
ACTION(suspend_resume, (suspend(at), resume(at)))
CHECKED(recycle, pqpool_recycle(at->pool))

ACTION(open_lazy, MADE(at->other_pool = pqpool_open(at->conninfo, "min_idle=0", &at->err)))
ACTION(create, MADE(at->other_pool = pqpool_create(at->config, &at->err)))
CHECKED(other_ready, pqpool_wait_ready(at->other_pool, 5000, NULL))
CHECKED(close_other, pqpool_close(at->other_pool, 5000))
ACTION(free_other, pqpool_free(at->other_pool))
ACTION(open_free, (open_lazy(at), free_other(at)))
ACTION(create_ready, (create(at), other_ready(at)))
ACTION(close_free, (close_other(at), free_other(at)))

ACTION(config_new_free, pqpool_config_free(pqpool_config_new()))
CHECKED(config_set, pqpool_config_set(at->config, "max_size", "20", NULL))
CHECKED(config_parse, pqpool_config_parse(at->config, OPTIONS_TEXT, NULL))
CHECKED(config_load_file, pqpool_config_load_file(at->config, at->config_path, NULL))
CHECKED(config_load_env, pqpool_config_load_env(at->config, NULL))
ACTION(config_set_hooks, pqpool_config_set_hooks(at->config, &(pqpool_hooks){0}))
ACTION(option_at, pqpool_option_at(1))
ACTION(status_text, pqpool_strerror(PQPOOL_ETIMEOUT))
ACTION(bucket_bound, pqpool_bucket_bound_ns(1))

static void metrics(fixture *at) {
    char *exposition = pqpool_metrics(&at->pool, 1, &at->err);
    MADE(exposition);
    free(exposition);
}

void dump(fixture *at) {
    char *report = pqpool_dump(at->pool, &at->err);
    MADE(report);
    free(report);
}

void get_stats(fixture *at) {
    stats_now(at->pool);
}

void queue_and_cancel(fixture *at) {
    pqpool_request *queued = NULL;
    require_ok(pqpool_loop_acquire(at->loop, HOUR_MS, NULL, &queued, &at->err), &at->err);
    pqpool_loop_cancel(queued);
}

/* Those that close connections or change what a reset does come last. */
static const timed_call calls[] = {
    {.name = "acquire + release", cycle},
    {.name = "acquire_timed + release", timed_cycle},
    {.name = "acquire + set_deadline + release", deadline_cycle},
    {.name = "acquire + label + release", label_cycle},
    {.name = "loop_acquire + loop_collect + release", loop_cycle},
    {.name = "loop_acquire + loop_cancel", queue_and_cancel},
    {.name = "loop_open + loop_free", loop_open_free},
    {.name = "loop_fd", loop_fd},
    {.name = "get_stats", get_stats},
    {.name = "metrics", metrics},
    {.name = "dump", dump},
    {.name = "wait_ready", wait_ready},
    {.name = "set", set},
    {.name = "suspend + resume", suspend_resume},
    {.name = "release after a query", release, .before = acquire_and_query},
    {.name = "exec of SELECT 1", exec},
    {.name = "exec_query of SELECT 1, with a deadline", exec_query},
    {.name = "transact, with an empty body", transact},
    {.name = "open + free, with min_idle=0", open_free},
    {.name = "create", create, .after = close_free},
    {.name = "create + wait_ready", create_ready, .after = close_free},
    {.name = "close + free", close_free, .before = create_ready},
    {.name = "config_new + config_free", config_new_free},
    {.name = "config_set", config_set},
    {.name = "config_parse", config_parse},
    {.name = "config_load_file", config_load_file},
    {.name = "config_load_env", config_load_env},
    {.name = "config_set_hooks", config_set_hooks},
    {.name = "option_at", option_at},
    {.name = "strerror", status_text},
    {.name = "bucket_bound_ns", bucket_bound},
    {.name = "declare, repeated", declare},
    {.name = "recycle", recycle},
    {.name = "discard", discard, .before = acquire},
    {.name = "detach", detach, .before = acquire, .after = finish_detached},
    {.name = "cancel", cancel, .before = acquire, .after = release},
};

static void report_call(const char *name, double cost_ns) {
    cell_text("call", name);
    cell_number("ns", cost_ns);
    row_end();
}

static bool time_login_set(void *cost_ns, pqpool_login *login, bool refused) {
    enum { REPEATS = 1000 };
    (void)refused;
    const int64_t start_ns = now_ns();
    for (int i = 0; i < REPEATS; i++) {
        require_ok(pqpool_login_set(login, "application_name", "pqpool-bench"), NULL);
    }
    atomic_store((atomic_llong *)cost_ns, (now_ns() - start_ns) / REPEATS);
    return true;
}

/* It can be called only from inside its hook. */
static void report_login_set(setup plan) {
    atomic_llong cost_ns = 0;
    const pqpool_hooks hooks = {.context = &cost_ns, .credentials = time_login_set};
    plan.hooks = &hooks;
    plan.connections = 1;
    our_driver.close(our_driver.open(&plan));
    report_call("login_set", (double)cost_ns);
}

void wide_calls(const settings *asked) {
    const setup plan = usual_setup(asked, WORK_EMPTY, 1);
    contender *ours = our_driver.open(&plan);
    fixture at = {.conninfo = asked->conninfo,
                  .pool = pool_of(ours),
                  .loop = open_loop(pool_of(ours)),
                  .config = pqpool_config_new(),
                  .config_path = file_holding(OPTIONS_TEXT, strlen(OPTIONS_TEXT))};
    require_ok(pqpool_config_set(at.config, "conninfo", asked->conninfo, &at.err), &at.err);
    for (int i = 0; i < COUNT_OF(calls); i++) {
        report_call(calls[i].name, time_call_ns(&calls[i], &at, asked->timing));
    }
    pqpool_config_free(at.config);
    pqpool_loop_free(at.loop);
    our_driver.close(ours);
    report_login_set(plan);
}
