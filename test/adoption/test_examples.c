/* Runs the programs of examples/ and checks what they do. */
#include "cluster.h"
#include "fixtures.h"
#include "program.h"

#include <arpa/inet.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXAMPLE(name) BUILD_ROOT "/examples/" name
#define SCHEMA(name) file_text(SOURCE_ROOT "/examples/" name ".sql")

static long lock_waiters(void) {
    return query_long(test_admin(), "SELECT count(*) FROM pg_locks l, pg_database d WHERE"
                                    " NOT granted AND d.oid = l.database"
                                    " AND datname = current_database()");
}

START_TEST(tenants_see_only_their_own_invoices) {
    enum { INVOICES = 20 };
    static const struct {
        const char *name;
        int amount;
    } tenants[] = {{"acme", 1}, {"o'brien", 1000}, {"zeta", 1000000}};
    run_sql(test_admin(), SCHEMA("tenants"));
    const char *input = "acme lots\n";
    for (int i = 0; i < INVOICES * COUNT_OF(tenants); i++) {
        const int turn = i % COUNT_OF(tenants);
        input = format("%s%s %d\n", input, tenants[turn].name, tenants[turn].amount);
    }
    const char *conninfo = conninfo_for(test_role("pw"), "pw");
    const char *output = program_run(COMMAND(EXAMPLE("tenants"), conninfo), input);

    /* Each running total shows once: serializable, and with no other tenant's amount in it. */
    for (int i = 0; i < COUNT_OF(tenants); i++) {
        for (int count = 1; count <= INVOICES; count++) {
            const char *line = format("%s owes %d\n", tenants[i].name, count * tenants[i].amount);
            ASSERT_CONTAINS(output, line);
        }
    }
    ASSERT_CONTAINS(output, "acme failed: ");
    ASSERT_CONTAINS(output, "\"lots\"");
}
END_TEST

static int connect_to(int port) {
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_port = htons((uint16_t)port),
                                        .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    const int fd = socket(AF_INET, SOCK_STREAM, 0);
    ck_assert_int_eq(connect(fd, (const struct sockaddr *)&address, sizeof address), 0);
    return fd;
}

static const char *read_reply(int fd) {
    char reply[256] = "";
    ck_assert_int_gt(recv(fd, reply, sizeof reply - 1, MSG_WAITALL), 0);
    close(fd);
    return format("%s", reply);
}

START_TEST(tickets_serves_many_clients_and_drains) {
    enum { CLIENTS = 100, CONNECTIONS = 8 };
    program service = program_start(COMMAND(EXAMPLE("tickets"), test_conninfo()), "");
    char banner[32];
    ck_assert_ptr_nonnull(fgets(banner, sizeof banner, service.output));
    const int port = (int)strtol(banner + strlen("port "), NULL, 10);
    const char *replies = read_reply(connect_to(port));
    ASSERT_CONTAINS(replies, "error ERROR:  relation \"tickets\" does not exist");

    run_sql(test_admin(), SCHEMA("tickets"));
    int clients[CLIENTS + CONNECTIONS];
    for (int i = 0; i < CLIENTS; i++) {
        clients[i] = connect_to(port);
    }
    for (int i = 0; i < CLIENTS; i++) {
        replies = format("%s%s", replies, read_reply(clients[i]));
    }

    /* Eight statements blocked at once show that the one thread is not. */
    run_sql(test_admin(), "BEGIN; LOCK tickets");
    for (int i = CLIENTS; i < COUNT_OF(clients); i++) {
        clients[i] = connect_to(port);
    }
    WAIT_UNTIL(lock_waiters() == CONNECTIONS);
    kill(service.pid, SIGTERM);
    run_sql(test_admin(), "COMMIT");
    for (int i = CLIENTS; i < COUNT_OF(clients); i++) {
        replies = format("%s%s", replies, read_reply(clients[i]));
    }
    program_finish(&service);
    for (int number = 1; number <= COUNT_OF(clients); number++) {
        ASSERT_CONTAINS(replies, format("ticket %d\n", number));
    }
}
END_TEST

