/* A connection's record from its adoption to its close. */
#ifndef PQPOOL_POOL_CONNECTION_H
#define PQPOOL_POOL_CONNECTION_H

#include "pool/pool.h"

#include <sys/epoll.h>

/* With the lock held: a vacant record, made if need be. NULL when out of memory. */
connection *connection_vacancy(pqpool *pool);

/* Notes the socket and cancel key of the session's PGconn. False when out of memory. */
bool connection_note_identity(connection *conn);
void connection_reconnected(session *self);

/* Asks the maintenance thread to look when `events` occur or the peer hangs up; once. */
bool connection_watch(connection *conn, int operation, uint32_t events);

/* With the lock held. NULL for an event of the timer, or of a connection since replaced. */
connection *connection_of_event(const struct epoll_event *event);

/* For the thread that has the slot. */
pqpool_connection_info connection_info(const connection *conn);

typedef bool (*lease_hook)(void *context, PGconn *conn, const pqpool_connection_info *info);

/* Runs a hook on a lent connection, which is revoked if the hook is still running at `due_at`. */
bool connection_passes(connection *conn, lease_hook hook, nanos due_at);

/* With the lock held: passes on what the session's last chores found. */
void connection_report(connection *conn, nanos now);

/* Whether connection_close may block, in a hook or for a cancel. */
bool connection_closes_slowly(const connection *conn);
void connection_close(connection *conn);

#endif
