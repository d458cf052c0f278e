#include "session/catalog.h"

#include "base/error.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

statement *statement_new(size_t header_size, const statement_text *text) {
    const size_t types_size = text->types ? (size_t)text->nparams * sizeof(Oid) : 0;
    const size_t sql_size = strlen(text->sql) + 1;
    statement *const made = calloc(1, header_size + types_size + sql_size);
    if (made) {
        char *const tail = (char *)made + header_size;
        made->text.nparams = text->nparams;
        made->text.types = text->types ? memcpy(tail, text->types, types_size) : NULL;
        made->text.sql = memcpy(tail + types_size, text->sql, sql_size);
    }
    return made;
}

bool statement_text_equal(const statement_text *a, const statement_text *b) {
    if (a->nparams != b->nparams) {
        return false;
    }
    for (int i = 0; i < a->nparams; i++) {
        if ((a->types ? a->types[i] : 0) != (b->types ? b->types[i] : 0)) {
            return false;
        }
    }
    return strcmp(a->sql, b->sql) == 0;
}

pqpool_status statement_check_nparams(int nparams, pqpool_error *err) {
    return nparams >= 0 && nparams <= UINT16_MAX
               ? PQPOOL_OK
               : error_set(err, PQPOOL_EMISUSE, "nparams must be 0 to %d", UINT16_MAX);
}

bool statement_send_prepare(PGconn *conn, const char *name, const statement_text *text) {
    return PQsendPrepare(conn, name, text->sql, text->types ? text->nparams : 0, text->types);
}

void catalog_init(catalog *declared) {
#define ENTRY(what, statement_sql)                                                                 \
    {.name = RESERVED_PREFIX "reset_" #what, .text.sql = (statement_sql)},
    *declared = (catalog){{RESET_STEPS(ENTRY){
        .name = AUDIT_NAME,
        .text.sql = "SELECT pg_catalog.count(*) AS " AUDIT_COLUMN ", pg_catalog.bool_or(from_sql), "
                    "pg_catalog.pg_my_temp_schema(), pg_catalog.pg_advisory_unlock_all() "
                    "FROM pg_catalog.pg_prepared_statement()",
    }}};
    for (int i = 1; i < BUILT_IN; i++) {
        declared->built_in[i].index = i;
        declared->built_in[i - 1].next = &declared->built_in[i];
    }
}

void catalog_free(catalog *declared) {
    for (statement *entry = catalog_first_declared(declared); entry;) {
        statement *const next = entry->next;
        free(entry);
        entry = next;
    }
}

const statement *catalog_find(const catalog *declared, const char *name) {
    const uint64_t hash = hash_text(name);
    const statement *entry = catalog_first_declared(declared);
    while (entry && (entry->hash != hash || strcmp(entry->name, name) != 0)) {
        entry = entry->next;
    }
    return entry;
}

pqpool_status catalog_add(catalog *declared, statement *added, pqpool_error *err) {
    const statement *const namesake = catalog_find(declared, added->name);
    statement *last = declared->built_in;
    while (last->next) {
        last = last->next;
    }
    if (!namesake && last->index + 1 < BUILT_IN + MOST_DECLARED) {
        added->hash = hash_text(added->name);
        added->index = last->index + 1;
        last->next = added;
        return PQPOOL_OK;
    }
    const bool repeated = namesake && statement_text_equal(&namesake->text, &added->text);
    free(added);
    if (repeated) {
        return PQPOOL_OK;
    }
    return namesake
               ? error_set(err, PQPOOL_EMISUSE,
                           "\"%s\" is already declared with other SQL or types", namesake->name)
               : error_set(err, PQPOOL_EMISUSE, "at most %d statements can be declared",
                           MOST_DECLARED);
}
