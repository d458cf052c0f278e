/* These abort on failure, and do not assert: a passing assertion of Check's writes to a file. */
#include "harness.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct log_line {
    const struct log_line *previous;
    const char *text;
} log_line;

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static const log_line *last_line;

static PGresult *execute(PGconn *conn, const char *sql) {
    PGresult *const result = PQexec(conn, sql);
    const ExecStatusType status = PQresultStatus(result);
    if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK) {
        ck_abort_msg("%.2000s: %s %s", sql, PQresStatus(status), PQerrorMessage(conn));
    }
    return result;
}

static PGresult *select_value(PGconn *conn, const char *sql) {
    PGresult *const result = execute(conn, sql);
    if (PQntuples(result) == 0 || PQnfields(result) == 0) {
        ck_abort_msg("%.2000s: no value", sql);
    }
    return result;
}

void run_sql(PGconn *conn, const char *sql) {
    PQclear(execute(conn, sql));
}

const char *query_text(PGconn *conn, const char *sql) {
    PGresult *const result = select_value(conn, sql);
    const char *const text =
        PQgetisnull(result, 0, 0) ? "NULL" : format("%s", PQgetvalue(result, 0, 0));
    PQclear(result);
    return text;
}

long query_long(PGconn *conn, const char *sql) {
    PGresult *const result = select_value(conn, sql);
    const char *const text = PQgetvalue(result, 0, 0);
    char *end = NULL;
    const long value = strtol(text, &end, 10);
    if (end == text) {
        ck_abort_msg("%.2000s: \"%s\" is not a number", sql, text);
    }
    PQclear(result);
    return value;
}

void capture_log(void *context, pqpool_log_level level, const char *message) {
    (void)context;
    (void)level;
    log_line *const line = support_lasting(sizeof *line);
    line->text = format("%s", message);
    pthread_mutex_lock(&log_lock);
    line->previous = last_line;
    last_line = line;
    pthread_mutex_unlock(&log_lock);
}

int logged(const char *needle) {
    int count = 0;
    pthread_mutex_lock(&log_lock);
    for (const log_line *line = last_line; line != NULL; line = line->previous) {
        count += strstr(line->text, needle) != NULL;
    }
    pthread_mutex_unlock(&log_lock);
    return count;
}
