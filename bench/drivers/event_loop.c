/* pqpool from one thread that never blocks but in poll. */
#include "base/program.h"
#include "drivers/drivers.h"

#include <poll.h>
#include <stdlib.h>

typedef struct {
    int64_t asked_ns;
    pqpool_lease lease;
    int key;
} caller;

typedef struct {
    worker *worker;
    pqpool_loop *loop;
    /* Callers with a query in flight, and their sockets. The loop's descriptor comes last. */
    caller **busy;
    struct pollfd *watched;
    int busy_count;
} event_loop;

static void ask(event_loop *state, caller *who) {
    pqpool_error err;
    who->asked_ns = now_ns();
    require_ok(pqpool_loop_acquire(state->loop, PQPOOL_DEFAULT_TIMEOUT, who, NULL, &err), &err);
}

static void start_query(event_loop *state, const pqpool_completion *granted) {
    require_ok(granted->error.status, &granted->error);
    caller *who = granted->context;
    record_wait(state->worker, now_ns() - who->asked_ns);
    const request asked = next_request(state->worker->work, &state->worker->random);
    const char *value = asked.key_text;
    PGconn *conn = granted->lease.conn;
    if (!PQsendQueryParams(conn, asked.sql, asked.nparams, NULL, &value, NULL, NULL, 0)) {
        fail("%s", PQerrorMessage(conn));
    }
    who->lease = granted->lease;
    who->key = asked.key;
    state->busy[state->busy_count] = who;
    state->watched[state->busy_count++] = (struct pollfd){.fd = PQsocket(conn), .events = POLLIN};
}

/* True once the query is over. */
static bool read_answer(const caller *who) {
    PGconn *conn = who->lease.conn;
    if (!PQconsumeInput(conn)) {
        fail("%s", PQerrorMessage(conn));
    }
    while (!PQisBusy(conn)) {
        PGresult *result = PQgetResult(conn);
        if (result == NULL) {
            return true;
        }
        check_answer(result, who->key);
    }
    return false;
}

static void finish_queries(event_loop *state) {
    for (int i = state->busy_count - 1; i >= 0; i--) {
        caller *who = state->busy[i];
        if (state->watched[i].revents == 0 || !read_answer(who)) {
            continue;
        }
        state->busy_count--;
        state->busy[i] = state->busy[state->busy_count];
        state->watched[i] = state->watched[state->busy_count];
        require_ok(pqpool_release(&who->lease), NULL);
        if (!stopped(state->worker)) {
            state->worker->cycles++;
            ask(state, who);
        }
    }
}

pqpool_loop *open_loop(pqpool *pool) {
    pqpool_error err;
    pqpool_loop *loop = pqpool_loop_open(pool, &err);
    require_ok(loop != NULL ? PQPOOL_OK : err.status, &err);
    return loop;
}

void run_event_loop(worker *self, pqpool *pool, int callers) {
    event_loop state = {.worker = self,
                        .loop = open_loop(pool),
                        .busy = allocate(callers, sizeof(caller *)),
                        .watched = allocate(callers + 1, sizeof(struct pollfd))};
    caller *everyone = allocate(callers, sizeof *everyone);
    for (int i = 0; i < callers; i++) {
        ask(&state, &everyone[i]);
    }
    for (;;) {
        const bool going = !stopped(self);
        for (pqpool_completion granted; going && pqpool_loop_collect(state.loop, &granted);) {
            start_query(&state, &granted);
        }
        if (!going && state.busy_count == 0) {
            break;
        }
        state.watched[state.busy_count] =
            (struct pollfd){.fd = pqpool_loop_fd(state.loop), .events = POLLIN};
        poll(state.watched, state.busy_count + going, -1);
        finish_queries(&state);
    }
    pqpool_loop_free(state.loop);
    free(everyone);
    free(state.watched);
    free(state.busy);
}
