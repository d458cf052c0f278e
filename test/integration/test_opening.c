/* Opening a pool, and the errors that say why it cannot serve. */
#include "backends.h"
#include "pools.h"
#include "process.h"
#include "proxy.h"

START_TEST(open_does_not_wait_for_the_server) {
    proxy *link = proxy_create(test_conninfo());
    proxy_stall(link, true);
    pqpool_error err;
    pqpool *pool = pqpool_open(proxy_conninfo(link), PATIENT, &err);
    ck_assert_msg(pool != NULL, "%s", err.message);
    ASSERT_STATUS(pqpool_wait_ready(pool, 0, &err), PQPOOL_EUNAVAILABLE);
    ASSERT_STATUS(pqpool_wait_ready(pool, 30, &err), PQPOOL_EUNAVAILABLE);

    proxy_stall(link, false);
    ASSERT_OK(pqpool_wait_ready(pool, PQPOOL_FOREVER, &err));
    ck_assert_str_eq(text_on_lease(pool, "SELECT 6 * 7"), "42");
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

START_TEST(ready_means_min_idle_connections) {
    pqpool *pool = open_pool(test_conninfo(), "min_idle=4 max_size=6");
    ck_assert_uint_eq(stats_of(pool).idle, 4);
    ck_assert_int_eq(backend_count(), 4);
    ASSERT_OK(pqpool_wait_ready(pool, 0, NULL));
    close_pool(pool);
}
END_TEST

START_TEST(without_spares_nothing_exists_before_the_first_acquire) {
    const char *conninfo = test_conninfo();
    const int threads = thread_count();
    const int descriptors = descriptor_count();
    pqpool *pool = pqpool_open(conninfo, "min_idle=0", NULL);
    ck_assert_uint_eq(stats_of(pool).connecting, 0);
    ck_assert_int_le(thread_count(), threads);
    ck_assert_int_eq(descriptor_count(), descriptors);

    ck_assert_str_eq(text_on_lease(pool, "SELECT 1"), "1");
    ck_assert_uint_eq(stats_of(pool).created, 1);
    close_pool(pool);
}
END_TEST

START_TEST(a_pool_outlives_the_config_it_came_from) {
    pqpool_config *config = pqpool_config_new();
    ASSERT_OK(pqpool_config_set(config, "conninfo", test_conninfo(), NULL));
    ASSERT_OK(pqpool_config_parse(config, "min_idle=0 application_name=first", NULL));
    pqpool *first = pqpool_create(config, NULL);
    ASSERT_OK(pqpool_config_set(config, "application_name", "second", NULL));
    pqpool *second = pqpool_create(config, NULL);
    pqpool_config_free(config);

    ck_assert_str_eq(text_on_lease(first, "SHOW application_name"), "first");
    close_pool(first);
    ck_assert_str_eq(text_on_lease(second, "SHOW application_name"), "second");
    close_pool(second);
}
END_TEST

START_TEST(bad_options_are_refused_by_name) {
    static const struct {
        const char *options;
        const char *needles[2];
    } cases[] = {
        {"max_sise=3", {"max_sise", "max_size"}},
        {"max_size=0", {"max_size", "0"}},
        {"acquire_timeout=30", {"acquire_timeout", "unit"}},
        {"min_idle=5 max_size=4", {"min_idle", "max_size"}},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        pqpool_error err;
        ck_assert_ptr_null(pqpool_open(test_conninfo(), cases[i].options, &err));
        ASSERT_STATUS(err.status, PQPOOL_ECONFIG);
        ASSERT_CONTAINS(err.message, cases[i].needles[0]);
        ASSERT_CONTAINS(err.message, cases[i].needles[1]);
        ck_assert_ptr_null(pqpool_open(test_conninfo(), cases[i].options, NULL));
    }
}
END_TEST

START_TEST(a_malformed_conninfo_is_not_echoed) {
    static const char *const malformed[] = {
        "postgress://app:swordfish@127.0.0.1/db",     "postgresql://app:swordfish@[::1/db",
        "postgresql://app:swordfish%zz@127.0.0.1/db", "host=127.0.0.1 password=my swordfish",
        "host=127.0.0.1 password=my swordfish=1",     "host=127.0.0.1 password='swordfish",
    };
    for (int i = 0; i < COUNT_OF(malformed); i++) {
        pqpool_error err;
        ck_assert_msg(pqpool_open(malformed[i], "min_idle=0", &err) == NULL, "%s", malformed[i]);
        ASSERT_STATUS(err.status, PQPOOL_ECONFIG);
        ck_assert_msg(strstr(err.message, "swordfish") == NULL, "%s", err.message);
    }
}
END_TEST

static void assert_rejected(const char *conninfo, const char *sqlstate, const char *reason) {
    pqpool *pool = pqpool_open(conninfo, PATIENT "min_idle=0", NULL);
    pqpool_lease lease;
    pqpool_error err;
    for (int attempt = 0; attempt < 3; attempt++) {
        ASSERT_STATUS(pqpool_acquire(pool, &lease, &err), PQPOOL_EREJECTED);
        ck_assert_ptr_null(lease.conn);
        ck_assert_str_eq(err.sqlstate, sqlstate);
        ASSERT_CONTAINS(err.message, reason);
        ck_assert_msg(strpbrk(err.message, "\r\n") == NULL, "%s", err.message);
        ck_assert_msg(strstr(err.message, "swordfish") == NULL, "%s", err.message);
    }
    ASSERT_STATUS(pqpool_wait_ready(pool, PQPOOL_FOREVER, &err), PQPOOL_EREJECTED);
    ck_assert_uint_eq(stats_of(pool).refusals, 3);
    close_pool(pool);
}

START_TEST(a_refused_login_gives_the_servers_reason_without_waiting) {
    assert_rejected(conninfo_for(test_role("right"), "swordfish"), "28P01",
                    "password authentication failed");
    assert_rejected(format("%s dbname=pqpool_nowhere", test_conninfo()), "3D000", "pqpool_nowhere");
}
END_TEST

START_TEST(a_pool_recovers_once_the_login_is_accepted) {
    const char *role = test_role("old");
    pqpool *pool = pqpool_open(conninfo_for(role, "new"), NULL, NULL);
    ASSERT_STATUS(pqpool_wait_ready(pool, LONG_WAIT_MS, NULL), PQPOOL_EREJECTED);
    run_sql(test_admin(), format("ALTER ROLE %s PASSWORD 'new'", role));
    WAIT_UNTIL(stats_of(pool).idle == 1);
    ck_assert_str_eq(text_on_lease(pool, "SELECT current_user"), role);
    close_pool(pool);
}
END_TEST

START_TEST(an_unreachable_server_is_named_in_the_error) {
    proxy *link = proxy_create(test_conninfo());
    proxy_refuse(link, true);
    pqpool *pool = pqpool_open(proxy_conninfo(link), NULL, NULL);
    WAIT_UNTIL(stats_of(pool).connect_failures > 0);
    pqpool_lease lease;
    pqpool_error err;
    ASSERT_STATUS(pqpool_acquire_timed(pool, 20, &lease, &err), PQPOOL_EUNAVAILABLE);
    ASSERT_CONTAINS(err.message, format("%d", proxy_port(link)));
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("opening");
    TCase *tests = test_case(suite, "opening");
    tcase_add_test(tests, open_does_not_wait_for_the_server);
    tcase_add_test(tests, ready_means_min_idle_connections);
    tcase_add_test(tests, without_spares_nothing_exists_before_the_first_acquire);
    tcase_add_test(tests, a_pool_outlives_the_config_it_came_from);
    tcase_add_test(tests, bad_options_are_refused_by_name);
    tcase_add_test(tests, a_malformed_conninfo_is_not_echoed);
    tcase_add_test(tests, a_refused_login_gives_the_servers_reason_without_waiting);
    tcase_add_test(tests, a_pool_recovers_once_the_login_is_accepted);
    tcase_add_test(tests, an_unreachable_server_is_named_in_the_error);
    return suite;
}
