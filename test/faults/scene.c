#include "scene.h"

#include <arpa/inet.h>
#include <sys/socket.h>

static int bound_socket(const char *address, int *port) {
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in name = {.sin_family = AF_INET, .sin_port = htons((uint16_t)*port)};
    socklen_t length = sizeof name;
    ck_assert_int_eq(inet_pton(AF_INET, address, &name.sin_addr), 1);
    ck_assert_int_eq(bind(fd, (struct sockaddr *)&name, length), 0);
    ck_assert_int_eq(getsockname(fd, (struct sockaddr *)&name, &length), 0);
    *port = ntohs(name.sin_port);
    return fd;
}

int refusing_port(void) {
    int port = 0;
    bound_socket("127.0.0.1", &port);
    return port;
}

int silent_port(const char *address, int port) {
    ck_assert_int_eq(listen(bound_socket(address, &port), SOMAXCONN), 0);
    return port;
}

const char *two_hosts(const char *conninfo, int first_port, int second_port) {
    return format("%s host=127.0.0.1,127.0.0.1 port=%d,%d", conninfo, first_port, second_port);
}

pqpool_error failed_acquire(pqpool *pool, int timeout_ms, pqpool_status expected) {
    pqpool_lease lease;
    pqpool_error error = {0};
    const pqpool_status status = pqpool_acquire_timed(pool, timeout_ms, &lease, &error);
    ck_assert_msg(status == expected, "expected \"%s\", got \"%s\": %s", pqpool_strerror(expected),
                  pqpool_strerror(status), error.message);
    ck_assert_int_eq(error.status, expected);
    ck_assert_ptr_null(lease.conn);
    ck_assert_ptr_null(strchr(error.message, '\n'));
    return error;
}

void use_connections(pqpool *pool, int count) {
    pqpool_lease leases[MOST_LEASES];
    ck_assert_int_le(count, MOST_LEASES);
    for (int index = 0; index < count; index++) {
        leases[index] = borrow(pool);
        run_sql(leases[index].conn, "SELECT 1");
    }
    release_many(leases, count);
}

long pool_long(pqpool *pool, const char *sql) {
    PQPOOL_SCOPED pqpool_lease lease = borrow(pool);
    return query_long(lease.conn, sql);
}

long server_long(const cluster *server, const char *sql) {
    PGconn *conn = PQconnectdb(cluster_conninfo(server));
    const long value = query_long(conn, sql);
    PQfinish(conn);
    return value;
}

long serving_port(pqpool *pool) {
    return pool_long(pool, "SHOW port");
}

long long_statements(const cluster *server) {
    return server_long(server, "SELECT count(*) FROM pg_stat_activity "
                               "WHERE wait_event = 'PgSleep' AND query LIKE '%" ENDLESS_SQL "'");
}

void start_long_statement(const cluster *server, const pqpool_lease *lease) {
    const long running = long_statements(server);
    ck_assert_int_eq(PQsendQuery(lease->conn, ENDLESS_SQL), 1);
    WAIT_UNTIL(long_statements(server) > running);
}

const char *pending_sqlstate(PGconn *conn) {
    PGresult *result = PQgetResult(conn);
    const char *field = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *sqlstate = format("%s", field != NULL ? field : "");
    PQclear(result);
    drain_results(conn);
    return sqlstate;
}

bool can_start_servers(const char *what) {
    const bool available = cluster_available();
    if (!available) {
        test_skip(what, "PostgreSQL's server programs are not installed");
    }
    return available;
}
