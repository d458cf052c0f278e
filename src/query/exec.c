/* One statement, its commit and the reset in one round trip. */
#include "base/sized.h"
#include "query/batch.h"
#include "query/call.h"
#include "query/classify.h"
#include "session/watch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const pqpool_query *query;
    statement_text text;
    const statement *declared; /* or NULL */
    bool plannable;
} request;

/* How a session is to get at the statement. */
typedef struct {
    const char *name; /* "" is the unnamed statement */
    bool prepared;
    cache_entry *hit;
    cache_entry *added;
    cache_entry *evicted;
} access_path;

static access_path choose_path(session *self, const request *wanted, bool by_name) {
    const size_t capacity = (size_t)options_of(self)->statement_cache;
    if (by_name && wanted->declared && session_has_prepared(self, wanted->declared)) {
        return (access_path){.name = wanted->declared->name, .prepared = true};
    }
    if (!by_name || !wanted->plannable || !session_caches(self)) {
        return (access_path){.name = ""};
    }
    cache_entry *const found = cache_find(&self->cache, &wanted->text);
    if (found && !found->stale) {
        return (access_path){.name = found->prepared.name, .prepared = true, .hit = found};
    }
    cache_entry *const added = cache_draft(&self->cache, capacity, &wanted->text);
    if (!added) {
        return (access_path){.name = ""};
    }
    return (access_path){.name = added->prepared.name,
                         .added = added,
                         .evicted = found ? found : cache_victim(&self->cache, capacity)};
}

static void update_cache(session *self, const access_path *path, const batch *work) {
    if (path->evicted && work->succeeded >= 1) {
        cache_remove(&self->cache, path->evicted);
    }
    if (path->added && work->kept_step && work->succeeded >= work->kept_step - 1) {
        cache_insert(&self->cache, path->added);
    } else {
        free(path->added);
    }
    /* Parameter types stay as they were when prepared, so after a migration these would persist. */
    const char *const sqlstate = result_field(work->error, PG_DIAG_SQLSTATE);
    if (path->hit && (ascii_starts_with(sqlstate, "42") || ascii_starts_with(sqlstate, "22"))) {
        path->hit->stale = true;
    } else if (path->prepared &&
               (strcmp(sqlstate, "42883") == 0 || strcmp(sqlstate, "42804") == 0)) {
        self->wipe = true; /* costly, so not for the errors that a mere bad value also raises */
    }
}

static batch run(session *self, const request *wanted, const access_path *path) {
    const pqpool_query *const query = wanted->query;
    batch work = batch_start(self, !path->prepared || session_resets(self));
    if (path->evicted) {
        char sql[sizeof "DEALLOCATE " + STATEMENT_NAME_SIZE];
        snprintf(sql, sizeof sql, "DEALLOCATE %s", path->evicted->prepared.name);
        batch_add(&work, sql);
    }
    if (!path->prepared) {
        /* A step of its own, so that a failure here proves that the statement did not run. */
        batch_note(&work,
                   !work.unsent && statement_send_prepare(self->conn, path->name, &wanted->text));
    }
    work.kept_step = batch_note(
        &work,
        !work.unsent && PQsendQueryPrepared(self->conn, path->name, query->nparams, query->values,
                                            query->lengths, query->formats, query->binary_result));
    if (work.pipelined) {
        /* This adopts the statement's transaction; a bare COMMIT would warn. */
        batch_add(&work, "BEGIN");
        batch_add_commit(&work);
    }
    const nanos sent_at = clock_now();
    batch_run(&work);
    if (wanted->plannable && !wanted->declared) {
        self->cache.took += clock_now() - sent_at;
    }
    update_cache(self, path, &work);
    batch_finish(&work);
    return work;
}

static void clear(batch *work) {
    PQclear(work->result);
    PQclear(work->error);
}

static batch run_healing(session *self, const request *wanted) {
    access_path path = choose_path(self, wanted, true);
    batch work = run(self, wanted, &path);
    if ((path.prepared || path.added) && !work.committed && work.succeeded < work.kept_step &&
        is_plan_cache_error(work.error) && session_is_quiet(self)) {
        clear(&work);
        path = choose_path(self, wanted, false);
        work = run(self, wanted, &path);
    }
    return work;
}

/* A backend that is told to stop flushes its earlier replies first. A pooler may lose them. */
static bool provably_did_not_run(const batch *work) {
    return !work->kept_step ||
           (work->succeeded < work->kept_step - 1 && work->session->pooler == POOLER_NONE &&
            strncmp(result_field(work->error, PG_DIAG_SQLSTATE), "57P", 3) == 0);
}

