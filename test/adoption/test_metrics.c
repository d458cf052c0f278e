/* pqpool_metrics says what the stats say, in a form that Prometheus accepts. */
#include "fixtures.h"
#include "program.h"
#include "reports.h"

#include <stdlib.h>

static double value_of(const char *metrics, const char *name, const char *more_labels) {
    const char *line = line_with(metrics, format("pqpool_%s{pool=\"app\"%s} ", name, more_labels));
    return strtod(strrchr(line, ' '), NULL);
}

static void assert_histogram(const char *metrics, const char *name,
                             const pqpool_histogram *expected) {
    const char *line = metrics;
    uint64_t so_far = 0;
    for (int i = 0; i < PQPOOL_BUCKETS; i++) {
        const char *start = format("pqpool_%s_seconds_bucket{pool=\"app\",le=\"", name);
        line = strstr(line, start);
        ck_assert_ptr_nonnull(line);
        line += strlen(start);
        if (i < PQPOOL_BUCKETS - 1) {
            ck_assert_double_eq_tol(strtod(line, NULL) * 1e9, (double)pqpool_bucket_bound_ns(i), 1);
        } else {
            ck_assert_mem_eq(line, "+Inf\"", 5);
        }
        so_far += expected->buckets[i];
        ck_assert_uint_eq(strtoull(strchr(line, ' '), NULL, 10), so_far);
    }
    ck_assert_double_eq(value_of(metrics, format("%s_seconds_count", name), ""), (double)so_far);
    ck_assert_double_eq_tol(value_of(metrics, format("%s_seconds_sum", name), ""),
                            (double)expected->sum_ns / 1e9, 1e-6);
}

/* Leaves most numbers different from each other, so that two swapped metrics would show. */
static void make_history(pqpool *pool) {
    for (int i = 0; i < 13; i++) {
        pqpool_lease lease = borrow(pool);
        run_sql(lease.conn, i < 7 ? "BEGIN" : "SELECT 1");
        i < 12 ? pqpool_release(&lease) : pqpool_discard(&lease);
    }
    WAIT_UNTIL(stats_of(pool).closed == 1 && stats_of(pool).idle == 5);
}

START_TEST(every_value_equals_its_stat) {
    pqpool *pool =
        open_logged_pool(test_conninfo(), "name=app max_size=5 min_idle=5 max_waiters=4");
    make_history(pool);
    pqpool_lease held[] = {borrow(pool), borrow(pool)};
    pqpool_suspend(pool);
    pqpool_loop *loop = pqpool_loop_open(pool, NULL);
    for (int i = 0; i < 8 + 4 + 9; i++) {
        pqpool_loop_acquire(loop, i < 8 ? 0 : PQPOOL_FOREVER, NULL, NULL, NULL);
    }

    const char *metrics = metrics_of(&pool, 1);
    const struct {
        const char *name;
        const char *labels;
        double value;
    } expected[] = {{"max_size", "", 5},
                    {"connections", ",state=\"active\"", 2},
                    {"connections", ",state=\"idle\"", 3},
                    {"connections", ",state=\"connecting\"", 0},
                    {"waiters", "", 4},
                    {"suspended", "", 1},
                    {"server_unreachable", "", 0},
                    {"borrows_total", "", 15},
                    {"timeouts_total", "", 8},
                    {"refusals_total", "", 9},
                    {"connects_total", "", 6},
                    {"connect_failures_total", "", 0},
                    {"resets_total", "", 12},
                    {"rollbacks_total", "", 7},
                    {"leaks_total", "", 0},
                    {"validations_total", "", 0},
#define CLOSES(reason, text)                                                                       \
    {"closes_total", ",reason=\"" text "\"", (reason) == PQPOOL_CLOSE_DISCARDED},
                    PQPOOL_CLOSE_REASONS(CLOSES)};
    for (int i = 0; i < COUNT_OF(expected); i++) {
        const double value = value_of(metrics, expected[i].name, expected[i].labels);
        ck_assert_msg(value == expected[i].value, "%s%s is %g", expected[i].name,
                      expected[i].labels, value);
    }
    const pqpool_stats stats = stats_of(pool);
    assert_histogram(metrics, "wait", &stats.wait);
    assert_histogram(metrics, "hold", &stats.hold);
    assert_histogram(metrics, "connect", &stats.connect);
    pqpool_loop_free(loop);
    pqpool_release(&held[0]);
    pqpool_release(&held[1]);
    close_pool(pool);
}
END_TEST

