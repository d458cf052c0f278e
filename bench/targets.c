/* The speed that pqpool promises, as ratios to its peers. */
#include "base/program.h"
#include "base/report.h"
#include "proxy.h"
#include "settings.h"

#include <math.h>

#define PEER(id) (1U << (unsigned)(id))
#define POOLS (PEER(APR) | PEER(LIBZDB) | PEER(HIKARI))
#define CACHED "statement_cache=256"

enum { MOST_CHECKS = 3 };

typedef struct {
    figure figure;
    unsigned peers; /* the fastest of these; with none, our figure is itself the ratio */
    double target;  /* the least ratio; for a wait, the most */
} check;

typedef struct {
    const char *name;
    workload_id work;
    int threads;
    const char *options;
    int reply_delay_ms;
    check checks[MOST_CHECKS];
} target;

static const target targets[] = {
    {"empty-1", WORK_EMPTY, 1, "", 0, {{RATE, POOLS, 2}}},
    {"empty-2", WORK_EMPTY, 2, "", 0, {{RATE, POOLS, 2}}},
    {"empty-32", WORK_EMPTY, 32, "", 0, {{RATE, POOLS, 2}}},
    {"lease-noreset",
     WORK_POINT,
     32,
     "reset=off",
     0,
     {{RATE, PEER(APR), 1.5}, {WAIT_MAX_NS, PEER(HIKARI), 0.5}, {EVENNESS, 0, 0.8}}},
    {"lease", WORK_POINT, 32, "", 0, {{RATE, PEER(APR), 0.9}}},
    {"late", WORK_POINT, 1, "", 1, {{RATE, PEER(DEDICATED), 0.9}}},
    {"exec-noreset",
     WORK_EXEC,
     32,
     CACHED " reset=off",
     0,
     {{RATE, PEER(APR), 2}, {RATE, PEER(HIKARI), 1}}},
    {"exec", WORK_EXEC, 32, CACHED, 0, {{RATE, PEER(APR), 1.2}}},
    {"join", WORK_EXEC_JOIN, 32, CACHED, 0, {{RATE, PEER(APR), 2.5}}},
};

static const char *const figure_names[FIGURES] = {
    [RATE] = "per second", [WAIT_MAX_NS] = "worst wait, ms", [EVENNESS] = "slowest/fastest thread"};

typedef struct {
    setup setups[PEERS + 1]; /* pqpool's first */
    unsigned peer_bits[PEERS + 1];
    outcome outcomes[PEERS + 1];
    int count;
} contest;

const char *target_name(int index) {
    return index < COUNT_OF(targets) ? targets[index].name : NULL;
}

static void hold_contest(const settings *asked, const target *row, contest *held) {
    setup ours = usual_setup(asked, row->work, row->threads);
    ours.options = row->options;
    proxy *link = row->reply_delay_ms > 0 ? proxy_create(asked->conninfo) : NULL;
    if (link != NULL) {
        proxy_delay_replies(link, row->reply_delay_ms * 1000);
        ours.conninfo = proxy_conninfo(link);
    }
    unsigned wanted = 0;
    for (int i = 0; i < MOST_CHECKS; i++) {
        wanted |= row->checks[i].peers;
    }
    held->setups[held->count++] = ours;
    for (peer_id peer = 0; peer < PEERS; peer++) {
        if ((wanted & PEER(peer)) != 0 && asked->peers[peer]) {
            held->peer_bits[held->count] = PEER(peer);
            held->setups[held->count++] = with_peer(ours, peer);
        }
    }
    compare(held->setups, held->count, asked->timing, held->outcomes);
    if (link != NULL) {
        proxy_destroy(link);
    }
}

