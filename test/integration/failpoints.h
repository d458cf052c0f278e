/*
 * Makes the library's requests for a resource fail. The linker routes them here (--wrap), and with
 * them those of the harness and of Check, which must therefore not run while a failure is armed.
 */
#ifndef INTEGRATION_FAILPOINTS_H
#define INTEGRATION_FAILPOINTS_H

#include <stdbool.h>

typedef enum {
    RESOURCE_MEMORY,
    RESOURCE_LIBPQ_OBJECT, /* what libpq allocates for the pool */
    RESOURCE_THREAD,
    RESOURCE_DESCRIPTOR,
    RESOURCE_COUNT
} resource;

/* Fails request number `nth`, counted from 1, and if `lasting` every later one. */
void failpoints_arm(resource kind, long nth, bool lasting);
void failpoints_disarm(void);
/* Whether a request has failed since the last arming. */
bool failpoints_fired(void);
/* Blocks allocated while armed and not freed. A leak checker misses those still on a list. */
int failpoints_live_blocks(void);
/* The calling thread's requests of any kind so far, armed or not. */
long failpoints_own_requests(void);

#endif
