/* The main() of every test program. Its last line is what scripts/test adds up. */
#include "harness.h"

#include "basics.h"
#include "cluster.h"
#include "internal/database.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

enum { TEST_LIMIT_S = 60, MESSAGE_LIMIT = 256 * 1024, EXIT_SKIPPED = 77 };

static int skipped;

/* Meson gives each program, and Check each test, a process group of its own, which a signal to
 * the whole run would miss. */
static void die_with_parent(void) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

TCase *test_case(Suite *suite, const char *name) {
    TCase *const tests = tcase_create(name);
    tcase_set_timeout(tests, TEST_LIMIT_S);
    tcase_add_checked_fixture(tests, die_with_parent, NULL);
    suite_add_tcase(suite, tests);
    return tests;
}

void test_skip(const char *what, const char *why) {
    printf("skipped: %s: %s\n", what, why);
    fflush(stdout);
    skipped++;
}

static const char *find_server(void) {
    if (support_getenv("PQPOOL_TEST_CONNINFO") == NULL && cluster_available()) {
        setenv("PQPOOL_TEST_CONNINFO", cluster_conninfo(cluster_create(NULL)), true);
    }
    const char *const conninfo = support_getenv("PQPOOL_TEST_CONNINFO");
    return conninfo != NULL ? format("%s", conninfo) : NULL; /* tests may change the environment */
}

int main(void) {
    prctl(PR_SET_PDEATHSIG, SIGTERM); /* on which Check also ends the running test's children */
    database_prepare(find_server());
    check_set_max_msg_size(MESSAGE_LIMIT);
    SRunner *const runner = srunner_create(test_suite());
    srunner_run_all(runner, CK_ENV);
    const int failed = srunner_ntests_failed(runner);
    const int passed = srunner_ntests_run(runner) - failed;
    srunner_free(runner);
    printf("%d passed, %d failed, %d skipped\n", passed, failed, skipped);
    fflush(stdout);
    database_drop();
    if (failed > 0) {
        return EXIT_FAILURE;
    }
    return passed > 0 ? EXIT_SUCCESS : EXIT_SKIPPED;
}
