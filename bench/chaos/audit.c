#include "audit.h"

#include "basics.h"
#include "count_of.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    /* Generous, as servers and tellers share the cores: this looks for hangs, not for lateness. */
    DEADLINE_SLACK_MS = 2000,
    HEAP_SLACK_KB = 512,
    IN_FLIGHT_SLACK = 8, /* connects and cancels come and go; audit_leftovers is exact */
    SETTLE_MS = 15000,
};

bool finding(bool good, const char *pattern, ...) {
    va_list arguments;
    va_start(arguments, pattern);
    printf("  %-4s  ", good ? "ok" : "FAIL");
    vprintf(pattern, arguments);
    putchar('\n');
    va_end(arguments);
    return good;
}

static bool audit_ledger(const site *servers, tellers *staff) {
    const teller_counts told = tellers_count(staff);
    int present[TRANSFER_OUTCOMES] = {0};
    int repeated = 0;
    PGresult *rows = site_query(servers, "SELECT id, count(*) > 1 FROM ledger GROUP BY id");
    for (int row = 0; row < PQntuples(rows); row++) {
        present[tellers_outcome(staff, (int)strtol(PQgetvalue(rows, row, 0), NULL, 10))]++;
        repeated += *PQgetvalue(rows, row, 1) == 't';
    }
    PQclear(rows);

    const int acknowledged = told.ended[TRANSFER_ACKNOWLEDGED];
    bool good = finding(acknowledged > 0 && present[TRANSFER_ACKNOWLEDGED] == acknowledged,
                        "%d of %d acknowledged transfers are present",
                        present[TRANSFER_ACKNOWLEDGED], acknowledged);
    good &= finding(present[TRANSFER_FAILED] == 0,
                    "%d of %d failed transfers are present (and %d of %d uncertain ones)",
                    present[TRANSFER_FAILED], told.ended[TRANSFER_FAILED],
                    present[TRANSFER_UNCERTAIN], told.ended[TRANSFER_UNCERTAIN]);
    good &= finding(repeated == 0, "%d transfers were made twice", repeated);
    return good;
}

bool audit_money(const site *servers, tellers *staff) {
    const int64_t opening = (int64_t)ACCOUNTS * OPENING_BALANCE;
    const int64_t total = site_query_number(servers, "SELECT sum(balance) FROM accounts");
    const int64_t unexplained = site_query_number(
        servers, "SELECT count(*) FROM accounts LEFT JOIN ("
                 "  SELECT account, sum(change) AS change FROM ledger,"
                 "    LATERAL (VALUES (payer, -amount), (payee, amount)) side (account, change)"
                 "  GROUP BY account) moved ON account = id "
                 "WHERE balance - coalesce(change, 0) <> " PQPOOL_QUOTE_VALUE(OPENING_BALANCE));
    bool good = audit_ledger(servers, staff);
    good &= finding(total == opening && unexplained == 0,
                    "the accounts hold %" PRId64 " of %" PRId64 "; %" PRId64
                    " disagree with the ledger",
                    total, opening, unexplained);
    return good;
}

bool audit_calls(tellers *staff) {
    const teller_counts told = tellers_count(staff);
    bool good = finding(told.longest_ms < TELLER_DEADLINE_MS + DEADLINE_SLACK_MS,
                        "no hang: the longest transfer took %d ms, with a deadline of %d ms",
                        told.longest_ms, TELLER_DEADLINE_MS);
    good &= finding(told.surprises == 0, "%d calls gave a status that no fault explains",
                    told.surprises);
    return good;
}

/* Workers report closes after the fact, so the books may take a moment to meet. */
static pqpool_stats settled_stats(pqpool *pool, const event_counts *events) {
    const int64_t give_up_ms = now_whole_ms() + SETTLE_MS;
    pqpool_stats stats;
    do {
        pause_ms(50);
        pqpool_get_stats(pool, &stats, sizeof stats);
    } while ((stats.connecting > 0 || events->seen[PQPOOL_EVENT_CLOSED] < stats.created) &&
             now_whole_ms() < give_up_ms);
    return stats;
}

