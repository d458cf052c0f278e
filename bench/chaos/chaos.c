#include "chaos.h"

#include "audit.h"
#include "basics.h"
#include "faults.h"
#include "idle_hooks.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

enum { THREADS_PER_CONNECTION = 4, MOST_CONNECTIONS = 32, HEAL_LIMIT_MS = 15000, CALM_MS = 200 };

typedef struct {
    victim target;
    tellers *staff;
    int64_t began_ms;
    int64_t duration_ms;
    int faults;
    int64_t slowest_heal_ms;
    trend use;
} soak;

static void count_event(void *context, const pqpool_event *event) {
    event_counts *events = context;
    atomic_fetch_add_explicit(&events->seen[event->kind], 1, memory_order_relaxed);
}

static pqpool *open_observed_pool(const site *servers, int max_size, event_counts *events) {
    char options[128];
    snprintf(options, sizeof options,
             "name=chaos max_size=%d acquire_timeout=%dms statement_cache=8", max_size,
             TELLER_DEADLINE_MS);
    const pqpool_hooks hooks = {
        .context = events, .observe = count_event, .on_notice = ignore_notice, .log = ignore_log};
    pqpool_error error = {.message = "out of memory"};
    pqpool *pool = NULL;
    pqpool_config *config = pqpool_config_new();
    if (config != NULL &&
        pqpool_config_set(config, "conninfo", servers->conninfo, &error) == PQPOOL_OK &&
        pqpool_config_parse(config, options, &error) == PQPOOL_OK) {
        pqpool_config_set_hooks(config, &hooks);
        pool = pqpool_create(config, &error);
    }
    pqpool_config_free(config);
    if (pool == NULL || pqpool_wait_ready(pool, HEAL_LIMIT_MS, &error) != PQPOOL_OK) {
        errx(EXIT_FAILURE, "%s", error.message);
    }
    return pool;
}

static void print_pool(pqpool *pool) {
    char *dump = pqpool_dump(pool, NULL);
    puts(dump != NULL ? dump : "out of memory");
    free(dump);
}

/* Healed: more transfers are acknowledged than were in flight, and the old primary is left. */
static int64_t time_healing(const soak *run) {
    const int64_t began_ms = now_whole_ms();
    const int goal =
        tellers_count(run->staff).ended[TRANSFER_ACKNOWLEDGED] + run->target.max_size + 1;
    while (tellers_count(run->staff).ended[TRANSFER_ACKNOWLEDGED] < goal ||
           proxy_count(run->target.servers->standby.link).open > 0) {
        if (now_whole_ms() - began_ms >= HEAL_LIMIT_MS) {
            print_pool(run->target.pool);
            break;
        }
        pause_ms(5);
    }
    return now_whole_ms() - began_ms;
}

/* Early is the first round of faults, and late the last quarter of the run. */
static void follow_trend(soak *run, gauges now) {
    if (run->faults <= FAULT_KINDS) {
        run->use.early_high = gauges_higher(run->use.early_high, now);
    } else if (run->faults == FAULT_KINDS + 1 ||
               now_whole_ms() - run->began_ms < run->duration_ms * 3 / 4) {
        run->use.late_low = now;
    } else {
        run->use.late_low = gauges_lower(run->use.late_low, now);
    }
}

static void suffer(soak *run, const fault *trouble) {
    const teller_counts before = tellers_count(run->staff);
    const int64_t struck_ms = now_whole_ms();
    trouble->strike(&run->target);
    const int64_t lasted_ms = now_whole_ms() - struck_ms;
    const int64_t healed_ms = time_healing(run);
    if (trouble->repair != NULL) {
        trouble->repair(&run->target);
    }
    pause_ms(CALM_MS);

    run->faults++;
    run->slowest_heal_ms = MAX(run->slowest_heal_ms, healed_ms);
    const gauges now = gauges_read();
    follow_trend(run, now);
    const teller_counts after = tellers_count(run->staff);
    printf("%7.1f  %-18s %7" PRId64 " %7" PRId64, (double)(struck_ms - run->began_ms) / 1000,
           trouble->name, lasted_ms, healed_ms);
    for (int outcome = 0; outcome < TRANSFER_OUTCOMES; outcome++) {
        printf(" %9d", after.ended[outcome] - before.ended[outcome]);
    }
    printf(" %8" PRId64 " %5" PRId64 "\n", now.heap_kb, now.descriptors);
    fflush(stdout);
}

static void run_faults(soak *run) {
    printf("%7s  %-18s %7s %7s %9s %9s %9s %8s %5s\n", "at s", "fault", "for ms", "heal ms",
           "committed", "failed", "uncertain", "heap kB", "fds");
    pause_ms(CALM_MS);
    fault deck[FAULT_KINDS];
    while (run->slowest_heal_ms < HEAL_LIMIT_MS &&
           (run->faults < FAULT_KINDS || now_whole_ms() - run->began_ms < run->duration_ms)) {
        if (run->faults % FAULT_KINDS == 0) {
            faults_shuffle(deck, &run->target.luck);
        }
        suffer(run, &deck[run->faults % FAULT_KINDS]);
    }
}

/* Stops the tellers and closes the pool on the way. */
static bool judge(const soak *run, const event_counts *events) {
    pqpool *pool = run->target.pool;
    if (!tellers_stop(run->staff)) {
        print_pool(pool);
        errx(EXIT_FAILURE, "FAIL: a transfer hangs");
    }
    puts("\nVerdict");
    bool good = finding(run->slowest_heal_ms < HEAL_LIMIT_MS,
                        "healed after each of %d faults, at worst in %" PRId64 " ms", run->faults,
                        run->slowest_heal_ms);
    good &= finding(pqpool_close(pool, HEAL_LIMIT_MS) == PQPOOL_OK, "every lease came back");
    good &= audit_money(run->target.servers, run->staff);
    good &= audit_calls(run->staff);
    good &= audit_counters(pool, events, run->staff);
    if (run->faults > FAULT_KINDS) {
        good &= audit_trend(&run->use);
    }
    return good;
}

int chaos_run(int threads, int duration_s, uint64_t seed) {
    if (threads < 1 || duration_s < 1) {
        warnx("the chaos run needs at least one thread and one second");
        return EXIT_FAILURE;
    }
    const int max_size = MIN(MAX(threads / THREADS_PER_CONNECTION, 2), MOST_CONNECTIONS);
    printf("Chaos: %d threads on %d connections for %d s, seed %" PRIu64 "\n\n", threads, max_size,
           duration_s, seed);
    fflush(stdout);
    site servers = site_create();
    cluster_sql(servers.primary.server, BANK_SCHEMA);
    const gauges before = gauges_read();

    event_counts events = {0};
    pqpool *pool = open_observed_pool(&servers, max_size, &events);
    soak run = {
        .target = {&servers, pool, max_size, dice_from(seed)},
        .staff = tellers_start(pool, threads, duration_s, seed),
        .began_ms = now_whole_ms(),
        .duration_ms = (int64_t)duration_s * 1000,
    };
    run_faults(&run);
    bool good = judge(&run, &events);
    tellers_free(run.staff);
    pqpool_free(pool);
    good &= audit_leftovers(before);
    site_destroy(&servers);
    puts(good ? "PASS" : "FAIL");
    return good ? EXIT_SUCCESS : EXIT_FAILURE;
}