static size_t largest_message(const request *wanted) {
    const pqpool_query *const query = wanted->query;
    size_t size = strnlen(wanted->text.sql, BLOAT_BYTES);
    for (int i = 0; i < query->nparams && size < BLOAT_BYTES; i++) {
        if (query->values[i]) {
            size += query->formats && query->formats[i] ? (size_t)query->lengths[i]
                                                        : strnlen(query->values[i], BLOAT_BYTES);
        }
    }
    return size;
}

/* PQPOOL_EUNAVAILABLE means that another connection may be tried. */
static pqpool_status exec_on_lease(call *self, const request *wanted, PGresult **result) {
    session *const leased = call_session(self);
    batch work = run_healing(leased, wanted);
    if (largest_message(wanted) >= BLOAT_BYTES) {
        leased->marks |= MARK_BLOATED;
    }
    pqpool_status status = PQPOOL_OK;
    PGresult **outcome = &work.result;
    if (!work.committed || !work.result) {
        status = call_fail(self, &work, !provably_did_not_run(&work));
        outcome = status == PQPOOL_EQUERY ? &work.error : NULL;
        if (strcmp(result_field(work.error, PG_DIAG_SOURCE_FUNCTION), "exec_parse_message") == 0 &&
            strcmp(self->cause.sqlstate, "42601") == 0) {
            error_append(&self->cause,
                         "; pqpool_exec runs one statement, so use pqpool_transact or a lease");
        }
    }
    if (result && outcome) {
        *result = *outcome;
        *outcome = NULL;
    }
    clear(&work);
    return status;
}

static pqpool_status check_parameters(const pqpool_query *query, pqpool_error *err) {
    if (statement_check_nparams(query->nparams, err) != PQPOOL_OK) {
        return PQPOOL_EMISUSE;
    }
    if (query->nparams > 0 && !query->values) {
        return error_required(err, "with parameters, their values");
    }
    for (int i = 0; query->formats && i < query->nparams; i++) {
        if (query->formats[i] && query->values[i] && (!query->lengths || query->lengths[i] < 0)) {
            return error_set(err, PQPOOL_EMISUSE, "binary parameter $%d has no length", i + 1);
        }
    }
    return PQPOOL_OK;
}

static pqpool_status read_request(pqpool *pool, request *wanted, pqpool_error *err) {
    const pqpool_query *const query = wanted->query;
    if (!pool) {
        return error_required(err, "pool");
    }
    if ((query->sql && query->name) || (!query->sql && !query->name)) {
        return error_set(err, PQPOOL_EMISUSE, "give either sql or a declared statement's name");
    }
    wanted->text = (statement_text){query->sql, query->nparams, query->types};
    if (query->name) {
        wanted->declared = catalog_find(&pool->context.declared, query->name);
        if (!wanted->declared) {
            return error_set(err, PQPOOL_EMISUSE, "no statement is declared as \"%.63s\"",
                             query->name);
        }
        wanted->text = wanted->declared->text;
    }
    const pqpool_status status = check_parameters(query, err);
    return status == PQPOOL_OK ? classify_statement(wanted->text.sql, &wanted->plannable, err)
                               : status;
}

pqpool_status pqpool_exec_query_at(pqpool *pool, const pqpool_query *query, PGresult **result,
                                   pqpool_error *err, size_t query_size, const char *site) {
    if (result) {
        *result = NULL;
    }
    pqpool_query known;
    copy_sized(&known, sizeof known, query, query_size);
    request wanted = {.query = &known};
    pqpool_status status = read_request(pool, &wanted, err);
    if (status != PQPOOL_OK) {
        return status;
    }
    call self;
    call_start(&self, pool, known.timeout_ms, site);
    /* With no Parse to fail first, a connection that has just died would leave the outcome open. */
    self.always_poll = wanted.declared || pool->config.options.statement_cache > 0;
    for (int replaced = 0; (status = call_borrow(&self)) == PQPOOL_OK; replaced++) {
        status = exec_on_lease(&self, &wanted, result);
        if (status != PQPOOL_EUNAVAILABLE || replaced == MOST_REPLACEMENTS) {
            break;
        }
        call_let_go(&self);
    }
    return call_end(&self, status, err);
}

pqpool_status pqpool_exec_at(pqpool *pool, const char *sql, int nparams, const char *const *params,
                             PGresult **result, pqpool_error *err, const char *site) {
    const pqpool_query query = {.sql = sql, .nparams = nparams, .values = params};
    return pqpool_exec_query_at(pool, &query, result, err, sizeof query, site);
}
