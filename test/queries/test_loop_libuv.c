/* One libuv thread serves a long queue. */
#include "pools.h"

#include <stdlib.h>
#include <uv.h>

enum { REQUESTS = 10000, CONNECTIONS = 8 };

typedef struct {
    pqpool_loop *acquires;
    uv_poll_t watcher;
    int granted;
    int out_of_order;
    int answered;
    int in_flight;
    int most_in_flight;
} service;

typedef struct {
    service *owner;
    int number;
    pqpool_lease lease;
    uv_poll_t socket;
} request;

static void on_reply(uv_poll_t *socket, int status, int events) {
    request *self = socket->data;
    PGconn *conn = self->lease.conn;
    ck_assert(status == 0 && events == UV_READABLE && PQconsumeInput(conn));
    while (!PQisBusy(conn)) {
        PGresult *result = PQgetResult(conn);
        if (result == NULL) {
            uv_close((uv_handle_t *)socket, NULL);
            self->owner->in_flight--;
            ASSERT_OK(pqpool_release(&self->lease));
            return;
        }
        self->owner->answered += strtol(PQgetvalue(result, 0, 0), NULL, 10) == self->number;
        PQclear(result);
    }
}

static void on_acquired(uv_poll_t *watcher, int status, int events) {
    service *self = watcher->data;
    ck_assert(status == 0 && events == UV_READABLE);
    pqpool_completion done;
    while (pqpool_loop_collect(self->acquires, &done)) {
        ck_assert_msg(done.error.status == PQPOOL_OK, "%s", done.error.message);
        request *next = done.context;
        self->out_of_order += next->number != self->granted++;
        if (++self->in_flight > self->most_in_flight) {
            self->most_in_flight = self->in_flight;
        }
        next->lease = done.lease;
        PQsendQuery(next->lease.conn, format("SELECT %d", next->number));
        uv_poll_init(watcher->loop, &next->socket, PQsocket(next->lease.conn));
        next->socket.data = next;
        uv_poll_start(&next->socket, UV_READABLE, on_reply);
    }
    if (self->granted == REQUESTS) {
        uv_close((uv_handle_t *)watcher, NULL);
    }
}

START_TEST(ten_thousand_queued_acquires_are_served_in_order) {
    pqpool *pool =
        open_pool(test_conninfo(), format("max_size=%d min_idle=%d", CONNECTIONS, CONNECTIONS));
    service self = {.acquires = pqpool_loop_open(pool, NULL), .watcher.data = &self};
    request *requests = calloc(REQUESTS, sizeof *requests);
    ck_assert_ptr_nonnull(requests);
    for (int i = 0; i < REQUESTS; i++) {
        requests[i] = (request){.owner = &self, .number = i};
        pqpool_loop_acquire(self.acquires, 600000, &requests[i], NULL, NULL);
    }
    ck_assert_uint_eq(stats_of(pool).waiting, REQUESTS - CONNECTIONS);

    uv_loop_t loop;
    ck_assert_int_eq(uv_loop_init(&loop), 0);
    ck_assert_int_eq(uv_poll_init(&loop, &self.watcher, pqpool_loop_fd(self.acquires)), 0);
    uv_poll_start(&self.watcher, UV_READABLE, on_acquired);
    uv_run(&loop, UV_RUN_DEFAULT);
    ck_assert_int_eq(uv_loop_close(&loop), 0);

    ck_assert_int_eq(self.answered, REQUESTS);
    ck_assert_int_eq(self.out_of_order, 0);
    ck_assert_int_eq(self.most_in_flight, CONNECTIONS);
    ck_assert_uint_eq(stats_of(pool).created, CONNECTIONS);
    free(requests);
    pqpool_loop_free(self.acquires);
    close_pool(pool);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("libuv");
    tcase_add_test(test_case(suite, "queue"), ten_thousand_queued_acquires_are_served_in_order);
    return suite;
}
