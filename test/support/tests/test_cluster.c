#include "cluster.h"
#include "harness.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *ask(const char *conninfo, const char *sql) {
    PGconn *const conn = PQconnectdb(conninfo);
    const char *const answer = query_text(conn, sql);
    PQfinish(conn);
    return answer;
}

START_TEST(a_server_outlives_a_forked_child_and_restarts) {
    cluster *const server = cluster_create(&(cluster_options){.settings = "work_mem = 7MB"});
    const pid_t child = fork();
    if (child == 0) {
        exit(EXIT_SUCCESS);
    }
    ck_assert_int_eq(wait(NULL), child);
    for (stop_mode mode = STOP_FAST; mode <= STOP_IMMEDIATE; mode++) {
        ck_assert_str_eq(ask(cluster_conninfo(server), "SHOW work_mem"), "7MB");
        cluster_stop(server, mode);
        ck_assert_int_eq(PQping(cluster_conninfo(server)), PQPING_NO_RESPONSE);
        cluster_start(server);
    }
    const char *const directory = cluster_socket_directory(server);
    cluster_destroy(server);
    ck_assert_int_ne(access(directory, F_OK), 0);
}
END_TEST

START_TEST(a_server_ends_with_its_killed_owner) {
    struct {
        char directory[PATH_MAX];
        int port;
    } *const seen =
        mmap(NULL, sizeof *seen, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (fork() == 0) {
        const cluster *const server = cluster_create(NULL);
        snprintf(seen->directory, PATH_MAX, "%s", cluster_socket_directory(server));
        seen->port = cluster_port(server);
        raise(SIGKILL);
    }
    wait(NULL);
    ck_assert_int_ne(seen->port, 0);
    WAIT_UNTIL(access(seen->directory, F_OK) != 0);
    ck_assert_int_eq(PQping(format("host=127.0.0.1 port=%d", seen->port)), PQPING_NO_RESPONSE);
}
END_TEST

START_TEST(two_servers_with_tls_swap_roles) {
    cluster *const first = cluster_create(&(cluster_options){.tls = true});
    cluster *const second = cluster_create_standby(first);
    cluster_stop(first, STOP_FAST);
    cluster_promote(second);
    cluster_follow(first, second);
    cluster_sql(second, "CREATE TABLE replicated (n int)");
    const char *const verified = format("%s sslmode=verify-full sslrootcert=%s",
                                        cluster_conninfo(first), cluster_certificate(second));
    WAIT_UNTIL(strcmp(ask(verified, "SELECT to_regclass('replicated')"), "replicated") == 0);
    ck_assert_str_eq(ask(verified, "SELECT pg_is_in_recovery()"), "t");
    cluster_destroy(first);
    cluster_destroy(second);
}
END_TEST

START_TEST(a_bouncer_stands_before_the_server) {
    cluster *const server = cluster_create(NULL);
    bouncer *const pooler = bouncer_create(server, "transaction", NULL);
    PGconn *const conn = PQconnectdb(bouncer_conninfo(pooler));
    ck_assert_int_ne(query_long(conn, "SELECT pg_backend_pid()"), PQbackendPID(conn));
    PQfinish(conn);
    bouncer_destroy(pooler);
    cluster_destroy(server);
}
END_TEST

Suite *test_suite(void) {
    Suite *const suite = suite_create("throwaway servers");
    TCase *const tests = test_case(suite, "cluster");
    if (cluster_available()) {
        tcase_add_test(tests, a_server_outlives_a_forked_child_and_restarts);
        tcase_add_test(tests, a_server_ends_with_its_killed_owner);
        tcase_add_test(tests, two_servers_with_tls_swap_roles);
    } else {
        test_skip("throwaway servers", "PostgreSQL's server programs are not installed");
    }
    if (bouncer_available()) {
        tcase_add_test(tests, a_bouncer_stands_before_the_server);
    } else {
        test_skip("a throwaway PgBouncer", "it or PostgreSQL is not installed");
    }
    return suite;
}
