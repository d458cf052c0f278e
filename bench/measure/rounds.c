#include "measure/rounds.h"

#include "base/program.h"
#include "base/report.h"

const char *setup_title(const setup *plan) {
    const bool plain = plan->options == NULL || plan->options[0] == '\0';
    return plain ? plan->driver->title : format("%s %s", plan->driver->title, plan->options);
}

static void announce(const setup *plan, const char *stage) {
    progress("%s x%d, %s: %s", plan->work->name, plan->threads, stage, setup_title(plan));
}

static void take_medians(outcome *result, int rounds) {
    for (figure each = 0; each < FIGURES; each++) {
        double values[MOST_ROUNDS];
        for (int round = 0; round < rounds; round++) {
            values[round] = result->rounds[round].of[each];
        }
        result->median.of[each] = median(values, rounds);
    }
}

void measure(contender *const *pools, int count, schedule timing, outcome *outcomes) {
    for (int i = 0; i < count; i++) {
        announce(&pools[i]->setup, "warming up");
        run_trial(pools[i], timing.duration_ns / 2);
    }
    for (int round = 0; round < timing.rounds; round++) {
        for (int turn = 0; turn < count; turn++) {
            const int i = round % 2 == 0 ? turn : count - 1 - turn;
            announce(&pools[i]->setup, format("round %d of %d", round + 1, timing.rounds));
            outcomes[i].rounds[round] = run_trial(pools[i], timing.duration_ns);
        }
    }
    for (int i = 0; i < count; i++) {
        take_medians(&outcomes[i], timing.rounds);
    }
}

void compare(const setup *setups, int count, schedule timing, outcome *outcomes) {
    contender *pools[MOST_CONTENDERS] = {0};
    for (int i = 0; i < count; i++) {
        announce(&setups[i], "starting");
        pools[i] = setups[i].driver->open(&setups[i]);
    }
    measure(pools, count, timing, outcomes);
    for (int i = 0; i < count; i++) {
        setups[i].driver->close(pools[i]);
    }
}

void report_latencies(const figures *found) {
    cell_number("p50_us", found->of[WAIT_P50_NS] / NS_PER_US);
    cell_number("p99_us", found->of[WAIT_P99_NS] / NS_PER_US);
    cell_number("p99.9_us", found->of[WAIT_P999_NS] / NS_PER_US);
    cell_number("max_us", found->of[WAIT_MAX_NS] / NS_PER_US);
    cell_number("slowest/fastest", found->of[EVENNESS]);
}
