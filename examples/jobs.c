/*
 * A prefork job worker. Each child claims jobs (jobs.sql) with SKIP LOCKED, and sleeps on LISTEN
 * when there are none. On SIGTERM each finishes the job in hand, and exits.
 *
 *     jobs "dbname=app"
 */
#include <poll.h>
#include <pqpool.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORKERS = 4, RETRY_MS = 1000, RESCAN_MS = 60000 };

/* The row stays locked until the commit, so the job of a worker that dies goes to another. */
static bool run_next_job(PGconn *conn, void *found) {
    PGresult *job = PQexec(conn, "SELECT id, input FROM jobs WHERE output IS NULL"
                                 " ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED");
    *(bool *)found = PQntuples(job) == 1;
    if (PQntuples(job) == 1) {
        const char *values[] = {PQgetvalue(job, 0, 0), PQgetvalue(job, 0, 1)};
        PQclear(PQexecParams(conn, "UPDATE jobs SET output = upper($2) WHERE id = $1", 2, NULL,
                             values, NULL, NULL, 0));
    }
    PQclear(job);
    return true; /* After a failed statement, pqpool_transact rolls back and reports it. */
}

/* A LISTEN ends with its lease, so this connection leaves the pool. NULL on failure. */
static PGconn *listen_for_jobs(pqpool *pool) {
    PQPOOL_SCOPED pqpool_lease lease = {0};
    if (pqpool_acquire(pool, &lease, NULL) != PQPOOL_OK) {
        return NULL;
    }
    PGresult *result = PQexec(lease.conn, "LISTEN jobs");
    const bool listening = PQresultStatus(result) == PGRES_COMMAND_OK;
    PQclear(result);
    return listening ? pqpool_detach(&lease) : NULL;
}

/* False if the connection is broken or NULL. */
static bool drain_notifications(PGconn *listener) {
    const bool alive = PQconsumeInput(listener);
    for (PGnotify *each = PQnotifies(listener); each != NULL; each = PQnotifies(listener)) {
        PQfreemem(each);
    }
    return alive;
}

static void work(pqpool *pool, int stop_fd) {
    PGconn *listener = NULL;
    struct pollfd events[] = {{.fd = stop_fd, .events = POLLIN}, {.events = POLLIN}};
    while (events[0].revents == 0) {
        /* Listen first and look second, or a job added in between would go unnoticed. */
        if (!drain_notifications(listener)) {
            PQfinish(listener);
            listener = listen_for_jobs(pool);
        }
        bool found = false;
        pqpool_error err;
        const bool ok = pqpool_transact(pool, NULL, run_next_job, &found, &err) == PQPOOL_OK;
        if (!ok) {
            fprintf(stderr, "%s\n", err.message);
        }
        events[1].fd = PQsocket(listener);
        poll(events, 2, !ok || listener == NULL ? RETRY_MS : found ? 0 : RESCAN_MS);
    }
    PQfinish(listener);
}

int main(int argc, char **argv) {
    /* Each child gets an empty pool of its own. With min_idle=0 the parent never connects. */
    pqpool_error err;
    pqpool *pool = pqpool_open(argc > 1 ? argv[1] : NULL, "max_size=1 min_idle=0", &err);
    if (pool == NULL) {
        fprintf(stderr, "%s\n", err.message);
        return EXIT_FAILURE;
    }
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigaddset(&stop, SIGINT);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    const int stop_fd = signalfd(-1, &stop, 0); /* in each child, it shows that child's signals */

    pid_t children[WORKERS];
    int started = 0;
    for (; stop_fd >= 0 && started < WORKERS && (children[started] = fork()) >= 0; started++) {
        if (children[started] == 0) {
            work(pool, stop_fd);
            pqpool_free(pool);
            return EXIT_SUCCESS;
        }
    }

    int received = 0;
    bool ok = started == WORKERS && sigwait(&stop, &received) == 0;
    for (int i = 0; i < started; i++) {
        kill(children[i], SIGTERM);
    }
    for (int status = 0; wait(&status) > 0;) {
        ok = ok && status == 0;
    }
    pqpool_free(pool);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
