/* Idle connections in order of last use: the cold end is first, the warm end last. */
#ifndef PQPOOL_CORE_DEQUE_H
#define PQPOOL_CORE_DEQUE_H

#include "core/slot.h"

void deque_insert(list *idle, slot *record);

/* The connection to lend next, left in place; NULL if there is none. */
slot *deque_choose(const list *idle, bool lifo, nanos now);

static inline slot *deque_coldest(const list *idle) {
    return slot_of(idle->first);
}

static inline bool slot_is_ripe(const slot *record, nanos now) {
    return !record->reply_pending || record->ripe_at <= now;
}

#endif
