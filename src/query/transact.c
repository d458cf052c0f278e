/* A callback in a transaction, tried again when the server says that it may then succeed. */
#include "base/random.h"
#include "base/sized.h"
#include "query/batch.h"
#include "query/call.h"

#include <string.h>

#define FIRST_BACKOFF (2 * MILLISECOND)
#define LONGEST_BACKOFF (250 * MILLISECOND)

enum { DEFAULT_ATTEMPTS = 10 };

typedef struct {
    call call;
    pqpool_transaction options;
    pqpool_transaction_body body;
    void *context;
    bool body_ran; /* in this attempt */
} transaction;

static pqpool_status begin(transaction *self, session *leased) {
    static const char *const LEVELS[] = {
        [PQPOOL_ISOLATION_DEFAULT] = "",
        [PQPOOL_READ_COMMITTED] = " ISOLATION LEVEL READ COMMITTED",
        [PQPOOL_REPEATABLE_READ] = " ISOLATION LEVEL REPEATABLE READ",
        [PQPOOL_SERIALIZABLE] = " ISOLATION LEVEL SERIALIZABLE",
    };
    const pqpool_transaction *const wanted = &self->options;
    char sql[64] = "";
    text_append(sql, sizeof sql, "BEGIN%s%s", LEVELS[wanted->isolation],
                wanted->read_only ? " READ ONLY" : "");
    batch work = batch_start(leased, wanted->nsettings > 0);
    batch_add(&work, sql);
    for (int i = 0; i < wanted->nsettings && !work.unsent; i++) {
        const char *const values[] = {wanted->settings[i].name, wanted->settings[i].value};
        batch_note(&work,
                   PQsendQueryParams(leased->conn, "SELECT pg_catalog.set_config($1, $2, true)", 2,
                                     NULL, values, NULL, NULL, 0));
    }
    batch_run(&work);
    const bool begun = !work.error && session_inspect(leased) == LEFT_IN_TRANSACTION;
    const pqpool_status status = begun ? PQPOOL_OK : call_fail(&self->call, &work, false);
    PQclear(work.error);
    return status;
}

/* A failed transaction goes this way too, as its COMMIT rolls back and carries the reset. */
static pqpool_status commit(transaction *self, session *leased) {
    const bool failed = PQtransactionStatus(leased->conn) == PQTRANS_INERROR;
    if (failed && !self->call.cause.sqlstate[0]) {
        /* A large-object call fails with no result to take the cause from. */
        error_append(&self->call.cause, ": %s", PQerrorMessage(leased->conn));
    }
    batch work = batch_start(leased, true);
    batch_add_commit(&work);
    batch_run(&work);
    batch_finish(&work);
    pqpool_status status = PQPOOL_OK;
    if (failed || work.rolled_back) {
        status = PQPOOL_EQUERY; /* the cause is the statement's error, which the watcher kept */
    } else if (!work.committed) {
        status = call_fail(&self->call, &work, work.commit_step != 0);
    }
    PQclear(work.error);
    return status;
}

/* The body may have dealt with a statement's error, so only the server's last words count. */
static pqpool_status lose(transaction *self, const session *leased) {
    if (self->call.cause.status == PQPOOL_EQUERY || !self->call.cause.sqlstate[0]) {
        error_set(&self->call.cause, PQPOOL_EUNAVAILABLE, "%s", PQerrorMessage(leased->conn));
    }
    return call_lost(&self->call, false);
}

