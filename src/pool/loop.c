#include "pool/loop.h"

#include "core/lending.h"
#include "pool/borrow.h"
#include "pool/explain.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

pqpool_loop *pqpool_loop_open(pqpool *pool, pqpool_error *err) {
    if (!pool) {
        error_required(err, "pool");
        return NULL;
    }
    if (pool->core.closed) {
        explain_closed(pool, err);
        return NULL;
    }
    pqpool_loop *const loop = malloc(sizeof *loop);
    const int fd = loop ? eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) : -1;
    if (fd < 0) {
        error_from_errno(err, "open a loop");
        free(loop);
        return NULL;
    }
    *loop = (pqpool_loop){.pool = pool, .fd = fd};
    pool_retain(pool);
    pool_lock(pool);
    list_append(&pool->loops, &loop->in_pool);
    pool_unlock(pool);
    return loop;
}

int pqpool_loop_fd(const pqpool_loop *loop) {
    return loop ? loop->fd : -1;
}

pqpool_status pqpool_loop_acquire_at(pqpool_loop *loop, int timeout_ms, void *context,
                                     pqpool_request **request, pqpool_error *err,
                                     const char *site) {
    if (request) {
        *request = NULL;
    }
    if (!loop || loop->inherited) {
        return error_set(err, PQPOOL_EMISUSE, "the loop is NULL, or was opened before a fork");
    }
    pqpool *const pool = loop->pool;
    pqpool_request *const made = malloc(sizeof *made);
    if (!made) {
        return error_no_memory(err);
    }
    const nanos now = clock_now();
    const nanos timeout = timeout_ms == PQPOOL_DEFAULT_TIMEOUT
                              ? pool->config.options.acquire_timeout
                              : from_timeout_ms(timeout_ms);
    *made = (pqpool_request){
        .waiter = {.from_loop = true,
                   .site = site,
                   .arrived_at = now,
                   .deadline = after(now, timeout)},
        .loop = loop,
        .context = context,
    };
    pool_lock(pool);
    pqpool_status status = borrow_request(pool, &made->waiter, err);
    const bool refused = made->waiter.refused;
    if (refused) {
        list_remove(&pool->core.answered, &made->waiter.link);
    } else if (status == PQPOOL_OK) {
        list_append(&loop->requests, &made->in_loop);
    }
    pool_unlock(pool);
    if (refused) {
        status = borrow_fail(pool, &made->waiter, err);
    }
    if (status != PQPOOL_OK) {
        free(made);
    } else if (request) {
        *request = made;
    }
    return status;
}

/* Called with the lock held, which it releases. */
static pqpool_request *take_ready(pqpool_loop *loop) {
    waiter *const caller = waiter_of(list_pop(&loop->ready));
    if (!caller && loop->signalled) {
        eventfd_t ignored;
        eventfd_read(loop->fd, &ignored);
        loop->signalled = false;
    }
    pool_unlock(loop->pool);
    return caller ? CONTAINER_OF(caller, pqpool_request, waiter) : NULL;
}

bool pqpool_loop_collect(pqpool_loop *loop, pqpool_completion *completion) {
    if (!loop || loop->inherited || !completion) {
        return false;
    }
    pqpool *const pool = loop->pool;
    for (;;) {
        pool_lock(pool);
        pqpool_request *const request = take_ready(loop);
        if (!request) {
            return false;
        }
        *completion = (pqpool_completion){.context = request->context};
        if (request->waiter.status != PQPOOL_OK) {
            borrow_fail(pool, &request->waiter, &completion->error);
        } else if (!borrow_deliver(pool, &request->waiter, false, &completion->lease)) {
            pool_unlock(pool);
            continue;
        }
        list_remove(&loop->requests, &request->in_loop);
        free(request);
        return true;
    }
}

static void take_back_grant(pqpool *pool, waiter *caller, nanos now) {
    if (caller->status == PQPOOL_OK) {
        lending_take_back(&pool->core, caller->granted, false, now);
        lending_dispatch(&pool->core, now);
    }
}

void pqpool_loop_cancel(pqpool_request *request) {
    if (!request) {
        return;
    }
    pqpool_loop *const loop = request->loop;
    if (!loop->inherited) {
        pool_lock(loop->pool);
        if (request->waiter.queued) {
            lending_withdraw(&loop->pool->core, &request->waiter, clock_now());
        } else {
            list_remove(&loop->ready, &request->waiter.link);
            take_back_grant(loop->pool, &request->waiter, clock_now());
        }
        pool_unlock(loop->pool);
    }
    list_remove(&loop->requests, &request->in_loop);
    free(request);
}

void loops_refuse_uncollected(pqpool *pool, nanos now) {
    LIST_EACH (in_pool, &pool->loops) {
        const pqpool_loop *const loop = CONTAINER_OF(in_pool, pqpool_loop, in_pool);
        for (list_node *node = loop->inherited ? NULL : loop->ready.first; node;
             node = node->next) {
            waiter *const caller = waiter_of(node);
            take_back_grant(pool, caller, now);
            if (caller->status == PQPOOL_OK) {
                caller->status = PQPOOL_ECLOSED;
                pool->core.counts.refusals++;
            }
        }
    }
}

void pqpool_loop_free(pqpool_loop *loop) {
    if (!loop) {
        return;
    }
    /* The newest first, so that a connection is not passed along a queue that is about to go. */
    for (list_node *node = loop->requests.last; node;) {
        pqpool_request *const request = CONTAINER_OF(node, pqpool_request, in_loop);
        node = node->prev;
        pqpool_loop_cancel(request);
    }
    pqpool *const pool = loop->pool;
    pool_lock(pool);
    list_remove(&pool->loops, &loop->in_pool);
    pool_unlock(pool);
    close(loop->fd);
    free(loop);
    pool_drop(pool);
}
