#include "client.h"

#include "basics.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { AWAIT_LIMIT_S = 30 };

static PQconninfoOption *parse(const char *conninfo) {
    PQconninfoOption *const options = PQconninfoParse(conninfo, NULL);
    if (options == NULL) {
        support_fail("the conninfo is malformed"); /* libpq's message could hold the password */
    }
    return options;
}

static void print_pair(FILE *out, const char *keyword, const char *value) {
    const char *const quote = strpbrk(value, " \t\r\n\f\v'\\") != NULL ? "'" : "";
    fprintf(out, "%s%s=%s", ftell(out) > 0 ? " " : "", keyword, quote);
    for (const char *at = value; *at != '\0'; at++) {
        fprintf(out, "%s%c", *at == '\'' || *at == '\\' ? "\\" : "", *at);
    }
    fputs(quote, out);
}

const char *support_conninfo_with(const char *conninfo, const char *keyword, const char *value) {
    char *text = NULL;
    size_t size = 0;
    FILE *const out = open_memstream(&text, &size);
    support_require(out != NULL, "open_memstream");
    PQconninfoOption *const options = parse(conninfo);
    for (const PQconninfoOption *option = options; option->keyword != NULL; option++) {
        const char *const chosen = strcmp(option->keyword, keyword) == 0 ? value : option->val;
        if (chosen != NULL && chosen[0] != '\0') {
            print_pair(out, option->keyword, chosen);
        }
    }
    PQconninfoFree(options);
    fclose(out);
    const char *const kept = format("%s", text);
    free(text);
    return kept;
}

/* Frees `options`. */
static const char *take_value(PQconninfoOption *options, const char *keyword) {
    const char *value = "";
    for (const PQconninfoOption *option = options; option != NULL && option->keyword != NULL;
         option++) {
        if (option->val != NULL && strcmp(option->keyword, keyword) == 0) {
            value = format("%s", option->val);
        }
    }
    PQconninfoFree(options);
    return value;
}

const char *support_conninfo_value(const char *conninfo, const char *keyword) {
    const char *const given = take_value(parse(conninfo), keyword);
    return given[0] != '\0' ? given : take_value(PQconndefaults(), keyword);
}

static void ignore_text(void *context, const char *message) {
    (void)context;
    (void)message;
}

PGconn *support_connect(const char *conninfo) {
    PQconninfoFree(parse(conninfo));
    PGconn *const conn = PQconnectdb(conninfo);
    if (PQstatus(conn) != CONNECTION_OK) {
        support_fail("%s", PQerrorMessage(conn));
    }
    PQsetNoticeProcessor(conn, ignore_text, NULL);
    return conn;
}

long support_sql(PGconn *conn, const char *sql) {
    PGresult *const result = PQexec(conn, sql);
    const ExecStatusType status = PQresultStatus(result);
    if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK) {
        support_fail("%s: %s", sql, PQerrorMessage(conn));
    }
    const bool has_value = PQntuples(result) > 0 && PQnfields(result) > 0;
    const long value = has_value ? strtol(PQgetvalue(result, 0, 0), NULL, 10) : 0;
    PQclear(result);
    return value;
}

void support_await_sql(PGconn *conn, const char *sql) {
    const int64_t give_up_ns = now_ns() + (int64_t)AWAIT_LIMIT_S * NS_PER_S;
    while (support_sql(conn, sql) == 0) {
        if (now_ns() > give_up_ns) {
            support_fail("never came true: %s", sql);
        }
        pause_ms(2);
    }
}
