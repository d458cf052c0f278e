/* Time and seeded randomness. */
#ifndef CHAOS_BASICS_H
#define CHAOS_BASICS_H

#include <stdint.h>
#include <stdlib.h>
#include <time.h>

typedef struct {
    unsigned short state[3];
} dice;

static inline dice dice_from(uint64_t seed) {
    const uint64_t spread = (seed + 1) * 0x9e3779b97f4a7c15U;
    return (dice){{(uint16_t)(spread >> 16), (uint16_t)(spread >> 32), (uint16_t)(spread >> 48)}};
}

/* From 0 to `sides` - 1. */
static inline int roll(dice *luck, int sides) {
    return (int)(erand48(luck->state) * sides);
}

static inline int64_t clock_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static inline void sleep_ms(int duration_ms) {
    nanosleep(&(struct timespec){duration_ms / 1000, duration_ms % 1000 * 1000000L}, NULL);
}

#endif
