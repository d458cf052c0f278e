/*
 * A libuv service on one thread that never blocks. It prints its port, and sends each TCP client a
 * new ticket number (tickets.sql). On SIGTERM it serves the clients that it has, and exits.
 *
 *     tickets "dbname=app"
 */
#include <pqpool.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

typedef struct {
    uv_tcp_t stream;
    uv_poll_t database;
    pqpool_lease lease;
    PGresult *result;
} client;

static pqpool_loop *acquires;
static uv_tcp_t listener;
static int client_count;

static void stop_when_drained(void) {
    if (client_count == 0 && uv_is_closing((uv_handle_t *)&listener)) {
        uv_stop(listener.loop);
    }
}

static void on_client_closed(uv_handle_t *stream) {
    free(stream->data);
    client_count--;
    stop_when_drained();
}

/* One line always fits in a new socket's buffer. */
static void reply(client *self, const char *kind, const char *text) {
    char line[256];
    const int length = snprintf(line, sizeof line, "%s %.200s\n", kind, text);
    const uv_buf_t buffer = uv_buf_init(line, (unsigned)length);
    uv_try_write((uv_stream_t *)&self->stream, &buffer, 1);
    uv_close((uv_handle_t *)&self->stream, on_client_closed);
}

/* Runs once the loop has let go of the connection's socket, which the next borrower will watch. */
static void on_query_done(uv_handle_t *database) {
    client *self = database->data;
    if (PQresultStatus(self->result) == PGRES_TUPLES_OK) {
        reply(self, "ticket", PQgetvalue(self->result, 0, 0));
    } else {
        reply(self, "error", PQerrorMessage(self->lease.conn));
    }
    PQclear(self->result);
    pqpool_release(&self->lease);
}

static void on_database_readable(uv_poll_t *database, int status, int events) {
    (void)events;
    client *self = database->data;
    bool done = !PQconsumeInput(self->lease.conn) || status != 0;
    while (!done && !PQisBusy(self->lease.conn)) {
        PGresult *result = PQgetResult(self->lease.conn);
        done = result == NULL;
        if (!done) {
            PQclear(self->result);
            self->result = result;
        }
    }
    if (done) {
        uv_close((uv_handle_t *)database, on_query_done);
    }
}

static void on_acquired(uv_poll_t *watcher, int status, int events) {
    (void)status, (void)events;
    pqpool_completion done;
    while (pqpool_loop_collect(acquires, &done)) {
        client *self = done.context;
        self->lease = done.lease;
        PGconn *conn = self->lease.conn;
        if (done.error.status != PQPOOL_OK) {
            reply(self, "error", done.error.message);
        } else if (PQsendQuery(conn, "INSERT INTO tickets DEFAULT VALUES RETURNING number") &&
                   uv_poll_init(watcher->loop, &self->database, PQsocket(conn)) == 0) {
            uv_poll_start(&self->database, UV_READABLE, on_database_readable);
        } else {
            on_query_done((uv_handle_t *)&self->database);
        }
    }
}

static void on_client(uv_stream_t *server, int status) {
    client *self = status == 0 ? calloc(1, sizeof *self) : NULL;
    if (self == NULL) {
        return;
    }
    client_count++;
    uv_tcp_init(server->loop, &self->stream);
    self->stream.data = self->database.data = self;
    uv_accept(server, (uv_stream_t *)&self->stream);
    pqpool_error err;
    if (pqpool_loop_acquire(acquires, PQPOOL_DEFAULT_TIMEOUT, self, NULL, &err) != PQPOOL_OK) {
        reply(self, "error", err.message);
    }
}

static void on_sigterm(uv_signal_t *watcher, int number) {
    (void)watcher, (void)number;
    uv_close((uv_handle_t *)&listener, NULL);
    stop_when_drained();
}

static int serve(uv_loop_t *loop) {
    static uv_poll_t completions;
    uv_poll_init(loop, &completions, pqpool_loop_fd(acquires));
    uv_poll_start(&completions, UV_READABLE, on_acquired);

    static uv_signal_t sigterm;
    uv_signal_init(loop, &sigterm);
    uv_signal_start_oneshot(&sigterm, on_sigterm, SIGTERM);
    signal(SIGPIPE, SIG_IGN);

    struct sockaddr_in address;
    uv_ip4_addr("127.0.0.1", 0, &address);
    uv_tcp_init(loop, &listener);
    uv_tcp_bind(&listener, (struct sockaddr *)&address, 0);
    const int status = uv_listen((uv_stream_t *)&listener, SOMAXCONN, on_client);
    if (status != 0) {
        fprintf(stderr, "cannot listen: %s\n", uv_strerror(status));
        return EXIT_FAILURE;
    }
    uv_tcp_getsockname(&listener, (struct sockaddr *)&address, &(int){sizeof address});
    printf("port %d\n", ntohs(address.sin_port));
    fflush(stdout);
    uv_run(loop, UV_RUN_DEFAULT);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv) {
    pqpool_error err;
    pqpool *pool = pqpool_open(argc > 1 ? argv[1] : NULL, "max_size=8 lease_timeout=10s", &err);
    acquires = pool != NULL ? pqpool_loop_open(pool, &err) : NULL;
    if (acquires == NULL) {
        fprintf(stderr, "%s\n", err.message);
    }
    const int status = acquires != NULL ? serve(uv_default_loop()) : EXIT_FAILURE;
    pqpool_loop_free(acquires);
    pqpool_free(pool);
    return status;
}
