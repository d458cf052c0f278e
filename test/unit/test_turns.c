/* When a thread that keeps coming back must serve the oldest waiter, on a fake clock. */
#include "harness.h"
#include "world.h"

enum { WAITERS_CPU = 3, OTHER_CPU = 4 };

static world scene;

/* The pool has no connection yet, so the caller queues. */
static void queue(waiter *caller, int cpu, bool overtakable) {
    *caller = (waiter){.cpu = cpu,
                       .arrived_at = scene.now,
                       .deadline = NEVER,
                       .overtakable_until = overtakable ? scene.now + OVERTAKE_WINDOW : 0};
    lending_request(&scene.core, caller, false, scene.now);
    ck_assert(caller->queued);
}

/* How long from now a thread goes on, whose turn began `ago`. */
static nanos turn_left(nanos ago, int cpu) {
    nanos left = 0;
    while (left < SECOND &&
           !lending_turn_is_over(&scene.core, scene.now - ago, cpu, scene.now + left)) {
        left += MICROSECOND;
    }
    return left;
}

static void start(void) {
    world_start(&scene, 1, "");
}

static void end(void) {
    world_end(&scene);
}

START_TEST(a_turn_goes_on_while_nobody_waits) {
    ck_assert_int_eq(turn_left(SECOND, 0), SECOND);
}
END_TEST

START_TEST(the_longest_turn_ends_first) {
    waiter oldest;
    queue(&oldest, WAITERS_CPU, true);
    ck_assert_int_le(turn_left(0, OTHER_CPU), HANDOVER_AFTER);
    ck_assert_int_gt(turn_left(0, OTHER_CPU), turn_left(MILLISECOND, OTHER_CPU));
    ck_assert_int_eq(turn_left(SECOND, OTHER_CPU), 0);
}
END_TEST

START_TEST(the_oldest_waiters_cpu_yields_first) {
    waiter oldest;
    waiter next;
    queue(&oldest, WAITERS_CPU, true);
    queue(&next, OTHER_CPU, true);
    ck_assert_int_lt(turn_left(0, WAITERS_CPU), turn_left(0, OTHER_CPU));
    lending_withdraw(&scene.core, &oldest, scene.now);
    ck_assert_int_gt(turn_left(0, WAITERS_CPU), turn_left(0, OTHER_CPU));
}
END_TEST

START_TEST(a_waiter_with_no_timer_is_served_at_once) {
    waiter oldest;
    queue(&oldest, WAITERS_CPU, false);
    ck_assert_int_eq(turn_left(0, OTHER_CPU), 0);
}
END_TEST

Suite *test_suite(void) {
    Suite *const suite = suite_create("turns");
    TCase *const all = test_case(suite, "turns");
    tcase_add_checked_fixture(all, start, end);
    tcase_add_test(all, a_turn_goes_on_while_nobody_waits);
    tcase_add_test(all, the_longest_turn_ends_first);
    tcase_add_test(all, the_oldest_waiters_cpu_yields_first);
    tcase_add_test(all, a_waiter_with_no_timer_is_served_at_once);
    return suite;
}
