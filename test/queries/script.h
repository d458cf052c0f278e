/* A transaction body that is written as data. */
#ifndef QUERIES_SCRIPT_H
#define QUERIES_SCRIPT_H

#include <pqpool.h>

#define RAISE(sqlstate) "DO $$ BEGIN RAISE SQLSTATE '" sqlstate "'; END $$"

typedef struct {
    const char *sql[5]; /* run in turn, whatever their results; ends at the first NULL */
    const char *unread; /* then sent, and left */
    bool gives_up;

    int runs;
    const char *last_value; /* the first value of the last result that had one */
} script;

/* A pqpool_transaction_body whose context is a script. */
bool run_script(PGconn *conn, void *context);

#endif
