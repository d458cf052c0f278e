#include "wide/wide.h"

#include "base/database.h"

#include <poll.h>

static const struct {
    const char *name;
    void (*run)(const settings *asked);
    const char *title;
    const char *note;
} groups[] = {
    {"calls", wide_calls, "Every public call",
     "One thread, on a pool of 8. A call that needs setting up is timed alone, and includes one "
     "clock reading."},
    {"hooks", wide_hooks, "Hooks", "The empty cycle on one thread. Each hook does nothing."},
    {"sizes", wide_sizes, "Pool size",
     "x1 and x32 are threads. For take and return, one thread borrows every connection and then "
     "gives them all back; the time is a connection's."},
    {"threads", wide_threads, "Threads", "8 connections, default options."},
    {"queue", wide_queue, "Queue length",
     "An event loop's acquires, waiting for one connection. A turn is one release, collect and "
     "acquire; a withdrawal is one acquire and cancel."},
    {"pools", wide_pools, "Pools in one process",
     "2 connections each. Every thread borrows from each pool in turn."},
    {"handoff", wide_handoff, "Leases that move between threads",
     "One thread borrows; another uses the connection and gives it back."},
    {"transports", wide_transports, "Transports",
     "Point selects a second, from 32 threads on 8 connections."},
    {"results", wide_results, "Large results",
     "One thread, with the borrow and the return. Freed after: how long the pool kept libpq's "
     "grown buffer."},
    {"cache", wide_cache, "The statement cache",
     "pqpool_exec calls a second from 32 threads, each drawn at random from that many "
     "distinct texts. The cache holds 256."},
    {"burst", wide_burst, "A burst",
     "50 queries of 2 ms at once, on 5 idle connections of at most 50, when a connect takes 150 "
     "ms. The target is under 100 ms, opening at most 3."},
    {"idle", wide_idle, "An idle pool",
     "Default options, over 60 durations. The targets are 0.1 % of a core, and 2 KB a connection "
     "beyond what libpq takes. The bytes include the pool's fixed share."},
    {"kernel", wide_kernel, "Context switches and system calls",
     "For each borrow, in all of the client's threads, with the query's own. System calls are "
     "counted in a second, traced run, whose slower pace makes waiting and timed work look "
     "larger."},
};

const char *wide_group_name(int index) {
    return index < COUNT_OF(groups) ? groups[index].name : NULL;
}

void run_wide(const settings *asked) {
    for (int i = 0; i < COUNT_OF(groups); i++) {
        if (listed(asked->only, groups[i].name)) {
            progress("%s", groups[i].title);
            table_begin(groups[i].name, groups[i].title, groups[i].note);
            groups[i].run(asked);
            table_end();
        }
    }
}

void left_out(const char *what) {
    table_remark(format("Left out: %s.", what));
}

bool room_for(const settings *asked, int connections) {
    if (connections > asked->largest) {
        return false;
    }
    /* The backends of a pool that has just closed take a moment to go. */
    for (int tries = 0; tries < 10; tries++) {
        if (server_room(asked->conninfo) >= connections) {
            return true;
        }
        sleep_ns(asked->timing.duration_ns);
    }
    left_out(format("%d connections, which the server's max_connections forbids", connections));
    return false;
}

figures measure_alone(contender *pool, schedule timing) {
    outcome result;
    measure(&pool, 1, timing, &result);
    return result.median;
}

void compare_with_apr(const settings *asked, setup ours, figures found[2]) {
    const setup setups[] = {ours, with_peer(ours, APR)};
    outcome outcomes[2] = {[1].median = no_figures()};
    compare(setups, asked->peers[APR] ? 2 : 1, asked->timing, outcomes);
    found[0] = outcomes[0].median;
    found[1] = outcomes[1].median;
}

pqpool_stats stats_now(pqpool *pool) {
    pqpool_stats stats;
    pqpool_get_stats(pool, &stats, sizeof stats);
    return stats;
}

pqpool_lease await_lease(pqpool_loop *loop) {
    pqpool_completion granted;
    while (!pqpool_loop_collect(loop, &granted)) {
        poll(&(struct pollfd){.fd = pqpool_loop_fd(loop), .events = POLLIN}, 1, -1);
    }
    require_ok(granted.error.status, &granted.error);
    return granted.lease;
}
