#include "core/semaphore.h"

void semaphore_enqueue(semaphore *admission, waiter *caller, bool returning) {
    list_node *ahead = returning ? NULL : admission->waiters.last;
    if (returning) {
        LIST_EACH (node, &admission->waiters) {
            if (waiter_of(node)->arrived_at >= caller->arrived_at) {
                break;
            }
            ahead = node;
        }
    }
    list_insert(&admission->waiters, ahead, &caller->link);
    caller->queued = true;
}

void semaphore_dequeue(semaphore *admission, waiter *caller) {
    list_remove(&admission->waiters, &caller->link);
    caller->queued = false;
}
