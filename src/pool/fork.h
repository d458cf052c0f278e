/* Keeps pools usable on both sides of fork(), and the child off the parent's sockets. */
#ifndef PQPOOL_POOL_FORK_H
#define PQPOOL_POOL_FORK_H

#include "pool/pool.h"

void fork_remember(pqpool *pool);
void fork_forget(pqpool *pool);

/* Brackets calls that take locks inside other libraries, which a child would inherit held. */
void fork_hold_off(void);
void fork_allow(void);

#endif
