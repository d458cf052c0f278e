#include "session/prepare.h"

#include "base/error.h"
#include "session/reset.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const statement *first_missing(const session *self, const statement *from) {
    while (from && session_has_prepared(self, from)) {
        from = from->next;
    }
    return from;
}

static const statement *first_wanted(const session *self) {
    const catalog *const all = &self->context->declared;
    const statement *const declared = catalog_first_declared(all);
    if (!session_is_stable(self) || (!declared && !session_caches(self))) {
        return NULL;
    }
    return first_missing(self, session_resets(self) ? all->built_in : declared);
}

bool prepare_is_needed(const session *self) {
    return first_wanted(self) != NULL;
}

send_outcome prepare_send(session *self) {
    self->preparing = first_wanted(self);
    self->syncs_due = 0;
    for (const statement *each = self->preparing; each; each = first_missing(self, each->next)) {
        self->syncs_due++;
    }
    if (self->syncs_due == 0) {
        return SEND_NOTHING;
    }
    /* Parsing waits for table locks; all those waits together must not make the chore late. */
    const nanos patience =
        self->retrying ? 0
                       : min_of(options_of(self)->validation_timeout, SECOND) / 2 / self->syncs_due;
    char limit[64];
    snprintf(limit, sizeof limit, "%" PRId64 "ms", max_of(patience / MILLISECOND, 1));
    const char *const values[] = {limit};
    self->retrying = false;
    self->literal_style = reset_literal_style(self);

    PGconn *const conn = self->conn;
    if (!self->prepared) {
        self->prepared = calloc((BUILT_IN + MOST_DECLARED + 63) / 64, sizeof *self->prepared);
    }
    bool sent = self->prepared && PQenterPipelineMode(conn);
    const statement *each = self->preparing;
    for (int left = self->syncs_due; left > 0 && each && sent; left--) {
        /* A Sync for each, so that one failure does not skip the rest. */
        sent = PQsendQueryParams(conn, "SELECT pg_catalog.set_config('lock_timeout', $1, true)", 1,
                                 NULL, values, NULL, NULL, 0) &&
               statement_send_prepare(conn, each->name, &each->text) && PQpipelineSync(conn);
        each = first_missing(self, each->next);
    }
    return sent ? SEND_DONE : SEND_FAILED;
}

send_outcome prepare_send_deallocations(session *self) {
    const list *const entries = &self->cache.by_use;
    if (entries->count == 0) {
        return SEND_NOTHING;
    }
    char *const sql = malloc(entries->count * (sizeof "DEALLOCATE ;" + STATEMENT_NAME_SIZE));
    if (!sql) {
        return SEND_FAILED;
    }
    char *end = sql;
    LIST_EACH (node, entries) {
        end += sprintf(end, "DEALLOCATE %s;", CONTAINER_OF(node, cache_entry, link)->prepared.name);
    }
    const bool sent = PQsendQuery(self->conn, sql);
    free(sql);
    cache_clear(&self->cache);
    return sent ? SEND_DONE : SEND_FAILED;
}

void prepare_see_result(session *self, const PGresult *result) {
    const statement *const current = self->preparing;
    switch (PQresultStatus(result)) {
    case PGRES_COMMAND_OK:
        self->prepared[current->index / 64] |= UINT64_C(1) << current->index % 64;
        self->prepared_count++;
        break;
    case PGRES_FATAL_ERROR:
        self->lock_blocked |= strcmp(result_field(result, PG_DIAG_SQLSTATE), "55P03") == 0;
        self->retrying |= self->lock_blocked;
        log_line(&self->context->log, TOPIC_DECLARE, PQPOOL_LOG_WARNING,
                 "declared statement \"%s\" cannot be prepared on %s: %s (SQLSTATE %s)",
                 current->name, self->host, result_field(result, PG_DIAG_MESSAGE_PRIMARY),
                 result_field(result, PG_DIAG_SQLSTATE));
        break;
    case PGRES_PIPELINE_SYNC:
        self->preparing = first_missing(self, current->next);
        if (--self->syncs_due == 0) {
            PQexitPipelineMode(self->conn);
        }
        break;
    default:
        break;
    }
}
