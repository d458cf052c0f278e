/* The statements that every connection keeps prepared. Read without a lock; only added to. */
#ifndef PQPOOL_SESSION_CATALOG_H
#define PQPOOL_SESSION_CATALOG_H

#include <pqpool.h>
#include <stdatomic.h>

#define RESERVED_PREFIX "pqpool_"
#define AUDIT_NAME RESERVED_PREFIX "audit"
#define AUDIT_COLUMN RESERVED_PREFIX "kept"

/*
 * DISCARD ALL less what it does to prepared statements and advisory locks. RESET ALL comes first,
 * to lift the borrower's statement_timeout; it leaves the role, hence the second.
 */
#define RESET_STEPS(X)                                                                             \
    X(settings, "RESET ALL")                                                                       \
    X(role, "SET SESSION AUTHORIZATION DEFAULT")                                                   \
    X(cursors, "CLOSE ALL")                                                                        \
    X(channels, "UNLISTEN *") X(sequences, "DISCARD SEQUENCES") X(temp, "DISCARD TEMP")

/* Those steps, then the audit: it counts the prepared statements and frees the advisory locks. */
#define STEP_INDEX(what, sql) STEP_##what,
enum { RESET_STEPS(STEP_INDEX) STEP_audit, BUILT_IN };

enum { MOST_DECLARED = 1024, STATEMENT_NAME_SIZE = 64 };

typedef struct {
    const char *sql;
    int nparams;
    const Oid *types; /* or NULL */
} statement_text;

/* A prepared statement's own copy of its text, in one allocation. */
typedef struct statement {
    char name[STATEMENT_NAME_SIZE];
    statement_text text;
    uint64_t hash; /* of the name in the catalog, of the SQL in a cache */
    int index;
    _Atomic(struct statement *) next; /* in the catalog, or in a cache's bucket */
} statement;

/* Copies `text` behind `header_size` zeroed bytes, which begin with the statement. Free it. */
statement *statement_new(size_t header_size, const statement_text *text);
bool statement_text_equal(const statement_text *a, const statement_text *b);
pqpool_status statement_check_nparams(int nparams, pqpool_error *err);
bool statement_send_prepare(PGconn *conn, const char *name, const statement_text *text);

typedef struct {
    statement built_in[BUILT_IN]; /* linked like the rest, which follow the last */
} catalog;

static inline statement *catalog_first_declared(const catalog *declared) {
    return declared->built_in[BUILT_IN - 1].next;
}

void catalog_init(catalog *declared);
void catalog_free(catalog *declared);
const statement *catalog_find(const catalog *declared, const char *name);

/* One thread at a time. Frees `added` unless it keeps it. */
pqpool_status catalog_add(catalog *declared, statement *added, pqpool_error *err);

#endif
