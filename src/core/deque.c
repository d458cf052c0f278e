#include "core/deque.h"

/* Keeps a borrow's cost independent of the pool's size. */
enum { LOOK_AHEAD = 8 };

void deque_insert(list *idle, slot *record) {
    const slot *const coldest = deque_coldest(idle);
    list_node *colder = coldest && record->idle_since < coldest->idle_since ? NULL : idle->last;
    while (colder && slot_of(colder)->idle_since > record->idle_since) {
        colder = colder->prev;
    }
    list_insert(idle, colder, &record->link);
}

slot *deque_choose(const list *idle, bool lifo, nanos now) {
    /* The warmest that may be ready, not the surest: that would keep the whole pool in use. */
    list_node *node = lifo ? idle->last : idle->first;
    for (int looked = 0; node && looked < LOOK_AHEAD; looked++) {
        if (slot_is_ripe(slot_of(node), now)) {
            return slot_of(node);
        }
        node = lifo ? node->prev : node->next;
    }
    return deque_coldest(idle);
}