bool audit_counters(pqpool *pool, const event_counts *events, tellers *staff) {
    const pqpool_stats stats = settled_stats(pool, events);
    uint64_t closed_with_reason = 0;
    for (int reason = 0; reason < PQPOOL_CLOSE_REASON_COUNT; reason++) {
        closed_with_reason += stats.closed_by[reason];
    }
    const uint64_t failed_acquires = stats.timeouts + stats.refusals;
    const struct {
        const char *name;
        uint64_t left, right;
    } sums[] = {
        {"borrows = acquire events", stats.borrows, events->seen[PQPOOL_EVENT_ACQUIRED]},
        {"borrows = release events", stats.borrows, events->seen[PQPOOL_EVENT_RELEASED]},
        {"borrows = waits measured", stats.borrows, stats.wait.count},
        {"timeouts + refusals = failure events", failed_acquires,
         events->seen[PQPOOL_EVENT_ACQUIRE_FAILED]},
        {"created = connect events", stats.created, events->seen[PQPOOL_EVENT_CONNECTED]},
        {"created = connects measured", stats.created, stats.connect.count},
        {"created = closed", stats.created, stats.closed},
        {"closed = close events", stats.closed, events->seen[PQPOOL_EVENT_CLOSED]},
        {"closed = closes by reason", stats.closed, closed_with_reason},
        {"connect failures = their events", stats.connect_failures,
         events->seen[PQPOOL_EVENT_CONNECT_FAILED]},
        {"nothing is open, lent, idle or waiting",
         stats.total + stats.active + stats.idle + stats.waiting + stats.connecting, 0},
    };
    bool good = true;
    for (int index = 0; index < COUNT_OF(sums); index++) {
        if (sums[index].left != sums[index].right) {
            good = finding(false, "%s: %" PRIu64 " against %" PRIu64, sums[index].name,
                           sums[index].left, sums[index].right);
        }
    }
    /* A call that is tried again may borrow twice. */
    const int calls = tellers_count(staff).begun;
    return finding(good && stats.borrows + failed_acquires >= (uint64_t)calls,
                   "counters add up: %d calls, %" PRIu64 " borrows, %" PRIu64 " timeouts, %" PRIu64
                   " refusals, %" PRIu64 " connections opened and %" PRIu64 " closed",
                   calls, stats.borrows, stats.timeouts, stats.refusals, stats.created,
                   stats.closed);
}

static bool audit_gauge(const char *name, int64_t early, int64_t late, int64_t slack) {
    return finding(late <= early + slack,
                   "flat %s: at most %" PRId64 " early, down to %" PRId64 " late", name, early,
                   late);
}

bool audit_trend(const trend *use) {
    const gauges early = use->early_high;
    const gauges late = use->late_low;
    bool good = audit_gauge("descriptors", early.descriptors, late.descriptors, IN_FLIGHT_SLACK);
    good &= audit_gauge("threads", early.threads, late.threads, IN_FLIGHT_SLACK);
    if (early.heap_kb > 0) {
        good &= audit_gauge("heap (kB)", early.heap_kb, late.heap_kb, HEAP_SLACK_KB);
    }
    return good;
}

bool audit_leftovers(gauges before) {
    const int64_t give_up_ms = now_whole_ms() + SETTLE_MS;
    gauges after;
    bool clean;
    do {
        pause_ms(50);
        after = gauges_read();
        clean = after.descriptors <= before.descriptors && after.threads <= before.threads;
    } while (!clean && now_whole_ms() < give_up_ms);
    return finding(clean, "the freed pool left %" PRId64 " descriptors and %" PRId64 " threads",
                   after.descriptors - before.descriptors, after.threads - before.threads);
}
