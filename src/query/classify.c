#include "query/classify.h"

#include "base/error.h"

#include <string.h>

typedef struct {
    char text[16];
} word;

static const char *skip_block_comment(const char *sql) {
    int depth = 0;
    do {
        const int change = ascii_starts_with(sql, "/*") - ascii_starts_with(sql, "*/");
        depth += change;
        sql += change ? 2 : 1;
    } while (depth > 0 && *sql);
    return sql;
}

static const char *skip_filler(const char *sql) {
    for (;;) {
        sql += strspn(sql, " \t\r\n\f\v;(");
        if (ascii_starts_with(sql, "--")) {
            sql += strcspn(sql, "\r\n");
        } else if (ascii_starts_with(sql, "/*")) {
            sql = skip_block_comment(sql);
        } else {
            return sql;
        }
    }
}

/* In lower case, with a space on each side, for looking up in a list. */
static word next_word(const char **sql) {
    word out = {" "};
    size_t length = 1;
    for (*sql = skip_filler(*sql); length < sizeof out.text - 2; ++*sql) {
        const char letter = ascii_lower(**sql);
        if ((letter < 'a' || letter > 'z') && letter != '_') {
            break;
        }
        out.text[length++] = letter;
    }
    out.text[length] = ' ';
    return out;
}

static bool is_among(word found, const char *words) {
    return strstr(words, found.text) != NULL;
}

static bool creates_temporary(const char *rest) {
    word found;
    do {
        found = next_word(&rest);
    } while (is_among(found, " or replace global local "));
    return is_among(found, " temp temporary ");
}

pqpool_status classify_statement(const char *sql, bool *plannable, pqpool_error *err) {
    const word first = next_word(&sql);
    *plannable = is_among(first, " select insert update delete with values merge table ");
    if (*plannable) {
        return PQPOOL_OK;
    }
    if (is_among(first, " copy ")) {
        return error_set(err, PQPOOL_EMISUSE, "COPY needs a lease; use pqpool_acquire");
    }
    const char *rest = sql;
    if (is_among(first, " begin start commit end rollback abort savepoint release ") &&
        !is_among(next_word(&rest), " prepared ")) {
        return error_set(err, PQPOOL_EMISUSE,
                         "each pqpool_exec is a transaction of its own, so%scannot work in it; use "
                         "pqpool_transact, or a lease from pqpool_acquire",
                         first.text);
    }
    if (is_among(first, " set reset listen unlisten prepare deallocate declare discard ") ||
        (is_among(first, " create ") && creates_temporary(sql))) {
        return error_set(err, PQPOOL_EMISUSE,
                         "the effect of this%sstatement would end when pqpool_exec returns; use a "
                         "lease from pqpool_acquire, or session_sql",
                         first.text);
    }
    return PQPOOL_OK;
}
