/* What kind of statement some SQL is, from its first words. */
#ifndef PQPOOL_QUERY_CLASSIFY_H
#define PQPOOL_QUERY_CLASSIFY_H

#include <pqpool.h>

/* EMISUSE for one that needs a lease. `plannable`: it has a plan that is worth keeping. */
pqpool_status classify_statement(const char *sql, bool *plannable, pqpool_error *err);

#endif
