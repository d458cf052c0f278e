/* The session reset and the set-up that follows it, as a chore and as the tail of a batch. */
#ifndef PQPOOL_SESSION_RESET_H
#define PQPOOL_SESSION_RESET_H

#include "session/session.h"

/* Whether a release has anything to send. */
bool reset_is_needed(const session *self);

/* Each sends one query, if there is anything to do. */
send_outcome reset_send(session *self);
send_outcome reset_send_set_up(session *self);

/* Begins a reset: decides whether the session's prepared statements can be kept. */
bool reset_choose_to_keep(session *self);

/* For each successful result of a reset. */
void reset_see_result(session *self, const PGresult *result);

/* Plans the chores that must follow. `set_up_owed`: the set-up was not sent with the reset. */
void reset_succeeded(session *self, bool set_up_owed);

/* After the set-up has run alone, with `set_up_results` results: tries to find its statements. */
void reset_split_set_up(session *self);

/* A statement that the server parses again takes its literals' meaning from these settings. */
uint64_t reset_literal_style(const session *self);

/* Notes how the session stands at login. False when out of memory. */
bool reset_remember_login(session *self);

#endif
