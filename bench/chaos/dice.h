/* Seeded randomness. */
#ifndef CHAOS_DICE_H
#define CHAOS_DICE_H

#include <stdint.h>
#include <stdlib.h>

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

#endif
