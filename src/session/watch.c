#include "session/watch.h"

#include "base/error.h"

#include <libpq-events.h>
#include <string.h>

static bool field_is(const PGresult *result, int field, const char *value) {
    return strcmp(result_field(result, field), value) == 0;
}

static bool raised(const PGresult *result, const char *sqlstate, const char *function) {
    return field_is(result, PG_DIAG_SQLSTATE, sqlstate) &&
           field_is(result, PG_DIAG_SOURCE_FUNCTION, function);
}

bool is_plan_cache_error(const PGresult *result) {
    /* With a context it came from inside a routine, which may already have committed. */
    return field_is(result, PG_DIAG_CONTEXT, "") &&
           (raised(result, "26000", "FetchPreparedStatement") ||
            raised(result, "0A000", "RevalidateCachedQuery"));
}

bool is_statement_error(const PGresult *result) {
    return field_is(result, PG_DIAG_SEVERITY_NONLOCALIZED, "ERROR");
}

bool log_server_message(logger *log, const char *host, const PGresult *notice) {
    const char *const severity = result_field(notice, PG_DIAG_SEVERITY_NONLOCALIZED);
    const bool fatal = strcmp(severity, "FATAL") == 0 || strcmp(severity, "PANIC") == 0;
    log_line(log, TOPIC_SERVER,
             fatal || strcmp(severity, "WARNING") == 0 ? PQPOOL_LOG_WARNING : PQPOOL_LOG_INFO,
             "%s says: %s: %s (SQLSTATE %s)", host, severity,
             result_field(notice, PG_DIAG_MESSAGE_PRIMARY), result_field(notice, PG_DIAG_SQLSTATE));
    return fatal;
}

static void see_error(session *self, const PGresult *result) {
    if (field_is(result, PG_DIAG_SQLSTATE, "25006")) {
        self->marks |= MARK_READ_ONLY;
    }
    if (is_plan_cache_error(result)) {
        self->wipe = true;
    }
    /* 25P02 only says that an earlier statement failed, and that one is the cause. */
    if (self->error_sink && !field_is(result, PG_DIAG_SQLSTATE, "25P02")) {
        error_from_result(self->error_sink,
                          is_statement_error(result) ? PQPOOL_EQUERY : PQPOOL_EUNAVAILABLE, result);
    }
}

static void see_command(session *self, const char *tag) {
    static const struct {
        const char *tag;
        session_mark mark;
    } TELLING[] = {
        {"SET", MARK_SET_SESSION},
        {"LISTEN", MARK_SET_SESSION},
        {"PREPARE", MARK_SET_SESSION},
        {"BEGIN", MARK_BOUNDARY},
        {"START TRANSACTION", MARK_BOUNDARY},
        {"COMMIT", MARK_BOUNDARY},
        {"PREPARE TRANSACTION", MARK_BOUNDARY},
    };
    for (size_t i = 0; i < COUNT_OF(TELLING); i++) {
        self->marks |= strcmp(tag, TELLING[i].tag) == 0 ? TELLING[i].mark : 0;
    }
    /* No tag is PQprepare, which the audit cannot tell from the pool's own. */
    if ((!*tag && session_resets(self)) || strcmp(tag, "DISCARD ALL") == 0 ||
        strcmp(tag, "DEALLOCATE ALL") == 0) {
        self->wipe = true;
    }
}

/* libpq's input buffer grows to the widest row, however many rows there are. */
static bool has_huge_row(const PGresult *result) {
    if (PQresultMemorySize(result) < BLOAT_BYTES) {
        return false;
    }
    const int rows = PQntuples(result);
    const int columns = PQnfields(result);
    size_t unseen = PQresultMemorySize(result);
    for (int row = 0; row < rows && unseen >= BLOAT_BYTES; row++) {
        size_t width = 0;
        for (int column = 0; column < columns; column++) {
            width += (size_t)PQgetlength(result, row, column);
        }
        if (width >= BLOAT_BYTES) {
            return true;
        }
        unseen -= width;
    }
    return false;
}

static void see_result(session *self, PGresult *result) {
    const ExecStatusType status = PQresultStatus(result);
    self->marks |= MARK_USED | MARK_DIRTY;
    if (status == PGRES_PIPELINE_SYNC) {
        self->marks &= ~(unsigned)MARK_UNSYNCED;
    } else if (PQpipelineStatus(self->conn) != PQ_PIPELINE_OFF) {
        self->marks |= MARK_UNSYNCED;
    }
    if (status == PGRES_FATAL_ERROR) {
        see_error(self, result);
    } else if (status == PGRES_COMMAND_OK) {
        if (self->driver == DRIVER_BORROWER) {
            see_command(self, PQcmdStatus(result));
        }
    } else if (has_huge_row(result)) {
        self->marks |= MARK_BLOATED;
    }
}

static int on_event(PGEventId event, void *details, void *unused) {
    (void)unused;
    /* Results outlive their connection and its pool, so their later events touch nothing. */
    if (event == PGEVT_RESULTCREATE) {
        const PGEventResultCreate *const created = details;
        session *const self = PQinstanceData(created->conn, on_event);
        if (self && self->driver != DRIVER_CHORES) {
            see_result(self, created->result);
        }
    } else if (event == PGEVT_CONNRESET) {
        session *const self = PQinstanceData(((PGEventConnReset *)details)->conn, on_event);
        if (self) {
            self->marks |= MARK_REPLACED;
            self->context->on_reconnect(self);
        }
    } else if (event == PGEVT_CONNDESTROY) {
        session *const self = PQinstanceData(((PGEventConnDestroy *)details)->conn, on_event);
        if (self) {
            self->conn = NULL; /* which libpq's functions take for a broken connection */
        }
    }
    return 1;
}

bool watch_start(session *self) {
    return PQregisterEventProc(self->conn, on_event, "pqpool", NULL) &&
           PQsetInstanceData(self->conn, on_event, self);
}

void watch_stop(session *self) {
    PQsetInstanceData(self->conn, on_event, NULL);
}
