#include "script.h"

#include "harness.h"

bool run_script(PGconn *conn, void *context) {
    script *body = context;
    body->runs++;
    for (const char *const *sql = body->sql; *sql != NULL; sql++) {
        PGresult *result = PQexec(conn, *sql);
        if (PQntuples(result) > 0) {
            body->last_value = format("%s", PQgetvalue(result, 0, 0));
        }
        PQclear(result);
    }
    if (body->unread != NULL) {
        ck_assert(PQsendQuery(conn, body->unread));
    }
    return !body->gives_up;
}
