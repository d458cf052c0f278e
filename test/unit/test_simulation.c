/* The policy under a fake clock. PQPOOL_TEST_SEED replays one run; PQPOOL_TEST_SEEDS runs more. */
#include "core/control.h"
#include "core/upkeep.h"
#include "harness.h"
#include "world.h"

#include <inttypes.h>
#include <stdlib.h>

enum { STORMY_STEPS = 12000, USUAL_SEEDS = 40 };

static world w;

static void disturb(void) {
    fake_connection *const conn = &w.connections[pick(&w, SLOTS)];
    switch (pick(&w, 10)) {
    case 0:
    case 1:
        w.server = pick(&w, 2) ? SERVER_UP : (server_state)pick(&w, SERVER_STATES);
        break;
    case 2:
        w.options.max_size = 1 + pick(&w, LARGEST_POOL);
        w.options.min_idle = pick(&w, w.options.max_size + 1);
        control_apply(&w.core, w.now);
        break;
    case 3:
        control_suspend(&w.core, pick(&w, 4) == 0, w.now);
        break;
    case 4:
        control_recycle(&w.core, w.now);
        break;
    case 5:
        control_demote(&w.core, "", w.now);
        break;
    case 6:
        control_assign(&w.core, ERRAND_CHECK_ROLE, NULL, w.now);
        break;
    case 7:
        w.now += pick(&w, 3 * SECOND);
        break;
    default:
        for (fake_connection *each = w.connections; each <= conn; each++) {
            each->dead = true;
            if (pick(&w, 2) && state_of(&each->slot) != SLOT_TENDED) {
                upkeep_hang_up(&w.core, &each->slot, w.now);
            }
        }
    }
    world_settle(&w);
}

static void storm(void) {
    for (int step = 0; step < STORMY_STEPS; step++) {
        w.now += pick(&w, 300 * MICROSECOND);
        const int64_t choice = pick(&w, 200);
        if (choice == 0) {
            disturb();
        } else if (choice < 20) {
            step_maintenance(&w);
        } else if (choice < 50) {
            step_dial(&w, &w.dials[pick(&w, 1 + pick(&w, DIALS))]);
        } else if (choice < 60) {
            for (int i = 0; i < SLOTS; i++) {
                step_connection(&w, &w.connections[i]);
            }
        } else {
            step_caller(&w, &w.callers[pick(&w, CALLERS)]);
        }
    }
}

static void require(bool condition, const char *what) {
    ck_assert_msg(condition, "%s; replay with PQPOOL_TEST_SEED=%" PRIu64, what, w.seed);
}

static void run_seed(uint64_t seed) {
    static const char *const OPTIONS[] = {
        "max_size=4 idle_timeout=10s validation_interval=2s",
        "max_size=1 min_idle=0 idle_timeout=10s max_waiters=16 lease_timeout=1s",
        "max_size=8 min_idle=3 idle_timeout=10s order=fifo max_lifetime=5s connect_rate=50",
    };
    world_start(&w, seed, OPTIONS[seed % COUNT_OF(OPTIONS)]);
    w.with_hooks = seed % 2;
    storm();

    w.server = SERVER_UP;
    w.calm = true;
    w.options.max_lifetime = OFF;
    control_suspend(&w.core, false, w.now);
    world_run(&w, 1300 * MILLISECOND, 5 * MILLISECOND);
    const uint64_t failures = w.failures;
    const uint64_t borrows = w.borrows;
    world_run(&w, SECOND, 5 * MILLISECOND);
    require(w.failures == failures, "borrows still fail after the faults have stopped");
    require(w.borrows > borrows + CALLERS, "borrows have stalled");

    w.resting = true;
    world_run(&w, 45 * SECOND, 50 * MILLISECOND);
    const uint64_t attempts = w.attempts;
    world_run(&w, 15 * SECOND, 50 * MILLISECOND);
    require(w.core.admission.waiters.count == 0, "a waiter is left");
    require(w.core.counted == w.options.min_idle, "the pool does not settle at min_idle");
    require(w.attempts == attempts, "the pool reconnects at rest");
    world_end(&w);
}

