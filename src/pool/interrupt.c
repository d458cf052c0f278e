#include "pool/interrupt.h"

#include "pool/explain.h"
#include "pool/workers.h"

#include <stdlib.h>

#define CANCEL_HEAD_START (50 * MILLISECOND)

/* PQcancel has no timeout, so a silent server must not collect threads without end. */
enum { SPARE_CANCELS = 32 };

struct canceller {
    _Atomic int references;
    _Atomic uint32_t in_flight;
    PGcancel *key;
};

typedef struct {
    job job;
    canceller *key;
    socket_id socket;
} interrupt_job;

canceller *canceller_new(PGconn *conn) {
    canceller *const made = malloc(sizeof *made);
    PGcancel *const key = made ? PQgetCancel(conn) : NULL;
    if (!key) {
        free(made);
        return NULL;
    }
    *made = (canceller){.references = 1, .key = key};
    return made;
}

canceller *canceller_retain(canceller *key) {
    if (key) {
        key->references++;
    }
    return key;
}

void canceller_drop(canceller *key) {
    if (key && --key->references == 0) {
        PQfreeCancel(key->key);
        free(key);
    }
}

static bool start_job(pqpool *pool, canceller *key, socket_id socket, void (*run)(job *task)) {
    interrupt_job *const work = malloc(sizeof *work);
    if (!work) {
        return false;
    }
    *work = (interrupt_job){.key = canceller_retain(key), .socket = socket};
    if (!worker_start(pool, &work->job, run)) {
        key->references--; /* the caller holds another */
        free(work);
        return false;
    }
    return true;
}

static void end_job(interrupt_job *work) {
    canceller_drop(work->key);
    free(work);
}

static void note_cancel_ended(pqpool *pool, canceller *key) {
    pool->cancels--;
    key->in_flight--;
    futex_wake(&key->in_flight);
}

static void run_cancel(job *task) {
    interrupt_job *const work = CONTAINER_OF(task, interrupt_job, job);
    char complaint[256];
    if (!PQcancel(work->key->key, complaint, sizeof complaint)) {
        log_line(&task->pool->context.log, TOPIC_REVOKE, PQPOOL_LOG_INFO, "cancel failed: %s",
                 complaint);
    }
    note_cancel_ended(task->pool, work->key);
    end_job(work);
}

bool cancel_start(pqpool *pool, canceller *key) {
    if (!key) {
        return false;
    }
    key->in_flight++;
    if (++pool->cancels <= 2 * pool->config.options.max_size + SPARE_CANCELS &&
        start_job(pool, key, (socket_id){0}, run_cancel)) {
        return true;
    }
    note_cancel_ended(pool, key);
    return false;
}

void cancel_await(canceller *key) {
    futex_await_zero(&key->in_flight, clock_now() + CANCEL_HEAD_START);
}

static void run_late_cut(job *task) {
    interrupt_job *const work = CONTAINER_OF(task, interrupt_job, job);
    cancel_await(work->key);
    socket_cut(work->socket);
    end_job(work);
}

bool interrupt_statement(connection *conn) {
    pqpool *const pool = conn->pool;
    const socket_id socket = conn->socket;
    const bool cancel_first = conn->behind_pooler;
    canceller *const key = canceller_retain(conn->canceller);
    pool_unlock(pool);

    /* Cut first where possible: its holder then cannot start another statement. */
    if (!cancel_first) {
        socket_cut(socket);
    }
    const bool cancelling = cancel_start(pool, key);
    if (cancel_first && !(cancelling && start_job(pool, key, socket, run_late_cut))) {
        socket_cut(socket);
    }
    canceller_drop(key);
    pool_lock(pool);
    return cancelling;
}

void interrupt_revoked(connection *conn, const char *why) {
    pqpool *const pool = conn->pool;
    const holder_text holder = explain_holder(conn, clock_now());
    const bool cancelling = interrupt_statement(conn);
    pool_unlock(pool);
    pool_announce(pool);
    POOL_WARN(pool, TOPIC_REVOKE, "revoked the lease of %s: %s%s", holder.text, why,
              cancelling ? "" : "; no cancel could be sent, so its statement may still run");
    pool_lock(pool);
}
