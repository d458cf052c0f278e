/* The things that go wrong. */
#ifndef CHAOS_FAULTS_H
#define CHAOS_FAULTS_H

#include "dice.h"
#include "site.h"

#include <pqpool.h>

typedef struct {
    site *servers;
    pqpool *pool;
    int max_size;
    dice luck;
} victim;

typedef struct {
    const char *name;
    /* Returns once a writable server can be reached again. */
    void (*strike)(victim *target);
    /* Optional; runs after the pool has recovered, so that it cannot help. */
    void (*repair)(victim *target);
} fault;

enum { FAULT_KINDS = 10 };

/* Fills `deck` with every kind of fault, in random order. */
void faults_shuffle(fault deck[FAULT_KINDS], dice *luck);

#endif
