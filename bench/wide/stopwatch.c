#include "wide/stopwatch.h"

#include "base/program.h"

enum { SHORTEST_BATCH_NS = 50 * NS_PER_US };

static double mean_ns(const timed_call *call, fixture *at, int64_t duration_ns) {
    const bool alone = call->before != NULL || call->after != NULL;
    const int64_t end_ns = now_ns() + duration_ns;
    int64_t spent_ns = 0;
    int64_t calls = 0;
    for (int batch = 1; calls == 0 || now_ns() < end_ns;) {
        if (call->before != NULL) {
            call->before(at);
        }
        const int64_t start_ns = now_ns();
        for (int i = 0; i < batch; i++) {
            call->timed(at);
        }
        const int64_t batch_ns = now_ns() - start_ns;
        if (call->after != NULL) {
            call->after(at);
        }
        spent_ns += batch_ns;
        calls += batch;
        batch *= !alone && batch_ns < SHORTEST_BATCH_NS ? 2 : 1;
    }
    return (double)spent_ns / (double)calls;
}

double time_call_ns(const timed_call *call, fixture *at, schedule timing) {
    progress("timing %s", call->name);
    double means[MOST_ROUNDS];
    for (int round = 0; round < timing.rounds; round++) {
        /* One thread doing one thing settles far sooner than a contest does. */
        means[round] = mean_ns(call, at, timing.duration_ns / 5);
    }
    return median(means, timing.rounds);
}
