/* Handshakes and name lookups that never finish. This program is its own resolver. */
#include "scene.h"

#include <dlfcn.h>
#include <netdb.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

typedef int resolver(const char *, const char *, const struct addrinfo *, struct addrinfo **);

static cluster *server;

/* How names are answered. "twice.test" has a second address, and "slow.test" always stalls. */
static atomic_int lookups_to_stall;
static atomic_int stalled_lookups;
static atomic_bool resolver_freed;
static const char *_Atomic address_of_names = "127.0.0.1"; /* NULL: no such name */

static int parse_address(const char *address, const char *service, const struct addrinfo *hints,
                         struct addrinfo **found) {
    resolver *real;
    *(void **)&real = dlsym(RTLD_NEXT, "getaddrinfo");
    struct addrinfo numeric = hints != NULL ? *hints : (struct addrinfo){0};
    numeric.ai_flags |= AI_NUMERICHOST;
    return real(address, service, &numeric, found);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found) {
    if (name == NULL || strstr(name, ".test") == NULL) {
        return parse_address(name, service, hints, found);
    }
    if (strcmp(name, "slow.test") == 0 || lookups_to_stall-- > 0) {
        stalled_lookups++;
        while (!resolver_freed) {
            pause_ms(5);
        }
        stalled_lookups--;
    }
    const char *address = address_of_names;
    const int status = address != NULL ? parse_address(address, service, hints, found) : EAI_NONAME;
    if (status == 0 && strcmp(name, "twice.test") == 0) {
        return parse_address("127.0.0.1", service, hints, &(*found)->ai_next);
    }
    return status;
}

static void free_resolver(void) {
    resolver_freed = true;
    WAIT_UNTIL(stalled_lookups == 0);
}

static const char *named(const char *hosts) {
    return format("%s host=%s gssencmode=disable", cluster_conninfo(server), hosts);
}

/* No attempt times out in these tests: whatever connects does so beside the stalled one. */
#define UNHURRIED "connect_timeout=10min acquire_timeout=15s "

static const struct {
    const char *options;
    int stalls;
} STALLS[] = {
    {UNHURRIED "max_size=4", 2},
    {UNHURRIED "max_size=4 max_connecting=1", 1},
    {UNHURRIED "max_size=1", 1},
};