static pqpool_status attempt_on_lease(transaction *self) {
    session *const leased = call_session(&self->call);
    pqpool_error *const cause = &self->call.cause;
    self->body_ran = false;
    const pqpool_status status = begin(self, leased);
    if (status != PQPOOL_OK) {
        return status;
    }
    self->body_ran = true;
    error_set(cause, PQPOOL_EQUERY, "a statement failed, and the transaction was rolled back");
    leased->marks &= ~(unsigned)MARK_BOUNDARY;
    leased->error_sink = cause;
    const bool approved = self->body(leased->conn, self->context);
    leased->error_sink = NULL;

    const leftover left = session_inspect(leased);
    const bool meddled = leased->marks & (MARK_BOUNDARY | MARK_REPLACED);
    if (left == LEFT_BROKEN && !meddled) {
        return lose(self, leased);
    }
    if (left != LEFT_IN_TRANSACTION || meddled) {
        return error_set(
            cause, PQPOOL_EMISUSE, "the transaction's body %s",
            left == LEFT_UNFINISHED
                ? "left results unread"
                : "began or ended the transaction itself, so part of it may be committed; "
                  "remove BEGIN, COMMIT and ROLLBACK, and return true to commit");
    }
    if (!approved && PQtransactionStatus(leased->conn) == PQTRANS_INTRANS) {
        return error_set(cause, PQPOOL_EROLLEDBACK, "the transaction's body asked for a rollback");
    }
    return lease_revocation(&self->call.lease) ? lose(self, leased) : commit(self, leased);
}

static bool is_conflict(const pqpool_error *cause) {
    return strcmp(cause->sqlstate, "40001") == 0 || strcmp(cause->sqlstate, "40P01") == 0;
}

/* False if the deadline would pass first; the conflict is then the more useful thing to report. */
static bool back_off(transaction *self, int conflicts) {
    const nanos now = clock_now();
    uint64_t seed = (uint64_t)now;
    const nanos longest = min_of(FIRST_BACKOFF << min_of(conflicts - 1, 16), LONGEST_BACKOFF);
    const nanos until = now + longest - random_below(&seed, longest * 3 / 4);
    if (self->call.deadline && until >= self->call.deadline) {
        return false;
    }
    call_let_go(&self->call);
    clock_sleep_until(until);
    return true;
}

static pqpool_status run(transaction *self) {
    const int most = self->options.max_attempts ? self->options.max_attempts : DEFAULT_ATTEMPTS;
    int conflicts = 0;
    int replaced = 0;
    pqpool_status status;
    while ((status = call_borrow(&self->call)) == PQPOOL_OK) {
        status = attempt_on_lease(self);
        if (status == PQPOOL_EUNAVAILABLE && !self->body_ran && replaced++ < MOST_REPLACEMENTS) {
            call_let_go(&self->call);
        } else if (status != PQPOOL_EQUERY || !is_conflict(&self->call.cause)) {
            break;
        } else if (++conflicts == most || !back_off(self, conflicts)) {
            error_append(&self->call.cause, " (attempt %d of max_attempts=%d%s)", conflicts, most,
                         conflicts == most ? "" : "; no time is left for another");
            break;
        }
    }
    return status;
}

static pqpool_status check_options(const pqpool_transaction *wanted, pqpool_error *err) {
    if ((unsigned)wanted->isolation > PQPOOL_SERIALIZABLE || wanted->max_attempts < 0 ||
        wanted->nsettings < 0) {
        return error_set(err, PQPOOL_EMISUSE,
                         "isolation, max_attempts or nsettings is out of range");
    }
    for (int i = 0; i < wanted->nsettings; i++) {
        if (!wanted->settings || !wanted->settings[i].name || !wanted->settings[i].value) {
            return error_required(err, "a setting's name and value");
        }
    }
    return PQPOOL_OK;
}

pqpool_status pqpool_transact_at(pqpool *pool, const pqpool_transaction *options,
                                 pqpool_transaction_body body, void *context, pqpool_error *err,
                                 size_t options_size, const char *site) {
    if (!pool || !body) {
        return error_required(err, "pool and body");
    }
    transaction self = {.body = body, .context = context};
    copy_sized(&self.options, sizeof self.options, options, options_size);
    const pqpool_status status = check_options(&self.options, err);
    if (status != PQPOOL_OK) {
        return status;
    }
    call_start(&self.call, pool, self.options.timeout_ms, site);
    return call_end(&self.call, run(&self), err);
}
