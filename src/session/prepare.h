/* The chores that prepare the declared statements which a session lacks, and drop cached ones. */
#ifndef PQPOOL_SESSION_PREPARE_H
#define PQPOOL_SESSION_PREPARE_H

#include "session/session.h"

bool prepare_is_needed(const session *self);
send_outcome prepare_send(session *self);

send_outcome prepare_send_deallocations(session *self);

/* A statement that the server refuses is logged and left out. */
void prepare_see_result(session *self, const PGresult *result);

#endif
