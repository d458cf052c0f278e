/* The statements that every connection keeps prepared. Read without a lock; only added to. */
#ifndef PQPOOL_SESSION_CATALOG_H
#define PQPOOL_SESSION_CATALOG_H

#include <pqpool.h>
#include <stdatomic.h>

#define RESERVED_PREFIX "pqpool_"
#define AUDIT_NAME RESERVED_PREFIX "audit"
#define AUDIT_COLUMN RESERVED_PREFIX "kept"

enum { MOST_DECLARED = 1024, MOST_PARAMETERS = 65535, STATEMENT_NAME_SIZE = 64 };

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

typedef struct {
    /* The first entry: counts a session's prepared statements, and frees its advisory locks. */
    statement audit;
} catalog;

void catalog_init(catalog *declared);
void catalog_free(catalog *declared);
const statement *catalog_find(const catalog *declared, const char *name);

/* One thread at a time. Frees `added` unless it keeps it. */
pqpool_status catalog_add(catalog *declared, statement *added, pqpool_error *err);

#endif
