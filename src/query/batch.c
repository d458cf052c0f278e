#include "query/batch.h"

#include "base/error.h"
#include "session/reset.h"
#include "session/watch.h"

#include <string.h>

batch batch_start(session *self, bool pipelined) {
    return (batch){
        .session = self,
        .pipelined = pipelined,
        .unsent = pipelined && !PQenterPipelineMode(self->conn),
    };
}

int batch_note(batch *work, bool sent) {
    work->unsent = work->unsent || !sent;
    return work->unsent ? 0 : ++work->steps;
}

int batch_add(batch *work, const char *sql) {
    return batch_note(work, !work->unsent && PQsendQueryParams(work->session->conn, sql, 0, NULL,
                                                               NULL, NULL, NULL, 0));
}

void batch_add_commit(batch *work) {
    session *const self = work->session;
    /* Never by name: the statement before may have dropped or replaced what is prepared. */
    work->commit_step = batch_add(work, "COMMIT");
    if (!session_resets(self)) {
        return;
    }
    if (reset_choose_to_keep(self)) {
        for (int i = 0; i < BUILT_IN && !work->unsent; i++) {
            const char *const name = self->context->declared.built_in[i].name;
            if (i != STEP_temp || self->has_temp) {
                batch_note(work, PQsendQueryPrepared(self->conn, name, 0, NULL, NULL, NULL, 0));
            }
        }
    } else {
        batch_add(work, "DISCARD ALL");
    }
    for (const char *step = self->set_up_steps; step && *step; step += strlen(step) + 1) {
        batch_add(work, step);
    }
}

/* Takes the result over. */
static void see_result(batch *work, int step, PGresult *result) {
    const ExecStatusType status = PQresultStatus(result);
    if (status == PGRES_FATAL_ERROR && !work->error) {
        work->error = result;
        return;
    }
    if (status != PGRES_FATAL_ERROR && status != PGRES_PIPELINE_ABORTED && !work->error) {
        work->succeeded = step;
    }
    if (step == work->commit_step && status == PGRES_COMMAND_OK) {
        work->rolled_back = strcmp(PQcmdStatus(result), "ROLLBACK") == 0;
        work->committed = !work->rolled_back;
    } else if (work->commit_step && step > work->commit_step) {
        reset_see_result(work->session, result);
    }
    if (step == work->kept_step && work->succeeded == step && !work->result) {
        work->result = result;
    } else {
        PQclear(result);
    }
}

/* True if every reply was read. */
static bool collect(batch *work) {
    PGconn *const conn = work->session->conn;
    /* A NULL ends each step's results, and the Sync's come after the last. */
    for (int step = 1; step <= work->steps + work->pipelined;) {
        PGresult *const result = PQgetResult(conn);
        const ExecStatusType status = PQresultStatus(result);
        if (!result && PQstatus(conn) != CONNECTION_OK) {
            return false;
        }
        if (!result) {
            step++;
        } else if (status == PGRES_PIPELINE_SYNC || is_copy(status)) {
            PQclear(result);
            return status == PGRES_PIPELINE_SYNC && PQexitPipelineMode(conn);
        } else {
            see_result(work, step, result);
        }
    }
    return !work->pipelined;
}

void batch_run(batch *work) {
    session *const self = work->session;
    /* No Sync after a refusal, as it would commit the steps before. Release closes the pipeline. */
    if (work->unsent || (work->pipelined && !PQpipelineSync(self->conn))) {
        return;
    }
    self->driver = DRIVER_BATCH;
    const bool complete = collect(work) && !work->error;
    self->driver = DRIVER_BORROWER;
    if (!work->pipelined) {
        work->committed = complete;
    }
    work->was_reset = complete && work->commit_step && session_resets(self);
}

void batch_finish(const batch *work) {
    if (work->was_reset) {
        session *const self = work->session;
        self->marks = (self->marks & ~(unsigned)MARK_DIRTY) | MARK_WAS_RESET;
        reset_succeeded(self, !self->set_up_steps);
    }
}

bool batch_was_refused(const batch *work) {
    /* With these two, a proxy or a sharded server says that it does not know. */
    const char *const sqlstate = result_field(work->error, PG_DIAG_SQLSTATE);
    return !work->committed && is_statement_error(work->error) && strcmp(sqlstate, "08007") != 0 &&
           strcmp(sqlstate, "40003") != 0;
}

void batch_explain(const batch *work, pqpool_status status, pqpool_error *err) {
    if (work->error) {
        error_from_result(err, status, work->error);
    } else {
        error_set(err, status, "%s", PQerrorMessage(work->session->conn));
    }
}
