/* A burst that the idle connections can serve sooner than new ones would arrive. */
#include "proxy.h"
#include "wide/wide.h"

#include <pthread.h>

enum { CALLERS = 50, IDLE = 5, CONNECT_MS = 150 };

static pthread_barrier_t gate;

static void *run_one_query(void *pool) {
    pqpool_lease lease;
    pqpool_error err;
    pthread_barrier_wait(&gate);
    pthread_barrier_wait(&gate);
    require_ok(pqpool_acquire(pool, &lease, &err), &err);
    check_answer(PQexec(lease.conn, "SELECT 1 FROM pg_sleep(0.002)"), 1);
    require_ok(pqpool_release(&lease), NULL);
    return NULL;
}

static double serve_burst_ms(pqpool *pool) {
    pthread_t callers[CALLERS];
    pthread_barrier_init(&gate, NULL, CALLERS + 1);
    for (int i = 0; i < CALLERS; i++) {
        if (pthread_create(&callers[i], NULL, run_one_query, pool) != 0) {
            fail("cannot start a thread");
        }
    }
    pthread_barrier_wait(&gate);
    const int64_t start_ns = now_ns();
    pthread_barrier_wait(&gate);
    for (int i = 0; i < CALLERS; i++) {
        pthread_join(callers[i], NULL);
    }
    const int64_t elapsed_ns = now_ns() - start_ns;
    pthread_barrier_destroy(&gate);
    return (double)elapsed_ns / NS_PER_MS;
}

void wide_burst(const settings *asked) {
    double served_ms[MOST_ROUNDS];
    double opened[MOST_ROUNDS];
    proxy *link = proxy_create(asked->conninfo);
    setup plan = usual_setup(asked, WORK_SELECT1, CALLERS);
    plan.conninfo = proxy_conninfo(link);
    plan.connections = IDLE;
    for (int round = 0; round < asked->timing.rounds; round++) {
        proxy_delay_connects(link, 0);
        contender *ours = our_driver.open(&plan);
        pqpool *pool = pool_of(ours);
        require_ok(pqpool_set(pool, "max_size", format("%d", CALLERS), NULL), NULL);
        proxy_delay_connects(link, CONNECT_MS);
        served_ms[round] = serve_burst_ms(pool);
        do {
            sleep_ns((int64_t)2 * CONNECT_MS * NS_PER_MS);
        } while (stats_now(pool).connecting > 0);
        opened[round] = (double)stats_now(pool).created - IDLE;
        our_driver.close(ours);
    }
    proxy_destroy(link);
    cell_number("served_in_ms", median(served_ms, asked->timing.rounds));
    cell_number("opened", median(opened, asked->timing.rounds));
    row_end();
}
