/* Large results, through the pool and on a dedicated connection. */
#include "wide/wide.h"

enum { FREEING_PATIENCE_S = 30 };

typedef struct {
    const char *name;
    int rows;
    int width;
    bool single_row_mode;
} shape;

static void fetch(PGconn *conn, const shape *wanted) {
    const char *sql =
        format("SELECT repeat('x', %d) FROM generate_series(1, %d)", wanted->width, wanted->rows);
    if (!PQsendQuery(conn, sql) || (wanted->single_row_mode && !PQsetSingleRowMode(conn))) {
        fail("%s", PQerrorMessage(conn));
    }
    int64_t bytes = 0;
    for (PGresult *result; (result = PQgetResult(conn)) != NULL; PQclear(result)) {
        for (int row = 0; row < PQntuples(result); row++) {
            bytes += PQgetlength(result, row, 0);
        }
    }
    if (bytes != (int64_t)wanted->rows * wanted->width) {
        fail("%s: the result is incomplete. %s", wanted->name, PQerrorMessage(conn));
    }
}

static double time_fetch_ms(contender *pool, const shape *wanted) {
    const driver *lender = pool->setup.driver;
    worker self = {.contender = pool};
    loan lent;
    const int64_t start_ns = now_ns();
    if (!lender->borrow(&self, &lent)) {
        return NAN;
    }
    fetch(lent.conn, wanted);
    return lender->give_back(&self, &lent) ? (double)(now_ns() - start_ns) / NS_PER_MS : NAN;
}

static double seconds_until_freed(pqpool *pool) {
    progress("waiting for the pool to free a grown buffer");
    const int64_t start_ns = now_ns();
    while (stats_now(pool).closed_by[PQPOOL_CLOSE_BLOATED] == 0) {
        if (now_ns() - start_ns > (int64_t)FREEING_PATIENCE_S * NS_PER_S) {
            count_error("the pool kept a grown buffer for over %d s", FREEING_PATIENCE_S);
            return NAN;
        }
        sleep_ns(NS_PER_S / 10);
    }
    return (double)(now_ns() - start_ns) / NS_PER_S;
}

static void report_shape(const settings *asked, const shape *wanted) {
    setup plan = usual_setup(asked, WORK_SELECT1, 1);
    plan.connections = 1;
    const setup direct = with_peer(plan, DEDICATED);
    contender *pools[] = {our_driver.open(&plan), dedicated_driver.open(&direct)};
    double times_ms[2][MOST_ROUNDS];
    for (int round = 0; round < asked->timing.rounds; round++) {
        progress("%s, round %d of %d", wanted->name, round + 1, asked->timing.rounds);
        for (int turn = 0; turn < 2; turn++) {
            const int i = (round + turn) % 2;
            times_ms[i][round] = time_fetch_ms(pools[i], wanted);
        }
    }
    const double ours_ms = median(times_ms[0], asked->timing.rounds);
    const double dedicated_ms = median(times_ms[1], asked->timing.rounds);
    cell_text("result", wanted->name);
    cell_number("pqpool_ms", ours_ms);
    cell_number("dedicated_ms", dedicated_ms);
    cell_number("time_ratio", ours_ms / dedicated_ms);
    cell_number("freed_after_s", wanted->rows == 1 ? seconds_until_freed(pool_of(pools[0])) : NAN);
    row_end();
    our_driver.close(pools[0]);
    dedicated_driver.close(pools[1]);
}

void wide_results(const settings *asked) {
    static const shape shapes[] = {
        {"100 MB in 100,000 rows", 100000, 1000, false},
        {"100 MB in 1,000,000 rows", 1000000, 100, false},
        {"the same, in single-row mode", 1000000, 100, true},
        {"100 MB in one row", 1, 100000000, false},
    };
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        report_shape(asked, &shapes[i]);
    }
}
