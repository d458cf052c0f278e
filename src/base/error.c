#include "base/error.h"

#include "base/macros.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

const char *pqpool_strerror(pqpool_status status) {
#define TEXT_OF(name, text) text,
    static const char *const TEXTS[] = {PQPOOL_STATUSES(TEXT_OF)};
    return (size_t)status < COUNT_OF(TEXTS) ? TEXTS[status] : "unknown status";
}

pqpool_status error_set(pqpool_error *err, pqpool_status status, const char *format, ...) {
    if (err) {
        pqpool_error made = {.status = status};
        va_list arguments;
        va_start(arguments, format);
        text_vappend(made.message, sizeof made.message, format, arguments);
        va_end(arguments);
        text_flatten(made.message);
        *err = made;
    }
    return status;
}

void error_append(pqpool_error *err, const char *format, ...) {
    if (err) {
        va_list arguments;
        va_start(arguments, format);
        text_vappend(err->message, sizeof err->message, format, arguments);
        va_end(arguments);
        text_flatten(err->message);
    }
}

void error_set_sqlstate(pqpool_error *err, const char *sqlstate) {
    if (err) {
        snprintf(err->sqlstate, sizeof err->sqlstate, "%.5s", sqlstate);
    }
}

pqpool_status error_copy(pqpool_error *err, const pqpool_error *from) {
    if (err) {
        *err = *from;
    }
    return from->status;
}

const char *result_field(const PGresult *result, int field) {
    const char *const value = PQresultErrorField(result, field);
    return value ? value : "";
}

pqpool_status error_from_result(pqpool_error *err, pqpool_status status, const PGresult *result) {
    const char *const primary = result_field(result, PG_DIAG_MESSAGE_PRIMARY);
    error_set(err, status, "%s", *primary ? primary : PQresultErrorMessage(result));
    error_set_sqlstate(err, result_field(result, PG_DIAG_SQLSTATE));
    return status;
}

pqpool_status error_from_errno(pqpool_error *err, const char *doing) {
    return error_set(err, PQPOOL_ENOMEM, "cannot %s: %s", doing, strerror(errno));
}

pqpool_status error_no_memory(pqpool_error *err) {
    return error_set(err, PQPOOL_ENOMEM, "out of memory");
}

pqpool_status error_required(pqpool_error *err, const char *what) {
    return error_set(err, PQPOOL_EMISUSE, "%s must not be NULL", what);
}
