/* Prometheus's text format. */
#include "pool/pool.h"
#include "report/output.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    char label[(size_t)2 * NAME_SIZE + sizeof "pool=\"\""];
    pqpool_stats stats;
} scrape;

typedef enum {
    VALUE_NUMBER,
    VALUE_FLAG,
    VALUE_BY_STATE,
    VALUE_BY_REASON,
    VALUE_HISTOGRAM
} value_shape;

typedef struct {
    const char *name;
    const char *type;
    value_shape shape;
    size_t offset;
    const char *help;
} metric;

#define AT(field) offsetof(pqpool_stats, field)
#define GAUGE(name, shape, field, help)                                                            \
    { "pqpool_" name, "gauge", shape, AT(field), help }
#define COUNTER(name, shape, field, help)                                                          \
    { "pqpool_" name "_total", "counter", shape, AT(field), help }
#define HISTOGRAM(field, help)                                                                     \
    { "pqpool_" #field "_seconds", "histogram", VALUE_HISTOGRAM, AT(field), help }

static const metric METRICS[] = {
    GAUGE("max_size", VALUE_NUMBER, max_size, "Most connections that the pool may hold."),
    GAUGE("connections", VALUE_BY_STATE, total, "Connections by state."),
    GAUGE("waiters", VALUE_NUMBER, waiting, "Callers in the queue."),
    GAUGE("suspended", VALUE_FLAG, suspended, "1 while the pool is suspended."),
    GAUGE("server_unreachable", VALUE_FLAG, unreachable,
          "1 while connects fail and no connection is alive."),
    COUNTER("borrows", VALUE_NUMBER, borrows, "Leases granted."),
    COUNTER("timeouts", VALUE_NUMBER, timeouts, "Acquires that reached their deadline."),
    COUNTER("refusals", VALUE_NUMBER, refusals, "Acquires failed before their deadline."),
    COUNTER("connects", VALUE_NUMBER, created, "Connections opened."),
    COUNTER("connect_failures", VALUE_NUMBER, connect_failures, "Connect attempts that failed."),
    COUNTER("closes", VALUE_BY_REASON, closed_by, "Connections closed, by reason."),
    COUNTER("resets", VALUE_NUMBER, resets, "Leases followed by a session reset."),
    COUNTER("rollbacks", VALUE_NUMBER, rollbacks, "Transactions that a borrower left open."),
    COUNTER("leaks", VALUE_NUMBER, leaks, "Leases that outlived leak_warning."),
    COUNTER("validations", VALUE_NUMBER, validations, "Background validations begun."),
    HISTOGRAM(wait, "Time from asking for a connection to getting it."),
    HISTOGRAM(hold, "Length of leases."),
    HISTOGRAM(connect, "Time to open and set up a connection."),
};

typedef struct {
    char text[32];
} seconds_text;

/* Not %g, whose decimal point follows the locale. */
static seconds_text as_seconds(uint64_t duration_ns) {
    seconds_text out;
    int end = snprintf(out.text, sizeof out.text, "%" PRIu64 ".%09" PRIu64, duration_ns / SECOND,
                       duration_ns % SECOND);
    while (out.text[end - 1] == '0') {
        end--;
    }
    out.text[out.text[end - 1] == '.' ? end - 1 : end] = '\0';
    return out;
}

static void write_labelled(FILE *stream, const char *name, const scrape *pool, const char *key,
                           const char *value, uint64_t number) {
    fprintf(stream, "%s{%s,%s=\"%s\"} %" PRIu64 "\n", name, pool->label, key, value, number);
}

static void write_histogram(FILE *stream, const char *name, const scrape *pool,
                            const pqpool_histogram *counts) {
    uint64_t so_far = 0;
    for (int i = 0; i < PQPOOL_BUCKETS; i++) {
        const seconds_text bound = as_seconds(pqpool_bucket_bound_ns(i));
        so_far += counts->buckets[i];
        fputs(name, stream);
        write_labelled(stream, "_bucket", pool, "le", i < PQPOOL_BUCKETS - 1 ? bound.text : "+Inf",
                       so_far);
    }
    fprintf(stream, "%s_sum{%s} %s\n", name, pool->label, as_seconds(counts->sum_ns).text);
    fprintf(stream, "%s_count{%s} %" PRIu64 "\n", name, pool->label, counts->count);
}

static void write_values(FILE *stream, const metric *about, const scrape *pool) {
#define REASON_NAME(reason, text) text,
    static const char *const REASONS[] = {PQPOOL_CLOSE_REASONS(REASON_NAME)};
    const pqpool_stats *const stats = &pool->stats;
    const void *const field = (const char *)stats + about->offset;
    switch (about->shape) {
    case VALUE_NUMBER:
    case VALUE_FLAG:
        fprintf(stream, "%s{%s} %" PRIu64 "\n", about->name, pool->label,
                about->shape == VALUE_FLAG ? *(const bool *)field : *(const uint64_t *)field);
        break;
    case VALUE_BY_STATE:
        write_labelled(stream, about->name, pool, "state", "active", stats->active);
        write_labelled(stream, about->name, pool, "state", "idle", stats->idle);
        write_labelled(stream, about->name, pool, "state", "connecting", stats->connecting);
        break;
    case VALUE_BY_REASON:
        for (size_t i = 0; i < COUNT_OF(REASONS); i++) {
            write_labelled(stream, about->name, pool, "reason", REASONS[i], stats->closed_by[i]);
        }
        break;
    case VALUE_HISTOGRAM:
        write_histogram(stream, about->name, pool, field);
        break;
    }
}

static void make_label(scrape *pool, const char *name) {
    text_append(pool->label, sizeof pool->label, "pool=\"");
    for (; *name; name++) {
        const bool other_control = (unsigned char)*name < ' ' && *name != '\n';
        text_append(pool->label, sizeof pool->label, strchr("\\\"\n", *name) ? "\\%c" : "%c",
                    *name == '\n'   ? 'n'
                    : other_control ? '?'
                                    : *name);
    }
    text_append(pool->label, sizeof pool->label, "\"");
    text_mend_utf8(pool->label);
}

static pqpool_status scrape_all(pqpool *const *pools, size_t count, scrape *scrapes,
                                pqpool_error *err) {
    for (size_t i = 0; i < count; i++) {
        if (!pools || !pools[i]) {
            return error_required(err, "pools");
        }
        make_label(&scrapes[i], pools[i]->config.options.name);
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (strcmp(scrapes[earlier].label, scrapes[i].label) == 0) {
                return error_set(err, PQPOOL_EMISUSE,
                                 "two pools have %s; give each its own name option",
                                 scrapes[i].label);
            }
        }
        pqpool_get_stats(pools[i], &scrapes[i].stats, sizeof scrapes[i].stats);
    }
    return PQPOOL_OK;
}

char *pqpool_metrics(pqpool *const *pools, size_t count, pqpool_error *err) {
    scrape *const scrapes = calloc(count + 1, sizeof *scrapes);
    if ((scrapes ? scrape_all(pools, count, scrapes, err) : error_no_memory(err)) != PQPOOL_OK) {
        free(scrapes);
        return NULL;
    }
    output out;
    if (output_open(&out) && scrapes) {
        for (const metric *about = METRICS; about < METRICS + COUNT_OF(METRICS); about++) {
            fprintf(out.stream, "# HELP %s %s\n# TYPE %s %s\n", about->name, about->help,
                    about->name, about->type);
            for (size_t i = 0; i < count; i++) {
                write_values(out.stream, about, &scrapes[i]);
            }
        }
    }
    free(scrapes);
    return output_close(&out, err);
}
