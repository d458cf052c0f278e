#include "pool/workers.h"

#include <errno.h>
#include <signal.h>

static pthread_key_t farewell;
static bool has_farewell;

/*
 * A thread counts as ended only after other libraries' thread destructors have run, since OpenSSL's
 * would race with exit(). Setting the key again puts this one into the round after theirs.
 */
static void say_farewell(void *argument) {
    static _Thread_local bool deferred;
    pqpool *const pool = argument;
    if (!deferred && has_farewell && pthread_setspecific(farewell, pool) == 0) {
        deferred = true;
        return;
    }
    /* Both under the lock, so that pqpool_free holds the last reference if no thread is left. */
    pool_lock(pool);
    pool->threads--;
    futex_wake(&pool->threads);
    const bool last = --pool->references == 0;
    pthread_mutex_unlock(&pool->lock);
    if (last) {
        pool_destroy(pool);
    }
}

__attribute__((constructor)) static void make_farewell_key(void) {
    has_farewell = pthread_key_create(&farewell, say_farewell) == 0;
}

static void *worker_main(void *argument) {
    job *const task = argument;
    pqpool *const pool = task->pool;
    pthread_setname_np(pthread_self(), "pqpool");
    task->run(task);
    if (!has_farewell || pthread_setspecific(farewell, pool) != 0) {
        say_farewell(pool);
    }
    return NULL;
}

bool worker_start(pqpool *pool, job *task, void (*run)(job *task)) {
    *task = (job){pool, run};
    pool_retain(pool);
    pool->threads++;
    /* The thread inherits the mask, so it never runs with a signal unblocked. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_attr_t detached;
    pthread_attr_init(&detached);
    pthread_attr_setdetachstate(&detached, PTHREAD_CREATE_DETACHED);
    pthread_t thread;
    const int failure = pthread_create(&thread, &detached, worker_main, task);
    pthread_attr_destroy(&detached);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure) {
        pool->threads--;
        pool->references--; /* the caller holds another */
        futex_wake(&pool->threads);
        errno = failure;
    }
    return !failure;
}
