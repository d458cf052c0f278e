/* Several hosts in one conninfo. */
#include "scene.h"

#include <stdlib.h>

#define LOGIN "user=postgres dbname=postgres"

static cluster *primary;
static cluster *standby;

static const char *as_keywords(int first, int second, const char *role) {
    return format("%s target_session_attrs=%s", two_hosts(LOGIN, first, second), role);
}

static const char *as_addresses(int first, int second, const char *role) {
    return format(LOGIN " hostaddr=127.0.0.1,127.0.0.1 port=%d,%d target_session_attrs=%s", first,
                  second, role);
}

static const char *as_uri(int first, int second, const char *role) {
    return format(
        "postgresql://postgres@127.0.0.1:%d,127.0.0.1:%d/postgres?target_session_attrs=%s", first,
        second, role);
}

static const char *as_service(int first, int second, const char *role) {
    const char *text = format("[other]\nport=%d\n[shop]\nhost=127.0.0.1,127.0.0.1\nport=%d,%d\n"
                              "user=postgres\ndbname=postgres\ntarget_session_attrs=%s\n",
                              refusing_port(), first, second, role);
    setenv("PGSERVICEFILE", file_holding(text, strlen(text)), true);
    return "service=shop";
}

static const char *as_service_variable(int first, int second, const char *role) {
    as_service(first, second, role);
    setenv("PGSERVICE", "shop", true);
    return "";
}

static const char *as_environment(int first, int second, const char *role) {
    setenv("PGHOST", "127.0.0.1,127.0.0.1", true);
    setenv("PGPORT", format("%d,%d", first, second), true);
    setenv("PGTARGETSESSIONATTRS", role, true);
    return LOGIN;
}

static const char *(*const FORMS[])(int first, int second, const char *role) = {
    as_keywords, as_addresses, as_uri, as_service, as_service_variable, as_environment};

typedef enum { PRIMARY, STANDBY, REFUSING, NOBODY } host;

static int port_of(host which) {
    return which == REFUSING ? refusing_port() : cluster_port(which == PRIMARY ? primary : standby);
}

static const struct {
    const char *role;
    host first, second, chosen;
} CHOICES[] = {
    {"any", PRIMARY, STANDBY, PRIMARY},
    {"any", STANDBY, PRIMARY, STANDBY},
    {"any", REFUSING, STANDBY, STANDBY},
    {"read-write", STANDBY, PRIMARY, PRIMARY},
    {"read-write", STANDBY, REFUSING, NOBODY},
    {"primary", STANDBY, PRIMARY, PRIMARY},
    {"primary", REFUSING, STANDBY, NOBODY},
    {"read-only", PRIMARY, STANDBY, STANDBY},
    {"read-only", PRIMARY, REFUSING, NOBODY},
    {"standby", PRIMARY, STANDBY, STANDBY},
    {"standby", REFUSING, PRIMARY, NOBODY},
    {"prefer-standby", PRIMARY, STANDBY, STANDBY},
    {"prefer-standby", PRIMARY, REFUSING, PRIMARY},
    {"prefer-standby", REFUSING, PRIMARY, PRIMARY},
};

START_TEST(each_form_honours_each_role) {
    for (int row = 0; row < COUNT_OF(CHOICES); row++) {
        const char *conninfo =
            FORMS[_i](port_of(CHOICES[row].first), port_of(CHOICES[row].second), CHOICES[row].role);
        pqpool *pool = start_pool(conninfo, "max_size=2 acquire_timeout=15s", NULL);
        if (CHOICES[row].chosen == NOBODY) {
            WAIT_UNTIL(stats_of(pool).unreachable);
            failed_acquire(pool, 10, PQPOOL_EUNAVAILABLE);
            ck_assert_uint_eq(stats_of(pool).created, 0);
        } else {
            PQPOOL_SCOPED pqpool_lease held = borrow(pool);
            const int port = port_of(CHOICES[row].chosen);
            ck_assert_msg(query_long(held.conn, "SHOW port") == port && serving_port(pool) == port,
                          "row %d chose the wrong host", row);
        }
        close_pool(pool);
    }
}
END_TEST

START_TEST(each_form_gets_past_a_silent_first_host) {
    const char *conninfo = FORMS[_i](silent_port("127.0.0.1", 0), port_of(PRIMARY), "read-write");
    pqpool *pool = start_pool(conninfo, "connect_timeout=500ms acquire_timeout=15s", NULL);
    ck_assert_int_eq(serving_port(pool), port_of(PRIMARY));
    close_pool(pool);
}
END_TEST

START_TEST(a_silent_standby_does_not_keep_prefer_standby_from_the_primary) {
    const char *conninfo =
        as_keywords(silent_port("127.0.0.1", 0), port_of(PRIMARY), "prefer-standby");
    pqpool *pool = start_pool(conninfo, "connect_timeout=10min acquire_timeout=15s", NULL);
    ck_assert_int_eq(serving_port(pool), port_of(PRIMARY));
    close_pool(pool);
}
END_TEST

START_TEST(the_error_tells_what_was_wrong_with_each_host) {
    pqpool *pool =
        start_pool(as_keywords(port_of(STANDBY), refusing_port(), "read-write"), "", NULL);
    WAIT_UNTIL(stats_of(pool).unreachable);
    const pqpool_error error = failed_acquire(pool, 10, PQPOOL_EUNAVAILABLE);
    ASSERT_CONTAINS(error.message, "read-only");
    ASSERT_CONTAINS(error.message, "Connection refused");
    close_pool(pool);
}
END_TEST

