/* Stopping a statement from outside its thread: cancel requests, and revoking a lease. */
#ifndef PQPOOL_POOL_INTERRUPT_H
#define PQPOOL_POOL_INTERRUPT_H

#include "pool/pool.h"

/* A counted PGcancel, since a request may outlive its connection. NULL is allowed throughout. */
canceller *canceller_new(PGconn *conn);
canceller *canceller_retain(canceller *key);
void canceller_drop(canceller *key);

/* Sends the request from a worker. False for lack of memory or threads. */
bool cancel_start(pqpool *pool, canceller *key);

/* A pooler forwards a cancel only while its client is connected, so closing waits here, briefly. */
void cancel_await(canceller *key);

/* Cuts the socket and cancels what runs; false if no cancel went. Releases the lock meanwhile. */
bool interrupt_statement(connection *conn);

/* The same, with a warning, for a lease that lending_revoke has just taken. */
void interrupt_revoked(connection *conn, const char *why);

#endif