static pqpool *open_named(const char *name) {
    pqpool_error err;
    pqpool_config *config = pqpool_config_new();
    ASSERT_GIVES(pqpool_config_set(config, "name", name, &err), PQPOOL_OK, err);
    ASSERT_GIVES(pqpool_config_set(config, "min_idle", "0", &err), PQPOOL_OK, err);
    pqpool *pool = pqpool_create(config, &err);
    ck_assert_msg(pool != NULL, "%s", err.message);
    pqpool_config_free(config);
    return pool;
}

static const struct {
    const char *name;
    const char *label; /* NULL where any valid text will do */
} names[] = {
    {"plain", "plain"},
    {"a\"} 1\nforged{x=\"", "a\\\"} 1\\nforged{x=\\\""},
    {"back\\slash\\", "back\\\\slash\\\\"},
    {"%s%n café 池", "%s%n café 池"},
    {"latin1 caf\xe9", NULL},
    {"cut \xe6\xb1", NULL},
    {"surrogate \xed\xa0\x80 overlong \xc0\xaf beyond \xf4\x90\x80\x80", NULL},
    {"\r\t\x1b[2J", NULL},
};

static const char *metrics_of_awkward_names(void) {
    pqpool *pools[COUNT_OF(names)];
    for (int i = 0; i < COUNT_OF(names); i++) {
        pools[i] = open_named(names[i].name);
    }
    const char *metrics = metrics_of(pools, COUNT_OF(names));
    for (int i = 0; i < COUNT_OF(names); i++) {
        close_pool(pools[i]);
    }
    return metrics;
}

START_TEST(any_name_stays_inside_its_label) {
    const char *metrics = metrics_of_awkward_names();
    for (int i = 0; i < COUNT_OF(names); i++) {
        if (names[i].label != NULL) {
            line_with(metrics, format("\npqpool_max_size{pool=\"%s\"} 10\n", names[i].label));
        }
    }
    ck_assert_ptr_null(strstr(metrics, "\nforged"));
}
END_TEST

START_TEST(promtool_accepts_one_pool_or_many) {
    pqpool *pool = open_pool(test_conninfo(), "");
    exec_ok(pool, "SELECT 1");
    program_run(COMMAND("promtool", "check", "metrics"), metrics_of(&pool, 1));
    program_run(COMMAND("promtool", "check", "metrics"), metrics_of_awkward_names());
    close_pool(pool);
}
END_TEST

/* Prometheus drops a whole scrape that holds one series twice. */
START_TEST(names_that_would_give_the_same_label_are_refused) {
    pqpool *pools[] = {open_named("twin"), open_named("caf\xe8"), open_named("twin"),
                       open_named("caf\xe9")};
    pqpool_error err;
    ck_assert_ptr_null(pqpool_metrics(pools, 3, &err));
    ck_assert_int_eq(err.status, PQPOOL_EMISUSE);
    ASSERT_CONTAINS(err.message, "twin");
    ck_assert_ptr_null(pqpool_metrics(&pools[1], 3, &err));
    ck_assert_int_eq(err.status, PQPOOL_EMISUSE);
    ck_assert_ptr_null(pqpool_metrics((pqpool *[]){pools[0], NULL}, 2, &err));
    ck_assert_int_eq(err.status, PQPOOL_EMISUSE);
    for (int i = 0; i < COUNT_OF(pools); i++) {
        close_pool(pools[i]);
    }
}
END_TEST

START_TEST(the_alert_rules_use_only_metrics_that_exist) {
    pqpool *pool = open_named("app");
    const char *metrics = metrics_of(&pool, 1);
    const char *rules = file_text(SOURCE_ROOT "/contrib/prometheus/alerts.yml");
    int used = 0;
    for (const char *at = strstr(rules, "pqpool_"); at != NULL; at = strstr(at + 1, "pqpool_")) {
        const int length = (int)strspn(at, "abcdefghijklmnopqrstuvwxyz_");
        if (at[length] != '(') {
            line_with(metrics, format("# TYPE %.*s ", length, at));
            used++;
        }
    }
    ck_assert_int_ge(used, 5);
    close_pool(pool);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("metrics");
    TCase *tests = test_case(suite, "metrics");
    tcase_add_test(tests, every_value_equals_its_stat);
    tcase_add_test(tests, any_name_stays_inside_its_label);
    tcase_add_test(tests, names_that_would_give_the_same_label_are_refused);
    tcase_add_test(tests, the_alert_rules_use_only_metrics_that_exist);
    if (HAVE_PROMTOOL) {
        tcase_add_test(tests, promtool_accepts_one_pool_or_many);
    } else {
        test_skip("promtool check metrics", "promtool is not installed");
    }
    return suite;
}
