/* The plain mode: one table for each workload and number of threads. */
#include "base/program.h"
#include "base/report.h"
#include "proxy.h"
#include "settings.h"

static const char *note_for(const workload *work) {
    switch (work->call) {
    case CALL_LEASE:
        return work->sql == SQL_NONE ? "Latency is the borrow's, sampled, with one clock reading."
                                     : "Latency is the borrow's, between real queries.";
    case CALL_LOOP:
        return "Latency is the borrow's. pqpool serves all the callers from one thread.";
    default:
        return "Latency is the whole call's for pqpool, and only the borrow's for a peer.";
    }
}

static void report_row(const setup *plan, const figures *found, const figures *ours) {
    cell_text("pool", setup_title(plan));
    cell_number("per_second", found->of[RATE]);
    cell_number("pqpool_ratio", ours->of[RATE] / found->of[RATE]);
    report_latencies(found);
    row_end();
}

static void run_comparison(const settings *asked, setup plan) {
    setup setups[MOST_CONTENDERS];
    int count = 0;
    for (; count < asked->variant_count; count++) {
        setups[count] = plan;
        setups[count].options = asked->variants[count].options;
        setups[count].connections = asked->variants[count].connections;
    }
    for (peer_id peer = 0; peer < PEERS; peer++) {
        if (asked->peers[peer] && !(peers[peer]->unpooled && plan.work->sql == SQL_NONE)) {
            setups[count++] = with_peer(setups[0], peer);
        }
    }
    outcome outcomes[MOST_CONTENDERS];
    compare(setups, count, asked->timing, outcomes);

    const int delay_us = asked->reply_delay_us;
    table_begin(format("%s-%d", plan.work->name, plan.threads),
                format("%s; %s on %s%s", plan.work->title, counted(plan.threads, "thread"),
                       counted(setups[0].connections, "connection"),
                       delay_us > 0 ? format("; replies %g ms late", delay_us / 1e3) : ""),
                note_for(plan.work));
    for (int i = 0; i < count; i++) {
        report_row(&setups[i], &outcomes[i].median, &outcomes[0].median);
    }
    table_end();
}

void run_comparisons(const settings *asked) {
    proxy *link = asked->reply_delay_us > 0 ? proxy_create(asked->conninfo) : NULL;
    if (link != NULL) {
        proxy_delay_replies(link, asked->reply_delay_us);
    }
    for (workload_id work = 0; work < WORKLOADS; work++) {
        for (int i = 0; i < asked->thread_counts && listed(asked->workloads, workloads[work].name);
             i++) {
            setup plan = usual_setup(asked, work, asked->threads[i]);
            plan.conninfo = link != NULL ? proxy_conninfo(link) : plan.conninfo;
            run_comparison(asked, plan);
        }
    }
    if (link != NULL) {
        proxy_destroy(link);
    }
}
