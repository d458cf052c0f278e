/* Jitter; not for secrets. */
#ifndef PQPOOL_BASE_RANDOM_H
#define PQPOOL_BASE_RANDOM_H

#include <stdint.h>

/* SplitMix64: any state is a good seed. `bound` must be positive. */
static inline int64_t random_below(uint64_t *state, int64_t bound) {
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return (int64_t)((bits ^ (bits >> 31)) % (uint64_t)bound);
}

#endif
