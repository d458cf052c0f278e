/* Running out of memory, threads and descriptors at every point. */
#include "actors.h"
#include "failpoints.h"
#include "footprint.h"
#include "tour.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

static const char *const resource_names[RESOURCE_COUNT] = {"allocation", "libpq object", "thread",
                                                           "descriptor"};

static const char *config_path;
static footprint before;

static void prepare_tours(void) {
    static const char options[] = "max_size = 1\nmin_idle = 0\nstatement_cache = 1\n";
    config_path = file_holding(options, strlen(options));
    setenv("PQPOOL_NAME", "tour", true);
    before = footprint_without_a_pool(test_conninfo());
}

static bool serves_again(pqpool *pool) {
    pqpool_lease lease;
    return pqpool_acquire(pool, &lease, NULL) == PQPOOL_OK && pqpool_release(&lease) == PQPOOL_OK;
}

static void assert_nothing_is_left(const char *what) {
    const double give_up_ms = now_ms() + LONG_WAIT_MS;
    while (failpoints_live_blocks() > 0 || !footprint_is_within(before)) {
        REQUIRE(now_ms() < give_up_ms, "%s leaks %d blocks, %d threads and %d descriptors", what,
                failpoints_live_blocks(), thread_count() - before.threads,
                descriptor_count() - before.descriptors);
        pause_ms(1);
    }
}

/* A passing shortage must leave the pool working; a lasting one must not stop it being freed. */
static const tour_report *tour_with_failure(resource kind, long nth, bool lasting,
                                            int patience_ms) {
    failpoints_arm(kind, nth, lasting);
    pqpool *pool = tour_open(test_conninfo(), config_path, patience_ms);
    if (pool != NULL) {
        tour_use(pool);
    }
    if (pool != NULL && !lasting && failpoints_fired()) {
        failpoints_disarm();
        WAIT_UNTIL(serves_again(pool));
    }
    pqpool_free(pool);
    failpoints_disarm();
    return tour_outcome();
}

static int fail_every_request_in_turn(resource kind, bool lasting) {
    prepare_tours();
    int shortages = 0;
    long nth = 0;
    do {
        nth++;
        /* Callers wait out a lasting shortage, so they get no more time than the machine needs. */
        int patience_ms = lasting ? 20 : LONG_WAIT_MS;
        const tour_report *outcome = NULL;
        do {
            outcome = tour_with_failure(kind, nth, lasting, patience_ms);
            patience_ms *= 4;
        } while (outcome->ran_out_of_time && patience_ms < LONG_WAIT_MS);
        const char *what = format("failing %s %ld", resource_names[kind], nth);
        ck_assert_msg(outcome->complaint[0] == '\0', "%s: %s", what, outcome->complaint);
        assert_nothing_is_left(what);
        shortages += outcome->shortages;
    } while (failpoints_fired());
    printf("each %s of %ld failed in turn; %d calls gave ENOMEM\n", resource_names[kind], nth - 1,
           shortages);
    WAIT_UNTIL(backend_count() == 0);
    return shortages;
}

START_TEST(the_nth_request_fails_once) {
    ck_assert_int_gt(fail_every_request_in_turn((resource)_i, false), 0);
}
END_TEST

START_TEST(every_request_fails_from_the_nth_on) {
    ck_assert_int_gt(fail_every_request_in_turn((resource)_i, true), 0);
}
END_TEST

static int lowest_free_descriptor(void) {
    const int fd = dup(STDERR_FILENO);
    close(fd);
    return fd;
}

/* The kernel's limit also reaches the descriptors that libpq makes. */
START_TEST(a_real_descriptor_limit_is_named_and_survived) {
    const char *conninfo = test_conninfo();
    struct rlimit generous;
    ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &generous), 0);
    pqpool_status status = PQPOOL_ENOMEM;
    for (int room = 0; status != PQPOOL_OK; room++) {
        pqpool *pool = pqpool_open(conninfo, "min_idle=0", NULL);
        const struct rlimit tight = {(rlim_t)lowest_free_descriptor() + (rlim_t)room,
                                     generous.rlim_max};
        setrlimit(RLIMIT_NOFILE, &tight);
        pqpool_lease lease;
        pqpool_error err;
        for (bool tried = false; !tried;) {
            tried = stats_of(pool).connect_failures > 0;
            status = pqpool_acquire_timed(pool, 20, &lease, &err);
            tried = tried || status == PQPOOL_OK || status == PQPOOL_ENOMEM;
        }
        setrlimit(RLIMIT_NOFILE, &generous);
        if (status != PQPOOL_OK) {
            ASSERT_CONTAINS(err.message, "Too many open files");
        }
        ASSERT_OK(pqpool_release(&lease));
        WAIT_UNTIL(serves_again(pool));
        close_pool(pool);
    }
}
END_TEST

static const char *const empty_borrow_options[] = {"", "order=fifo", "check_window=0ms",
                                                   "lease_timeout=1min max_uses=1000000"};

static void borrow_without_allocating(pqpool *pool) {
    const long requests = failpoints_own_requests();
    empty_turn(pool);
    REQUIRE(failpoints_own_requests() == requests, "an empty borrow allocated");
}

START_TEST(an_empty_borrow_allocates_nothing) {
    for (int i = 0; i < COUNT_OF(empty_borrow_options); i++) {
        const long requests = failpoints_own_requests();
        pqpool *pool =
            open_pool(test_conninfo(), format("max_size=2 min_idle=2 %s", empty_borrow_options[i]));
        ck_assert_int_gt(failpoints_own_requests(), requests);
        crew_run(pool, 1, 10000, borrow_without_allocating);
        crew_run(pool, 8, 2000, borrow_without_allocating);
        close_pool(pool);
    }
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("exhaustion");
    TCase *tests = test_case(suite, "exhaustion");
    tcase_set_timeout(tests, 60.0 * TIME_SCALE);
    tcase_add_loop_test(tests, the_nth_request_fails_once, 0, RESOURCE_COUNT);
    tcase_add_loop_test(tests, every_request_fails_from_the_nth_on, 0, RESOURCE_COUNT);
    tcase_add_test(tests, a_real_descriptor_limit_is_named_and_survived);
    tcase_add_test(tests, an_empty_borrow_allocates_nothing);
    return suite;
}
