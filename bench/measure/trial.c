#include "measure/trial.h"

#include "base/program.h"

#include <math.h>
#include <pthread.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

static pthread_barrier_t gate;

/* Read by every thread in every cycle, so it has cache lines to itself. */
static struct { alignas(128) atomic_bool raised; } stop_flag;

void record_wait(worker *self, int64_t wait_ns) {
    if (self->wait_count == self->wait_room) {
        self->wait_room = 2 * self->wait_room + 256;
        self->waits_ns = reallocarray(self->waits_ns, self->wait_room, sizeof(double));
        if (self->waits_ns == NULL) {
            fail("out of memory");
        }
    }
    self->waits_ns[self->wait_count++] = (double)wait_ns;
}

static int ascending(const void *left, const void *right) {
    const double a = *(const double *)left;
    const double b = *(const double *)right;
    return (a > b) - (a < b);
}

double median(double *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (isnan(values[i])) {
            return NAN;
        }
    }
    qsort(values, count, sizeof *values, ascending);
    return count > 0 ? (values[(count - 1) / 2] + values[count / 2]) / 2 : NAN;
}

figures no_figures(void) {
    figures none;
    for (figure each = 0; each < FIGURES; each++) {
        none.of[each] = NAN;
    }
    return none;
}

static void *run_worker(void *argument) {
    worker *self = argument;
    const setup *plan = &self->contender->setup;
    pthread_barrier_wait(&gate);
    pthread_barrier_wait(&gate);
    (plan->body != NULL ? plan->body : plan->driver->body)(self);
    return NULL;
}

static usage run_threads(worker *workers, int count, int64_t duration_ns) {
    pthread_t *threads = allocate(count, sizeof *threads);
    atomic_store(&stop_flag.raised, false);
    pthread_barrier_init(&gate, NULL, count + 1);
    for (int i = 0; i < count; i++) {
        const int problem = pthread_create(&threads[i], NULL, run_worker, &workers[i]);
        if (problem != 0) {
            fail("cannot start thread %d: %s", i + 1, strerror(problem));
        }
    }
    /* The clock starts between two barriers: after every thread is up, before any has run. */
    pthread_barrier_wait(&gate);
    const usage before = usage_so_far();
    pthread_barrier_wait(&gate);
    sleep_ns(duration_ns);
    atomic_store(&stop_flag.raised, true);
    const usage used = usage_since(before);
    for (int i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
    }
    pthread_barrier_destroy(&gate);
    free(threads);
    return used;
}

static figures summarise(worker *workers, int count, usage used) {
    worker *all = &workers[0];
    double cycles = 0;
    double fewest = INFINITY;
    double most = 0;
    for (int i = 0; i < count; i++) {
        cycles += (double)workers[i].cycles;
        fewest = fmin(fewest, (double)workers[i].cycles);
        most = fmax(most, (double)workers[i].cycles);
        for (size_t wait = 0; i > 0 && wait < workers[i].wait_count; wait++) {
            record_wait(all, (int64_t)workers[i].waits_ns[wait]);
        }
    }
    figures found = {{
        [CYCLES] = cycles,
        [RATE] = cycles * NS_PER_S / used.elapsed_ns,
        [EVENNESS] = fewest / most,
        [SWITCHES] = used.switches / cycles,
        [CPU_NS] = used.cpu_ns / cycles,
    }};
    const size_t waits = all->wait_count;
    found.of[WAIT_P50_NS] = waits > 0 ? median(all->waits_ns, waits) : NAN;
    found.of[WAIT_P99_NS] = waits > 0 ? all->waits_ns[waits * 99 / 100] : NAN;
    found.of[WAIT_P999_NS] = waits > 0 ? all->waits_ns[waits * 999 / 1000] : NAN;
    found.of[WAIT_MAX_NS] = waits > 0 ? all->waits_ns[waits - 1] : NAN;
    return found;
}

static int thread_count(const setup *plan) {
    if (plan->driver->has_event_loop && plan->work->call == CALL_LOOP) {
        return 1;
    }
    const bool too_many = plan->driver->unpooled && plan->threads > plan->connections;
    return too_many ? plan->connections : plan->threads;
}

static figures run_once(contender *pool, int64_t duration_ns) {
    const setup *plan = &pool->setup;
    const int errors_before = error_count();
    const int count = thread_count(plan);
    worker *workers = allocate(count, sizeof *workers);
    for (int i = 0; i < count; i++) {
        workers[i] = (worker){.contender = pool,
                              .work = plan->work,
                              .stop = &stop_flag.raised,
                              .index = i,
                              .random = (uint64_t)now_ns()};
    }
    const usage used =
        plan->driver->run_elsewhere != NULL
            ? (usage){(double)plan->driver->run_elsewhere(pool, duration_ns, workers), NAN, NAN}
            : run_threads(workers, count, duration_ns);
    const figures found =
        error_count() > errors_before ? no_figures() : summarise(workers, count, used);
    for (int i = 0; i < count; i++) {
        free(workers[i].waits_ns);
    }
    free(workers);
    return found;
}

figures run_trial(contender *pool, int64_t duration_ns) {
    figures found = run_once(pool, duration_ns);
    while (found.of[CYCLES] == 0) {
        duration_ns *= 2;
        found = run_once(pool, duration_ns);
    }
    return found;
}
