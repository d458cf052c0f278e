/* Small macros that belong to no module. */
#ifndef PQPOOL_BASE_MACROS_H
#define PQPOOL_BASE_MACROS_H

#include <stddef.h>

#define CACHE_LINE 64

/* The struct whose `member` is at `pointer`, which must not be NULL. */
#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Lays the fast path out as a straight line. It must wrap each operand of && for that. */
#define LIKELY(condition) __builtin_expect(!!(condition), 1)

#endif