/* 0 if none of them ran. One that failed comes first, so that a slower one cannot stand in. */
static int fastest_of(const contest *held, unsigned candidates) {
    int best = 0;
    for (int i = 1; i < held->count; i++) {
        const double rate = held->outcomes[i].median.of[RATE];
        if ((held->peer_bits[i] & candidates) != 0 &&
            (best == 0 || isnan(rate) || rate > held->outcomes[best].median.of[RATE])) {
            best = i;
        }
    }
    return best;
}

static double ratio_of(const check *rule, const figures *ours, const figures *theirs) {
    return ours->of[rule->figure] / (rule->peers != 0 ? theirs->of[rule->figure] : 1);
}

static const char *spread_of(const check *rule, const outcome *ours, const outcome *theirs,
                             int rounds) {
    double least = INFINITY;
    double most = 0;
    for (int round = 0; round < rounds; round++) {
        const double ratio = ratio_of(rule, &ours->rounds[round], &theirs->rounds[round]);
        least = fmin(least, ratio);
        most = fmax(most, ratio);
    }
    return format("%.2f-%.2f", least, most);
}

static void report_check(const target *row, const check *rule, const contest *held, int rounds) {
    const int rival = fastest_of(held, rule->peers);
    const outcome *ours = &held->outcomes[0];
    const outcome *theirs = &held->outcomes[rival];
    const bool absent = rule->peers != 0 && rival == 0;
    const bool is_wait = rule->figure == WAIT_MAX_NS;
    const double unit = is_wait ? NS_PER_MS : 1;
    const double ratio = absent ? NAN : ratio_of(rule, &ours->median, &theirs->median);
    const bool met = is_wait ? ratio < rule->target : ratio >= rule->target;

    cell_text("row", row->name);
    cell_detail(
        "work",
        format("%s; %s%s", workloads[row->work].title, counted(row->threads, "thread"),
               row->reply_delay_ms > 0 ? format("; replies %d ms late", row->reply_delay_ms) : ""));
    cell_detail("options", row->options[0] != '\0' ? row->options : "default");
    cell_text("figure", figure_names[rule->figure]);
    cell_number("pqpool", ours->median.of[rule->figure] / unit);
    cell_text("peer", rival != 0 ? held->setups[rival].driver->title : "-");
    cell_number("theirs", rival != 0 ? theirs->median.of[rule->figure] / unit : NAN);
    cell_number("ratio", ratio);
    cell_text("by_round", isnan(ratio) ? "-" : spread_of(rule, ours, theirs, rounds));
    cell_text("target", format("%s %g", is_wait ? "<" : ">=", rule->target));
    cell_text("verdict", absent ? "no peer" : isnan(ratio) ? "failed" : met ? "met" : "MISSED");
    row_end();
}

static void report_contenders(const target *row, const contest *held) {
    for (int i = 0; i < held->count; i++) {
        const figures *found = &held->outcomes[i].median;
        cell_text("row", row->name);
        cell_text("pool", setup_title(&held->setups[i]));
        cell_number("per_second", found->of[RATE]);
        report_latencies(found);
        row_end();
    }
}

void run_targets(const settings *asked) {
    static contest contests[COUNT_OF(targets)];
    table_begin("targets", "Targets",
                format("%d connections. The ratio is pqpool's figure over the peer's.",
                       DEFAULT_CONNECTIONS));
    for (int i = 0; i < COUNT_OF(targets); i++) {
        const target *row = &targets[i];
        if (listed(asked->only, row->name)) {
            hold_contest(asked, row, &contests[i]);
            for (int each = 0; each < MOST_CHECKS && row->checks[each].target > 0; each++) {
                report_check(row, &row->checks[each], &contests[i], asked->timing.rounds);
            }
        }
    }
    table_end();

    table_begin("contenders", "Every contender in those rows",
                "Latency is the borrow's, but the whole call's for pqpool_exec. In the empty rows "
                "it is sampled, and includes one clock reading.");
    for (int i = 0; i < COUNT_OF(targets); i++) {
        report_contenders(&targets[i], &contests[i]);
    }
    table_end();
}
