#ifndef PQPOOL_BASE_LIKELY_H
#define PQPOOL_BASE_LIKELY_H

/* Lays the fast path out as a straight line. It must wrap each operand of && for that. */
#define LIKELY(condition) __builtin_expect(!!(condition), 1)

#endif
