/* Keeps pools usable on both sides of fork(), and the child off the parent's sockets. */
#ifndef PQPOOL_POOL_FORK_H
#define PQPOOL_POOL_FORK_H

#include "pool/pool.h"

void fork_remember(pqpool *pool);
void fork_forget(pqpool *pool);

#endif