enum { JOB_WORKERS = 4 };

#define LISTENERS "pg_stat_activity WHERE datname = current_database() AND query = 'LISTEN jobs'"

static void add_jobs(int count) {
    run_sql(test_admin(), format("INSERT INTO jobs (input) SELECT 'job ' || n"
                                 " FROM generate_series(1, %d) AS n; NOTIFY jobs",
                                 count));
}

static long finished_jobs(void) {
    return query_long(test_admin(), "SELECT count(*) FROM jobs WHERE output = upper(input)");
}

START_TEST(jobs_run_once_each_and_sigterm_drains) {
    create_notes();
    run_sql(test_admin(), SCHEMA("jobs"));
    /* Counts each run of a job, and lets the test hold jobs up with a lock on `notes`. */
    run_at_commit("jobs",
                  "IF TG_OP = 'UPDATE' THEN INSERT INTO notes VALUES (nextval('runs')); END IF");
    add_jobs(50);
    program workers = program_start(COMMAND(EXAMPLE("jobs"), test_conninfo()), "");
    WAIT_UNTIL(finished_jobs() == 50);
    WAIT_UNTIL(query_long(test_admin(), "SELECT count(*) FROM " LISTENERS) == JOB_WORKERS);
    kill(workers.pid, SIGSTOP); /* as Ctrl-Z and fg would */
    waitpid(workers.pid, NULL, WUNTRACED);
    kill(workers.pid, SIGCONT);
    add_jobs(50);
    WAIT_UNTIL(finished_jobs() == 100);

    run_sql(test_admin(), "SELECT pg_terminate_backend(pid, 20000) FROM " LISTENERS);
    WAIT_UNTIL(query_long(test_admin(), "SELECT count(*) FROM " LISTENERS) == JOB_WORKERS);
    PGconn *gate = connect_directly(test_conninfo());
    run_sql(gate, "BEGIN; LOCK notes");
    add_jobs(5000);
    WAIT_UNTIL(lock_waiters() == JOB_WORKERS);
    kill(workers.pid, SIGTERM);
    PQfinish(gate);
    program_finish(&workers);
    ck_assert_int_ge(finished_jobs(), 100 + JOB_WORKERS);
    ck_assert_msg(finished_jobs() < 5000, "the workers went on after SIGTERM");
    ck_assert_msg(run_count() == finished_jobs(), "a job was abandoned, or ran twice");
    WAIT_UNTIL(backend_count() == 0);
}
END_TEST

START_TEST(guestbook_reads_from_the_replica_while_it_can) {
    cluster *primary = cluster_create(NULL);
    cluster_sql(primary, SCHEMA("guestbook"));
    cluster *replica = cluster_create_standby(primary);
    const char *writer = cluster_conninfo(primary);
    const char *reader = cluster_conninfo(replica);
    const char *guestbook = EXAMPLE("guestbook");
    const char *const *read = COMMAND(guestbook, writer, reader);

    const char *output = program_run(COMMAND(guestbook, writer, reader, "it's me"), "");
    ck_assert_str_eq(output, "primary: it's me\n");
    WAIT_UNTIL(strcmp(program_run(read, ""), "replica: it's me\n") == 0);
    cluster_stop(replica, STOP_FAST);
    output = program_run(read, "");
    ck_assert_str_eq(output, "primary: it's me\n");
    cluster_destroy(replica);
    cluster_destroy(primary);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("examples");
    TCase *tests = test_case(suite, "examples");
    tcase_add_test(tests, tenants_see_only_their_own_invoices);
    tcase_add_test(tests, jobs_run_once_each_and_sigterm_drains);
    if (HAVE_LIBUV) {
        tcase_add_test(tests, tickets_serves_many_clients_and_drains);
    } else {
        test_skip("the libuv example", "libuv is not installed");
    }
    if (cluster_available()) {
        tcase_add_test(tests, guestbook_reads_from_the_replica_while_it_can);
    } else {
        test_skip("the replica example", "PostgreSQL is not installed");
    }
    return suite;
}
