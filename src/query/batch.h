/* Several statements in one round trip, ending perhaps in COMMIT and the reset. */
#ifndef PQPOOL_QUERY_BATCH_H
#define PQPOOL_QUERY_BATCH_H

#include "session/session.h"

/* Steps are numbered from 1, so 0 is "none". */
typedef struct {
    session *session;
    bool pipelined;
    int steps;
    bool unsent;   /* libpq would not take the step after the last, so none followed */
    int kept_step; /* whose result the caller wants */
    int commit_step;

    /* After batch_run. The two results are the caller's to clear. */
    int succeeded; /* this many steps, in order */
    PGresult *result;
    PGresult *error; /* the first, or NULL if none came or libpq made none */
    bool committed;
    bool rolled_back; /* COMMIT found a failed transaction */
    bool was_reset;
} batch;

/* Without a pipeline there is one step, and it commits by itself. */
batch batch_start(session *self, bool pipelined);

/* Counts the step that a PQsend function has just returned `sent` for, and returns its number. */
int batch_note(batch *work, bool sent);
int batch_add(batch *work, const char *sql);

/* The reset must follow the commit, or deferred triggers would run in the reset session. */
void batch_add_commit(batch *work);

void batch_run(batch *work);

/* Takes note of the reset. The session's list of statements must be up to date by now. */
void batch_finish(const batch *work);

/* Whether the server answered with an error that leaves no doubt about the outcome. */
bool batch_was_refused(const batch *work);

/* What the server or libpq said of a batch that failed. */
void batch_explain(const batch *work, pqpool_status status, pqpool_error *err);

#endif
