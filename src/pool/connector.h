/* Connects, each on a worker of its own, from the credentials hook to a connection in the pool. */
#ifndef PQPOOL_POOL_CONNECTOR_H
#define PQPOOL_POOL_CONNECTOR_H

#include "pool/pool.h"

/* With the lock held, which it releases meanwhile: begins the attempts that the policy wants. */
void connector_grow(pqpool *pool);

/* With the lock held: the socket of some handshake under way, once each. False if there is none. */
bool connector_take_socket(pqpool *pool, socket_id *socket);

#endif
