/* Leaving the lock: what the policy decided under it is carried out here (I7). */
#include "pool/connection.h"
#include "pool/workers.h"

#include <sys/eventfd.h>
#include <sys/timerfd.h>

enum { WAKE_BATCH = 16 };

/* Under the lock, since the loop may close its descriptor as soon as it can take it. */
static void hand_to_loop(pqpool_request *request) {
    pqpool_loop *const loop = request->loop;
    list_append(&loop->ready, &request->waiter.link);
    if (!loop->signalled) {
        loop->signalled = true;
        eventfd_write(loop->fd, 1);
    }
}

/* Under the lock, so that a later alarm cannot overwrite an earlier one. */
static void set_alarm(pqpool *pool) {
    const nanos alarm = max_of(core_alarm(&pool->core), 1);
    if (pool->started && alarm < pool->timer_at) {
        pool->timer_at = alarm;
        const struct itimerspec ring = {.it_value = to_timespec(alarm)};
        timerfd_settime(pool->timer_fd, TFD_TIMER_ABSTIME, &ring, NULL);
    }
}

static void unlock_and_wake(pqpool *pool) {
    _Atomic uint32_t *asleep[WAKE_BATCH];
    size_t count = 0;
    for (waiter *caller; (caller = waiter_of(list_pop(&pool->core.answered)));) {
        if (caller->from_loop) {
            hand_to_loop(CONTAINER_OF(caller, pqpool_request, waiter));
            continue;
        }
        _Atomic uint32_t *const signal = &CONTAINER_OF(caller, sleeper, waiter)->signal;
        /* Publishes the answer. The sleeper may return at once, so only its address is kept. */
        if (atomic_exchange(signal, SIGNAL_ANSWERED) != SIGNAL_ASLEEP) {
            continue;
        }
        if (count < WAKE_BATCH) {
            asleep[count++] = signal;
        } else {
            futex_wake(signal);
        }
    }
    set_alarm(pool);
    pthread_mutex_unlock(&pool->lock);
    for (size_t i = 0; i < count; i++) {
        futex_wake(asleep[i]);
    }
}

static void close_and_vacate(job *task) {
    connection *const conn = CONTAINER_OF(task, connection, job);
    pqpool *const pool = conn->pool;
    connection_close(conn);
    pool_lock(pool);
    slot_move(&pool->core, &conn->slot, SLOT_VACANT); /* dooms nothing more */
    unlock_and_wake(pool);
    pool_announce(pool);
    pool_drop(pool);
}

void pool_unlock(pqpool *pool) {
    connection *closing = NULL;
    for (slot *record; (record = slot_of(list_pop(&pool->core.doomed)));) {
        record->owner = NULL;
        connection_of(record)->next_to_close = closing;
        closing = connection_of(record);
    }
    unlock_and_wake(pool);
    while (closing) {
        connection *const conn = closing;
        closing = conn->next_to_close;
        if (!connection_closes_slowly(conn) ||
            !worker_start(conn->pool, &conn->job, close_and_vacate)) {
            close_and_vacate(&conn->job);
        }
    }
}