START_TEST(a_stalled_handshake_stops_no_other_connect) {
    proxy *link = proxy_create(cluster_conninfo(server));
    proxy_stall_next(link, STALLS[_i].stalls);
    pqpool *pool = start_pool(proxy_conninfo(link), STALLS[_i].options, NULL);
    WAIT_UNTIL(proxy_count(link).accepted > 0);
    const int max_size = (int)stats_of(pool).max_size;
    use_connections(pool, max_size);

    proxy_stall(link, false);
    WAIT_UNTIL(stats_of(pool).connecting == 0 && proxy_count(link).open <= max_size);
    use_connections(pool, max_size);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

START_TEST(a_login_that_is_slow_at_every_step_gets_through) {
    cluster_sql(server, "CREATE ROLE unhurried LOGIN PASSWORD 'x'");
    proxy *link = proxy_create(cluster_conninfo(server));
    proxy_delay_replies(link, 2500 * 1000);
    pqpool *pool =
        start_pool(format("%s user=unhurried password=x dbname=postgres", proxy_conninfo(link)),
                   PATIENT "max_size=1 connect_timeout=1min", NULL);
    ck_assert_int_eq(pqpool_wait_ready(pool, 30000, NULL), PQPOOL_OK);
    ck_assert_int_eq(proxy_count(link).accepted, 2);
    proxy_delay_replies(link, 0);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

START_TEST(a_stalled_lookup_stops_no_other_connect) {
    lookups_to_stall = STALLS[_i].stalls;
    pqpool *pool = start_pool(named("db.test"), STALLS[_i].options, NULL);
    WAIT_UNTIL(stalled_lookups > 0);
    const int max_size = (int)stats_of(pool).max_size;
    use_connections(pool, max_size);

    free_resolver();
    WAIT_UNTIL(stats_of(pool).connecting == 0);
    ck_assert_uint_le(stats_of(pool).total, (uint64_t)max_size);
    close_pool(pool);
}
END_TEST

START_TEST(a_stalled_lookup_does_not_hold_up_the_next_host) {
    pqpool *pool = start_pool(named("slow.test,db.test"), UNHURRIED "max_size=1", NULL);
    use_connections(pool, 1);
    ck_assert_int_gt(stalled_lookups, 0);
    free_resolver();
    close_pool(pool);
}
END_TEST

START_TEST(a_silent_address_does_not_hide_the_names_next_one) {
    silent_port("127.0.0.2", cluster_port(server));
    address_of_names = "127.0.0.2";
    pqpool *pool = start_pool(named("twice.test"), "connect_timeout=1s acquire_timeout=15s", NULL);
    use_connections(pool, 1);
    close_pool(pool);
}
END_TEST

START_TEST(a_dead_resolver_bounds_acquire_and_close_and_gathers_few_threads) {
    pqpool *pool = start_pool(named("slow.test"), "max_size=2 connect_timeout=100ms", NULL);
    WAIT_UNTIL(stalled_lookups > 0);
    ASSERT_CONTAINS(failed_acquire(pool, 3000, PQPOOL_EUNAVAILABLE).message, "slow.test");
    ck_assert_int_le(stalled_lookups, 10);
    pqpool_close(pool, 100);
    ck_assert_int_gt(stalled_lookups, 0);
    free_resolver();
    pqpool_free(pool);
}
END_TEST

START_TEST(a_stalled_lookup_does_not_hold_up_fork) {
    pqpool *pool = start_pool(named("slow.test"), "max_size=1", NULL);
    WAIT_UNTIL(stalled_lookups > 0);
    const pid_t child = fork();
    if (child == 0) {
        _exit(0);
    }
    ck_assert_int_eq(waitpid(child, NULL, 0), child);
    free_resolver();
    close_pool(pool);
}
END_TEST

START_TEST(a_name_is_looked_up_afresh_for_each_attempt) {
    address_of_names = NULL;
    pqpool *pool = start_pool(named("db.test"), "acquire_timeout=15s", NULL);
    WAIT_UNTIL(stats_of(pool).connect_failures > 0);
    ASSERT_CONTAINS(failed_acquire(pool, 10, PQPOOL_EUNAVAILABLE).message, "db.test");
    address_of_names = "127.0.0.1";
    use_connections(pool, 1);
    close_pool(pool);
}
END_TEST

static const struct {
    const char *keywords;
    const char *options;
    double least_ms;
} TIMEOUTS[] = {
    {"", "connect_timeout=200ms", 200},
    {"connect_timeout=1", "connect_timeout=10min", 1000},
    {"connect_timeout=1", "connect_timeout=100ms", 1000},
};

START_TEST(a_handshake_ends_at_connect_timeout_and_the_conninfos_own_wins) {
    proxy *link = proxy_create(cluster_conninfo(server));
    proxy_stall(link, true);
    const double began_ms = now_ms();
    pqpool *pool = start_pool(format("%s %s", proxy_conninfo(link), TIMEOUTS[_i].keywords),
                              TIMEOUTS[_i].options, NULL);
    WAIT_UNTIL(stats_of(pool).connect_failures > 0);
    ck_assert_double_ge(now_ms() - began_ms, TIMEOUTS[_i].least_ms - 1);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

/* The handshake outlasts the 2 s after which the pool looks elsewhere. */
START_TEST(a_slow_server_is_given_its_whole_connect_timeout) {
    proxy *link = proxy_create(cluster_conninfo(server));
    proxy_delay_connects(link, 2500);
    const char *alone = proxy_conninfo(link);
    pqpool *pool = start_pool(_i == 0 ? alone : two_hosts(alone, proxy_port(link), refusing_port()),
                              "max_size=1 acquire_timeout=15s", NULL);
    use_connections(pool, 1);
    close_pool(pool);
    proxy_destroy(link);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("stalls");
    if (!can_start_servers("stalled connects")) {
        return suite;
    }
    server = cluster_create(NULL);
    TCase *tests = test_case(suite, "connects");
    tcase_add_loop_test(tests, a_stalled_handshake_stops_no_other_connect, 0, COUNT_OF(STALLS));
    tcase_add_loop_test(tests, a_stalled_lookup_stops_no_other_connect, 0, COUNT_OF(STALLS));
    tcase_add_test(tests, a_login_that_is_slow_at_every_step_gets_through);
    tcase_add_test(tests, a_stalled_lookup_does_not_hold_up_the_next_host);
    tcase_add_test(tests, a_silent_address_does_not_hide_the_names_next_one);
    tcase_add_test(tests, a_dead_resolver_bounds_acquire_and_close_and_gathers_few_threads);
    tcase_add_test(tests, a_stalled_lookup_does_not_hold_up_fork);
    tcase_add_test(tests, a_name_is_looked_up_afresh_for_each_attempt);
    tcase_add_loop_test(tests, a_handshake_ends_at_connect_timeout_and_the_conninfos_own_wins, 0,
                        COUNT_OF(TIMEOUTS));
    tcase_add_loop_test(tests, a_slow_server_is_given_its_whole_connect_timeout, 0, 2);
    return suite;
}
