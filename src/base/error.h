/* Filling a pqpool_error. `err` may always be NULL, and each function returns the status. */
#ifndef PQPOOL_BASE_ERROR_H
#define PQPOOL_BASE_ERROR_H

#include "base/text.h"

#include <pqpool.h>

/* The arguments may point into `err`, to put words before its message. */
PRINTF_LIKE(3)
pqpool_status error_set(pqpool_error *err, pqpool_status status, const char *format, ...);

PRINTF_LIKE(2) void error_append(pqpool_error *err, const char *format, ...);

void error_set_sqlstate(pqpool_error *err, const char *sqlstate);

pqpool_status error_copy(pqpool_error *err, const pqpool_error *from);

/* The server's message and SQLSTATE, or libpq's own message. */
pqpool_status error_from_result(pqpool_error *err, pqpool_status status, const PGresult *result);

/* ENOMEM, for a failed call that set errno. */
pqpool_status error_from_errno(pqpool_error *err, const char *doing);

pqpool_status error_no_memory(pqpool_error *err);

/* EMISUSE, for a NULL argument. */
pqpool_status error_required(pqpool_error *err, const char *what);

/* Never NULL. */
const char *result_field(const PGresult *result, int field);

#endif
