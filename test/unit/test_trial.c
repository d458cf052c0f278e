/* When the statement cache rests, with made-up times. */
#include "base/macros.h"
#include "harness.h"
#include "session/trial.h"

/* The time of one call in each of a cache's states. */
typedef struct {
    size_t statements;
    nanos resting_us;
    nanos warming_us;
    nanos warm_us;
    int stall_every; /* periods; or 0 */
} costs;

enum { CONNECTIONS = 8, PERIODS = 2000 };

/* Returns the share of the periods in which the cache rested, in percent. */
static int run_periods(cache_trial *trial, costs call) {
    size_t calls = 0;
    int rested = 0;
    for (int period = 0; period < PERIODS; period++) {
        const bool resting = trial_is_resting(trial);
        rested += resting;
        if (call.stall_every > 0 && period % call.stall_every == 0) {
            trial_note(trial, (trial_sample){.took = SECOND});
        }
        for (int i = 0; i < PERIOD_RESETS; i++) {
            calls = resting ? 0 : calls + 1;
            const size_t age = calls / CONNECTIONS;
            const nanos took_us = resting                     ? call.resting_us
                                  : age < 6 * call.statements ? call.warming_us
                                                              : call.warm_us;
            trial_note(trial,
                       (trial_sample){took_us * MICROSECOND, resting ? 0 : call.statements, age});
        }
    }
    return rested * 100 / PERIODS;
}

static const costs cheap_plans = {256, 50, 170, 150, 0};
static const costs costly_plans = {256, 2000, 2120, 150, 0};

static const struct {
    costs call;
    bool pays;
} workloads[] = {
    {{SMALL_CACHE, 50, 500, 500, 0}, true}, /* too small to be doubted */
    {{64, 170, 220, 95, 0}, true},          /* but only once it is warm */
    {{64, 170, 220, 95, 300}, true},        {{256, 2000, 2120, 150, 0}, true},
    {{64, 50, 80, 75, 0}, false},           {{256, 50, 170, 150, 0}, false},
    {{SMALL_CACHE + 1, 0, 0, 0, 0}, false}, /* only leases come now */
};

START_TEST(the_cache_rests_only_where_it_loses) {
    const int rested = run_periods(&(cache_trial){0}, workloads[_i].call);
    if (workloads[_i].pays) {
        ck_assert_int_le(rested, 2);
    } else {
        ck_assert_int_ge(rested, 95);
    }
}
END_TEST

START_TEST(the_verdict_follows_a_change_of_work) {
    cache_trial trial = {0};
    ck_assert_int_ge(run_periods(&trial, cheap_plans), 95);
    ck_assert_int_le(run_periods(&trial, costly_plans), 2);
    ck_assert_int_ge(run_periods(&trial, cheap_plans), 60);
    ck_assert_int_ge(run_periods(&trial, cheap_plans), 95);
}
END_TEST

Suite *test_suite(void) {
    Suite *const suite = suite_create("trial");
    TCase *const all = test_case(suite, "trial");
    tcase_add_loop_test(all, the_cache_rests_only_where_it_loses, 0, COUNT_OF(workloads));
    tcase_add_test(all, the_verdict_follows_a_change_of_work);
    return suite;
}
