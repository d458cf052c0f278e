/* The same work with other hooks, transports and cache settings. */
#include "base/database.h"
#include "idle_hooks.h"
#include "wide/wide.h"

static void ignore_event(void *context, const pqpool_event *event) {
    (void)context;
    (void)event;
}

void wide_hooks(const settings *asked) {
    static const struct {
        const char *name;
        pqpool_hooks hooks;
    } sets[] = {
        {"none", {0}},
        {"on_connect and validate",
         {.on_connect = accept_connection, .validate = accept_connection}},
        {"on_borrow", {.on_borrow = accept_connection}},
        {"on_return", {.on_return = accept_connection}},
        {"observe", {.observe = ignore_event}},
    };
    setup setups[COUNT_OF(sets)];
    outcome outcomes[COUNT_OF(sets)];
    for (int i = 0; i < COUNT_OF(sets); i++) {
        setups[i] = usual_setup(asked, WORK_EMPTY, 1);
        setups[i].connections = 2;
        setups[i].hooks = &sets[i].hooks;
    }
    compare(setups, COUNT_OF(sets), asked->timing, outcomes);
    for (int i = 0; i < COUNT_OF(sets); i++) {
        cell_text("hooks", sets[i].name);
        cell_number("cycle_ns", NS_PER_S / outcomes[i].median.of[RATE]);
        row_end();
    }
}

typedef struct {
    const char *heading;
    const driver *driver;
    call_kind call;
    const char *options;
} column;

enum { COLUMNS = 4 };

/* Ends the row with one rate for each column. */
static void report_columns(const settings *asked, setup plan, const column columns[COLUMNS]) {
    workload works[COLUMNS];
    setup setups[COLUMNS];
    outcome outcomes[COLUMNS];
    for (int i = 0; i < COLUMNS; i++) {
        works[i] = *plan.work;
        works[i].call = columns[i].call;
        setups[i] = plan;
        setups[i].work = &works[i];
        setups[i].driver = columns[i].driver;
        setups[i].options = columns[i].options;
    }
    compare(setups, COLUMNS, asked->timing, outcomes);
    for (int i = 0; i < COLUMNS; i++) {
        cell_number(columns[i].heading, outcomes[i].median.of[RATE]);
    }
    row_end();
}

static void report_transport(const settings *asked, const char *name, const char *keywords) {
    static const column columns[COLUMNS] = {
        {"lease", &our_driver, CALL_LEASE, NULL},
        {"lease_without_reset", &our_driver, CALL_LEASE, "reset=off"},
        {"exec", &our_driver, CALL_EXEC, NULL},
        {"dedicated", &dedicated_driver, CALL_LEASE, NULL},
    };
    setup plan = usual_setup(asked, WORK_POINT, CROWD);
    plan.conninfo = format("%s%s", asked->conninfo, keywords);
    if (!can_connect(plan.conninfo)) {
        left_out(format("%s, which the server does not offer", name));
        return;
    }
    cell_text("transport", name);
    report_columns(asked, plan, columns);
}

void wide_transports(const settings *asked) {
    const bool on_socket = endpoint_of(asked->conninfo).unix_socket;
    if (on_socket) {
        left_out("TCP and TLS, as the conninfo names a Unix socket");
        report_transport(asked, "Unix socket", "");
        return;
    }
    report_transport(asked, "TCP", " sslmode=disable");
    report_transport(asked, "TLS", " sslmode=require");
    if (asked->socket_directory != NULL) {
        report_transport(asked, "Unix socket",
                         format("%s hostaddr=''", keyword("host", asked->socket_directory)));
    } else {
        left_out("a Unix socket, as PQPOOL_BENCH_SOCKET_DIR is not set");
    }
}

void wide_cache(const settings *asked) {
    static const int distinct[] = {1, 16, 64, 256, MOST_DISTINCT};
    static const column columns[COLUMNS] = {
        {"no_cache", &our_driver, CALL_EXEC, NULL},
        {"cache", &our_driver, CALL_EXEC, "statement_cache=256"},
        {"no_cache_without_reset", &our_driver, CALL_EXEC, "reset=off"},
        {"cache_without_reset", &our_driver, CALL_EXEC, "statement_cache=256 reset=off"},
    };
    for (sql_kind kind = SQL_POINT; kind <= SQL_JOIN; kind++) {
        for (int i = 0; i < COUNT_OF(distinct); i++) {
            workload work = workloads[WORK_EXEC];
            work.sql = kind;
            work.distinct = distinct[i];
            setup plan = usual_setup(asked, WORK_EXEC, CROWD);
            plan.work = &work;
            cell_text("statement", kind == SQL_POINT ? "point select" : "join");
            cell_number("distinct", distinct[i]);
            report_columns(asked, plan, columns);
        }
    }
}
