/* Admission: a counting semaphore with a live limit and a queue in order of arrival. */
#ifndef PQPOOL_CORE_SEMAPHORE_H
#define PQPOOL_CORE_SEMAPHORE_H

#include "core/slot.h"

/* One acquire. Guarded by the pool's lock from lending_request until it leaves `core.answered`. */
typedef struct {
    list_node link;
    bool queued;
    bool from_loop; /* has no thread of its own to wait or keep time */
    int cpu;
    const char *site;
    nanos arrived_at;
    nanos deadline;
    /* On the coarse clock. Nonzero only while the waiter is sure to wake by itself soon (I6). */
    nanos overtakable_until;

    /* The answer: a status, and with PQPOOL_OK a slot. */
    pqpool_status status;
    bool refused; /* it failed before its deadline */
    slot *granted;
    uint64_t ticket;
    bool overtook;
    bool last_resort; /* no other connection is likelier to be ready */
} waiter;

typedef struct {
    int64_t limit;
    int64_t taken; /* above the limit only after it was lowered */
    list waiters;
} semaphore;

static inline waiter *waiter_of(list_node *node) {
    return node ? CONTAINER_OF(node, waiter, link) : NULL;
}

static inline bool semaphore_has_permit(const semaphore *admission) {
    return admission->taken < admission->limit;
}

static inline waiter *semaphore_oldest(const semaphore *admission) {
    return waiter_of(admission->waiters.first);
}

/* A waiter that comes back, because its connection failed the check, regains its place. */
void semaphore_enqueue(semaphore *admission, waiter *caller, bool returning);
void semaphore_dequeue(semaphore *admission, waiter *caller);

#endif
