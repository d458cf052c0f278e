/* An intrusive doubly linked list. All zeroes is an empty list. */
#ifndef PQPOOL_BASE_LIST_H
#define PQPOOL_BASE_LIST_H

#include "base/macros.h"

typedef struct list_node {
    struct list_node *prev;
    struct list_node *next;
} list_node;

typedef struct {
    list_node *first;
    list_node *last;
    size_t count;
} list;

// NOLINTNEXTLINE(bugprone-macro-parentheses): `node` is being declared
#define LIST_EACH(node, items) for (list_node *node = (items)->first; node; node = node->next)

/* A NULL `after` inserts at the front. */
static inline void list_insert(list *items, list_node *after, list_node *node) {
    node->prev = after;
    node->next = after ? after->next : items->first;
    *(after ? &after->next : &items->first) = node;
    *(node->next ? &node->next->prev : &items->last) = node;
    items->count++;
}

static inline void list_append(list *items, list_node *node) {
    list_insert(items, items->last, node);
}

static inline void list_remove(list *items, list_node *node) {
    *(node == items->first ? &items->first : &node->prev->next) = node->next;
    *(node->next ? &node->next->prev : &items->last) = node->prev;
    items->count--;
}

static inline list_node *list_pop(list *items) {
    list_node *const first = items->first;
    if (first) {
        list_remove(items, first);
    }
    return first;
}

#endif
