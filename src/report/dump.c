/* The report for people. It is written under the lock, so its parts agree. */
#include "core/growth.h"
#include "pool/explain.h"
#include "pool/stats.h"
#include "report/output.h"

#include <inttypes.h>

enum { WAITERS_SHOWN = 20, LINE_SIZE = 256 };

/* Near full use, waits grow without bound. */
#define COMFORTABLE_USE 0.8

typedef struct {
    char text[LINE_SIZE];
} flat_text;

static flat_text flat(const char *text) {
    flat_text out = {""};
    text_append(out.text, sizeof out.text, "%s", text ? text : "");
    text_flatten(out.text);
    return out;
}

static const char *state_name(const slot *record) {
    switch (state_of(record)) {
    case SLOT_WORKING:
        return record->counted ? "validating" : "connecting";
    case SLOT_TENDED:
        return record->reply_pending ? "resetting" : "validating";
    case SLOT_IDLE:
        return record->reply_pending ? "resetting" : "idle";
    case SLOT_PARKED:
        return "idle";
    case SLOT_LENT:
        return "active";
    case SLOT_REVOKED:
        return "revoked";
    case SLOT_CLOSING:
        return "closing";
    default:
        return NULL;
    }
}

static void write_connections(FILE *stream, const pqpool *pool, nanos now) {
    fprintf(stream, "\n%6s  %-10s  %-22s %8s %10s %10s  %s\n", "id", "state", "host", "pid", "age",
            "uses", "holder");
    for (slot *record = pool->core.slots; record; record = record->next_in_pool) {
        const connection *const conn = connection_of(record);
        const char *const state = state_name(record);
        if (!state) {
            continue;
        }
        fprintf(stream, "%6" PRIu64 "  %-10s  %-22s %8d %10s %10" PRIu64, conn->id, state,
                flat(record->host).text, conn->backend_pid,
                format_duration(now - record->born_at).text, record->uses);
        if (slot_has_holder(record) || state_of(record) == SLOT_REVOKED) {
            fprintf(stream, "  %s", explain_holder(conn, now).text);
        }
        fputc('\n', stream);
    }
}

static void write_queues(FILE *stream, const core *state, nanos now) {
    LIST_EACH (node, &state->attempts) {
        const attempt *const connect = attempt_of(node);
        fprintf(stream, "connecting: %s for %s%s\n",
                flat(connect->host[0] ? connect->host : "(no host yet)").text,
                format_duration(now - connect->started_at).text,
                connect->stalled ? ", silent" : "");
    }
    fprintf(stream, "\nwaiters: %zu\n", state->admission.waiters.count);
    list_node *node = state->admission.waiters.first;
    for (int shown = 0; node && shown < WAITERS_SHOWN; shown++, node = node->next) {
        const waiter *const caller = waiter_of(node);
        fprintf(stream, "  %s, waiting %s%s\n", flat(caller->site).text,
                format_duration(now - caller->arrived_at).text,
                caller->from_loop ? " (event loop)" : "");
    }
    if (node) {
        fprintf(stream, "  and %zu more\n", state->admission.waiters.count - WAITERS_SHOWN);
    }
    if (state->outage.last.status == PQPOOL_OK) {
        fputs("last connect error: none\n", stream);
    } else {
        fprintf(stream, "last connect error, %s ago: %s\n",
                format_duration(now - state->outage.last_at).text, state->outage.last.message);
    }
}

/* Little's law: connections in use = borrows a second x time held. */
static void write_sizing(FILE *stream, const pqpool *pool, const pqpool_stats *stats, nanos now) {
    const usage_sample *const since = &pool->usage[0];
    const double window = (double)max_of(now - since->at, 1);
    const uint64_t borrows = stats->borrows - since->borrows;
    const uint64_t held_ns = stats->hold.sum_ns - since->held_ns;
    double in_use = (double)held_ns / window;
    for (const slot *record = pool->core.slots; record; record = record->next_in_pool) {
        if (slot_has_holder(record)) {
            in_use += (double)(now - max_of(record->lent_at, since->at)) / window;
        }
    }
    fprintf(stream,
            "last %s: %.1f borrows/s x %s mean hold, plus the leases still out = %.2f in use "
            "on average\n"
            "Little's law suggests max_size=%d or more, to stay under 80 %% in use\n",
            format_duration(now - since->at).text, (double)borrows * (double)SECOND / window,
            format_duration(borrows ? (nanos)(held_ns / borrows) : 0).text, in_use,
            (int)(in_use / COMFORTABLE_USE) + 1);
    if (stats->active >= stats->max_size) {
        fputs("but every connection is in use now; see the holders above\n", stream);
    }
}

char *pqpool_dump(pqpool *pool, pqpool_error *err) {
    if (!pool) {
        error_required(err, "pool");
        return NULL;
    }
    output out;
    if (output_open(&out)) {
        pool_lock(pool);
        const nanos now = clock_now();
        const pqpool_stats stats = stats_gather(pool);
        fprintf(out.stream,
                "pool \"%s\"%s: %" PRIu64 " active, %" PRIu64 " idle, %" PRIu64
                " connecting, %" PRIu64 " waiting, max_size=%" PRIu64 "\n",
                flat(pool->config.options.name).text,
                pool->core.closed ? " (closed)"
                : stats.suspended ? " (suspended)"
                                  : "",
                stats.active, stats.idle, stats.connecting, stats.waiting, stats.max_size);
        write_connections(out.stream, pool, now);
        write_queues(out.stream, &pool->core, now);
        write_sizing(out.stream, pool, &stats, now);
        pool_unlock(pool);
    }
    return output_close(&out, err);
}
