/* What the command line asked for, and the modes that carry it out. */
#ifndef BENCH_SETTINGS_H
#define BENCH_SETTINGS_H

#include "drivers/drivers.h"
#include "measure/rounds.h"

enum { DEFAULT_CONNECTIONS = 8, MOST_LISTED = 10 };

typedef enum { MODE_COMPARE, MODE_TARGETS, MODE_WIDE, MODE_CHAOS, MODES } mode;

typedef struct {
    const char *options;
    int connections;
} variant;

typedef struct {
    mode mode;
    const char *conninfo;         /* in keyword form */
    const char *socket_directory; /* or NULL */
    bool json;
    schedule timing;
    bool peers[PEERS];
    const char *only; /* rows or groups, for listed() */
    const char *workloads;
    int threads[MOST_LISTED];
    int thread_counts;
    variant variants[MOST_LISTED];
    int variant_count;
    int reply_delay_us;
    int largest; /* pool, crowd or number of pools in the wide runs */
    uint64_t seed;
} settings;

/* Exits after --help, or with a message for a bad flag. */
settings parse_flags(int argc, char **argv);

void run_comparisons(const settings *asked);
void run_targets(const settings *asked);
void run_wide(const settings *asked);

/* The names that --only accepts; NULL past the last. */
const char *target_name(int index);
const char *wide_group_name(int index);

/* pqpool with its defaults, for the caller to adjust. */
static inline setup usual_setup(const settings *asked, workload_id work, int threads) {
    return (setup){.driver = &our_driver,
                   .conninfo = asked->conninfo,
                   .work = &workloads[work],
                   .threads = threads,
                   .connections = DEFAULT_CONNECTIONS};
}

static inline setup with_peer(setup plan, peer_id peer) {
    plan.driver = peers[peer];
    plan.options = NULL;
    return plan;
}

#endif
