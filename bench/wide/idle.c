/* What a pool costs while nobody uses it. */
#include "wide/wide.h"

/* By default one validation_interval, in which every connection is validated once. */
enum { DURATIONS_WATCHED = 60 };

static double libpq_bytes_each(const settings *asked) {
    setup plan = with_peer(usual_setup(asked, WORK_SELECT1, 1), DEDICATED);
    dedicated_driver.close(dedicated_driver.open(&plan)); /* what libpq allocates only once */
    const double before = heap_bytes();
    contender *plain = dedicated_driver.open(&plan);
    const double each = (heap_bytes() - before) / plan.connections;
    dedicated_driver.close(plain);
    return each;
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
    const double libpq_bytes = libpq_bytes_each(asked);
    for (int size = 10; room_for(asked, size); size *= 100) {
        report_idle(asked, size, libpq_bytes);
    }
}