START_TEST(recovers_from_any_storm) {
    const char *const replay = getenv("PQPOOL_TEST_SEED");
    const char *const count = getenv("PQPOOL_TEST_SEEDS");
    const uint64_t first = replay ? strtoull(replay, NULL, 10) : 1;
    const uint64_t seeds = replay ? 1 : count ? strtoull(count, NULL, 10) : USUAL_SEEDS;
    for (uint64_t seed = first; seed < first + seeds; seed++) {
        run_seed(seed);
    }
}

START_TEST(a_seed_replays_exactly) {
    run_seed(7);
    const world first = w;
    run_seed(7);
    ck_assert_uint_gt(w.failures, 0);
    ck_assert_uint_eq(w.random, first.random);
    ck_assert_uint_eq(w.borrows, first.borrows);
}

START_TEST(backs_off_to_one_probe_a_second) {
    world_start(&w, 1, "");
    w.server = SERVER_DOWN;
    world_run(&w, 5 * SECOND, 5 * MILLISECOND);
    const uint64_t before = w.attempts;
    world_run(&w, 30 * SECOND, 5 * MILLISECOND);
    ck_assert_uint_ge(w.attempts - before, 29);
    ck_assert_uint_le(w.attempts - before, 41);
    world_end(&w);
}

START_TEST(paces_connects) {
    world_start(&w, 1, "max_size=8 min_idle=8 connect_rate=2");
    w.resting = true;
    world_run(&w, 2200 * MILLISECOND, MILLISECOND);
    ck_assert_int_eq(w.core.live, 5);
    world_end(&w);
}

START_TEST(spreads_lifetimes_over_the_last_fifth) {
    world_start(&w, 1, "max_size=8 min_idle=8 max_lifetime=1000s validation_interval=off");
    w.resting = true;
    world_run(&w, 799 * SECOND, SECOND / 2);
    ck_assert_uint_eq(w.core.counts.closed, 0);
    world_run(&w, 100 * SECOND, SECOND / 2);
    ck_assert(w.core.counts.closed > 0 && w.core.counts.closed < 8);
    world_run(&w, 115 * SECOND, SECOND / 2);
    ck_assert_uint_eq(w.core.counts.closed_by[PQPOOL_CLOSE_LIFETIME], 8);
    world_end(&w);
}

START_TEST(tries_silent_hosts_last_and_forgives) {
    host_memory hosts = {0};
    hosts_note(&hosts, "silent", HOST_SILENT, SECOND);
    hosts_note(&hosts, "refusing", HOST_FAILED, 2 * SECOND);
    ck_assert_int_eq(hosts_penalty(&hosts, "unknown", 3 * SECOND), 0);
    ck_assert_int_gt(hosts_penalty(&hosts, "refusing", 3 * SECOND), 0);
    ck_assert_int_gt(hosts_penalty(&hosts, "silent", 3 * SECOND),
                     hosts_penalty(&hosts, "refusing", 3 * SECOND));
    ck_assert(hosts_claim_patience(&hosts, "silent", 3 * SECOND));
    ck_assert(!hosts_claim_patience(&hosts, "silent", 4 * SECOND));
    ck_assert_int_eq(hosts_penalty(&hosts, "silent", 61 * SECOND), 0);
}

Suite *test_suite(void) {
    Suite *const suite = suite_create("simulation");
    TCase *const policy = test_case(suite, "policy");
    tcase_add_test(policy, recovers_from_any_storm);
    tcase_add_test(policy, a_seed_replays_exactly);
    tcase_add_test(policy, backs_off_to_one_probe_a_second);
    tcase_add_test(policy, paces_connects);
    tcase_add_test(policy, spreads_lifetimes_over_the_last_fifth);
    tcase_add_test(policy, tries_silent_hosts_last_and_forgives);
    return suite;
}
