/* Costs that must not grow: with the pool, the crowd, the queue or the number of pools. */
#include "wide/stopwatch.h"
#include "wide/wide.h"

static figures measure_as(contender *pool, workload_id work, int threads, schedule timing) {
    pool->setup.work = &workloads[work];
    pool->setup.threads = threads;
    return measure_alone(pool, timing);
}

static void report_rates(contender *pool, schedule timing) {
    cell_number("empty_x1_ns", NS_PER_S / measure_as(pool, WORK_EMPTY, 1, timing).of[RATE]);
    cell_number("empty_x32_ns", NS_PER_S / measure_as(pool, WORK_EMPTY, CROWD, timing).of[RATE]);
    cell_number("point_x1_per_s", measure_as(pool, WORK_POINT, 1, timing).of[RATE]);
    cell_number("point_x32_per_s", measure_as(pool, WORK_POINT, CROWD, timing).of[RATE]);
}

static void report_holding_all(pqpool *pool, int size, schedule timing) {
    enum { REPEATS = 101 };
    double take_ns[REPEATS];
    double return_ns[REPEATS];
    const int64_t end_ns = now_ns() + timing.duration_ns;
    int count = 0;
    for (; count < REPEATS && (count == 0 || now_ns() < end_ns); count++) {
        const int64_t start_ns = now_ns();
        pqpool_lease *leases = borrow_many(pool, size);
        const int64_t held_ns = now_ns();
        release_many(leases, size);
        return_ns[count] = (double)(now_ns() - held_ns) / size;
        take_ns[count] = (double)(held_ns - start_ns) / size;
    }
    cell_number("take_ns", median(take_ns, count));
    cell_number("return_ns", median(return_ns, count));
}

void wide_sizes(const settings *asked) {
    static const timed_call observers[] = {{.name = "get_stats_ns", get_stats},
                                           {.name = "dump_ns", dump}};
    for (int size = 1; room_for(asked, size); size *= 10) {
        progress("opening %d connections", size);
        setup plan = usual_setup(asked, WORK_POINT, 1);
        plan.connections = size;
        contender *ours = our_driver.open(&plan);
        fixture at = {.pool = pool_of(ours)};
        cell_number("connections", size);
        report_holding_all(at.pool, size, asked->timing);
        report_rates(ours, asked->timing);
        for (int i = 0; i < COUNT_OF(observers); i++) {
            cell_number(observers[i].name, time_call_ns(&observers[i], &at, asked->timing));
        }
        row_end();
        our_driver.close(ours);
    }
}

void wide_pools(const settings *asked) {
    for (int pools = 1; pools <= 100 && room_for(asked, 2 * pools); pools *= 10) {
        progress("opening %d pools", pools);
        setup plan = usual_setup(asked, WORK_POINT, 1);
        plan.connections = 2;
        plan.pools = pools;
        contender *ours = our_driver.open(&plan);
        cell_number("pools", pools);
        report_rates(ours, asked->timing);
        row_end();
        our_driver.close(ours);
    }
}

void wide_threads(const settings *asked) {
    static const int crowds[] = {1, 2, 8, 32, 128, 1000};
    static const workload_id kinds[] = {WORK_EMPTY, WORK_POINT};
    for (int kind = 0; kind < COUNT_OF(kinds); kind++) {
        for (int i = 0; i < COUNT_OF(crowds) && crowds[i] <= asked->largest; i++) {
            figures found[2];
            compare_with_apr(asked, usual_setup(asked, kinds[kind], crowds[i]), found);
            cell_text("work", workloads[kinds[kind]].name);
            cell_number("threads", crowds[i]);
            cell_number("per_second", found[0].of[RATE]);
            cell_number("APR_per_second", found[1].of[RATE]);
            report_latencies(&found[0]);
            row_end();
        }
    }
}

static void join_queue(fixture *at) {
    require_ok(pqpool_loop_acquire(at->loop, 60000, NULL, NULL, &at->err), &at->err);
}

static void take_turn(fixture *at) {
    require_ok(pqpool_release(&at->lease), NULL);
    at->lease = await_lease(at->loop);
    join_queue(at);
}

void wide_queue(const settings *asked) {
    static const timed_call steps[] = {{.name = "turn_ns", take_turn},
                                       {.name = "withdrawal_ns", queue_and_cancel},
                                       {.name = "get_stats_ns", get_stats}};
    setup plan = usual_setup(asked, WORK_EMPTY, 1);
    plan.connections = 1;
    plan.options = "max_waiters=20000";
    contender *ours = our_driver.open(&plan);
    for (int length = 1; length <= 10 * asked->largest; length *= 10) {
        fixture at = {.pool = pool_of(ours), .loop = open_loop(pool_of(ours))};
        require_ok(pqpool_acquire(at.pool, &at.lease, &at.err), &at.err);
        for (int i = 0; i < length; i++) {
            join_queue(&at);
        }
        cell_number("waiters", length);
        for (int i = 0; i < COUNT_OF(steps); i++) {
            cell_number(steps[i].name, time_call_ns(&steps[i], &at, asked->timing));
        }
        row_end();
        pqpool_loop_free(at.loop);
        require_ok(pqpool_release(&at.lease), NULL);
    }
    our_driver.close(ours);
}