START_TEST(a_host_that_just_failed_is_tried_last) {
    proxy *first = proxy_create(cluster_conninfo(primary));
    proxy *second = proxy_create(cluster_conninfo(standby));
    proxy_refuse(first, true);
    pqpool *pool =
        open_logged_pool(two_hosts(LOGIN " sslmode=disable", proxy_port(first), proxy_port(second)),
                         "max_size=6 acquire_timeout=15s");
    use_connections(pool, 6);
    ck_assert_int_eq(proxy_count(first).accepted, 1);

    proxy_refuse(first, false);
    proxy_refuse(second, true);
    proxy_reset_all(second);
    WAIT_UNTIL(stats_of(pool).closed == 6);
    ck_assert_int_eq(serving_port(pool), port_of(PRIMARY));
    close_pool(pool);
    proxy_destroy(second);
    proxy_destroy(first);
}
END_TEST

START_TEST(one_port_serves_every_host_and_a_host_may_be_a_directory) {
    const char *conninfo = format(LOGIN " host='%s,%s' port=%d", cluster_socket_directory(standby),
                                  cluster_socket_directory(primary), port_of(PRIMARY));
    pqpool *pool = open_logged_pool(conninfo, "");
    ck_assert_int_eq(serving_port(pool), port_of(PRIMARY));
    close_pool(pool);
}
END_TEST

START_TEST(each_host_gets_its_own_line_of_the_password_file) {
    const char *passwords = format("127.0.0.1:%d:*:app:secret\n*:*:*:*:wrong\n", port_of(PRIMARY));
    const char *login = format("user=app dbname=postgres passfile='%s'",
                               file_holding(passwords, strlen(passwords)));
    pqpool *pool = open_logged_pool(two_hosts(login, refusing_port(), port_of(PRIMARY)), "");
    ck_assert_int_eq(serving_port(pool), port_of(PRIMARY));
    close_pool(pool);
}
END_TEST

START_TEST(a_wrong_password_behind_a_dead_host_is_still_a_refusal) {
    const int ports[] = {refusing_port(), port_of(PRIMARY)};
    pqpool *pool =
        start_pool(two_hosts("user=app dbname=postgres password=wrong", ports[_i], ports[1 - _i]),
                   "acquire_timeout=1min", NULL);
    ck_assert_str_eq(failed_acquire(pool, 15000, PQPOOL_EREJECTED).sqlstate, "28P01");
    close_pool(pool);
}
END_TEST

static const char *const MISTAKES[] = {"host=127.0.0.1,127.0.0.1,127.0.0.1",
                                       "target_session_attrs=writable", "service=absent"};

START_TEST(a_mistake_in_the_host_list_is_reported_as_one) {
    as_service(port_of(PRIMARY), port_of(STANDBY), "any");
    const char *conninfo =
        format("%s %s", two_hosts(LOGIN, port_of(PRIMARY), port_of(STANDBY)), MISTAKES[_i]);
    pqpool_error error = {0};
    pqpool *pool = pqpool_open(conninfo, NULL, &error);
    if (pool != NULL) {
        pqpool_wait_ready(pool, 3000, &error);
        close_pool(pool);
    }
    ck_assert_msg(error.status == PQPOOL_ECONFIG, "%s: %s", pqpool_strerror(error.status),
                  error.message);
}
END_TEST

START_TEST(load_balance_hosts_spreads_connections) {
    pqpool *pool = open_logged_pool(
        two_hosts(LOGIN " load_balance_hosts=random", port_of(PRIMARY), port_of(STANDBY)),
        "max_uses=1");
    WAIT_UNTIL(serving_port(pool) == port_of(STANDBY));
    WAIT_UNTIL(serving_port(pool) == port_of(PRIMARY));
    close_pool(pool);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("hosts");
    if (!can_start_servers("several hosts")) {
        return suite;
    }
    primary = cluster_create(NULL);
    cluster_sql(primary, "CREATE ROLE app LOGIN PASSWORD 'secret'");
    standby = cluster_create_standby(primary);
    TCase *tests = test_case(suite, "primary and standby");
    tcase_add_loop_test(tests, each_form_honours_each_role, 0, COUNT_OF(FORMS));
    tcase_add_loop_test(tests, each_form_gets_past_a_silent_first_host, 0, COUNT_OF(FORMS));
    tcase_add_test(tests, a_silent_standby_does_not_keep_prefer_standby_from_the_primary);
    tcase_add_test(tests, the_error_tells_what_was_wrong_with_each_host);
    tcase_add_test(tests, a_host_that_just_failed_is_tried_last);
    tcase_add_test(tests, one_port_serves_every_host_and_a_host_may_be_a_directory);
    tcase_add_test(tests, each_host_gets_its_own_line_of_the_password_file);
    tcase_add_loop_test(tests, a_wrong_password_behind_a_dead_host_is_still_a_refusal, 0, 2);
    tcase_add_loop_test(tests, a_mistake_in_the_host_list_is_reported_as_one, 0,
                        COUNT_OF(MISTAKES));
    if (PQlibVersion() >= 160000) {
        tcase_add_test(tests, load_balance_hosts_spreads_connections);
    } else {
        test_skip("load_balance_hosts", "it needs libpq 16");
    }
    return suite;
}
