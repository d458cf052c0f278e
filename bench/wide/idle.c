/* What a pool costs while nobody uses it. */
#include "process.h"
#include "wide/wide.h"

/* By default one validation_interval, in which every connection is validated once. */
enum { DURATIONS_WATCHED = 60 };

enum { PLAIN_CONNECTIONS = 16 };

/* The first half takes what libpq allocates once, and what malloc caches but counts as in use. */
static double libpq_bytes_each(const settings *asked, PGconn *plain[PLAIN_CONNECTIONS]) {
    const workload *work = &workloads[WORK_SELECT1];
    uint64_t random = 0;
    double halfway = 0;
    for (int i = 0; i < PLAIN_CONNECTIONS; i++) {
        halfway = i == PLAIN_CONNECTIONS / 2 ? heap_bytes() : halfway;
        plain[i] = connect_for(work, asked->conninfo);
        run_with_libpq(plain[i], work, &random);
    }
    return (heap_bytes() - halfway) * 2 / PLAIN_CONNECTIONS;
}

static void report_idle(const settings *asked, int size, double libpq_bytes) {
    progress("opening %d connections", size);
    setup plan = usual_setup(asked, WORK_SELECT1, 1);
    plan.connections = size;
    const double heap_before = heap_bytes();
    contender *ours = our_driver.open(&plan);
    sleep_ns(2 * asked->timing.duration_ns);

    progress("watching %d idle connections", size);
    const uint64_t validations_before = stats_now(pool_of(ours)).validations;
    const usage before = usage_so_far();
    sleep_ns(DURATIONS_WATCHED * asked->timing.duration_ns);
    const usage used = usage_since(before);
    const pqpool_stats stats = stats_now(pool_of(ours));

    cell_number("connections", (double)stats.total);
    cell_number("watched_s", used.elapsed_ns / NS_PER_S);
    cell_number("validations", (double)(stats.validations - validations_before));
    cell_number("percent_of_a_core", 100 * used.cpu_ns / used.elapsed_ns);
    cell_number("wake-ups_per_s", (used.switches - 1) * NS_PER_S / used.elapsed_ns);
    cell_number("libpq_bytes_each", libpq_bytes);
    cell_number("pool_bytes_each",
                (heap_bytes() - heap_before) / (double)stats.total - libpq_bytes);
    row_end();
    our_driver.close(ours);
}

void wide_idle(const settings *asked) {
    PGconn *plain[PLAIN_CONNECTIONS];
    const double libpq_bytes = libpq_bytes_each(asked, plain);
    for (int size = 10; room_for(asked, size); size *= 100) {
        report_idle(asked, size, libpq_bytes);
    }
    for (int i = 0; i < PLAIN_CONNECTIONS; i++) {
        PQfinish(plain[i]); /* only now, or their memory would refill malloc's caches */
    }
}
