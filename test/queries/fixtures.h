/* What the query and adoption tests share. */
#ifndef QUERIES_FIXTURES_H
#define QUERIES_FIXTURES_H

#include "backends.h"
#include "pools.h"
#include "team.h"

/* Checks a call that was given `&err`, and shows the message when the status is another. */
#define ASSERT_GIVES(call, expected, err)                                                          \
    check_status(call, expected, &(err), #call, __FILE__, __LINE__)
void check_status(pqpool_status actual, pqpool_status expected, const pqpool_error *err,
                  const char *call, const char *file, int line);

/* Each changes the messages that surround a statement, so most tests run in all of them. */
typedef enum {
    MODE_PLAIN,
    MODE_SESSION_SQL,
    MODE_DECLARED,
    MODE_CACHED,
    MODE_EVERYTHING,
    RESETTING_MODES,
    MODE_NO_RESET = RESETTING_MODES,
    MODE_NO_RESET_CACHED,
    ALL_MODES
} pool_mode;

/* A ready pool of one connection, unless `options` say otherwise. The first logs to logged(). */
pqpool *open_in_mode(pool_mode mode, const char *conninfo, const char *options);
pqpool *create_in_mode(pool_mode mode, const char *conninfo, const char *options,
                       const pqpool_hooks *hooks);
/* Borrows, and checks that the session is as the mode's set-up left it. */
void assert_session_is_fresh(pqpool *pool, pool_mode mode);

/* These fail the test unless pqpool_exec succeeds. The text is the first value, as format(). */
void exec_ok(pqpool *pool, const char *sql);
const char *exec_text(pqpool *pool, const char *sql);
/* Fails the test unless pqpool_exec gives EQUERY with this SQLSTATE. */
void exec_fails(pqpool *pool, const char *sql, const char *sqlstate);

/* Makes the table `notes (n int)` and the sequence `runs`, which no rollback undoes. */
void create_notes(void);
long run_count(void);
/* Adds a deferred trigger for each row written to `table`. Once in a test. */
void run_at_commit(const char *table, const char *plpgsql);
/*
 * Makes the table `orders (amount int)`, whose deferred trigger refuses a negative amount (23514)
 * and otherwise writes the role and app.tenant that it sees to `audit (seen text)`.
 */
void create_audited_orders(void);

#endif
