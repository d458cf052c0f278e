#include "session/reset.h"

#include "base/clock.h"
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SHORTEST_STATEMENT_TIMEOUT MILLISECOND

#define JOINED(what, sql) sql ";"
#define KEEPING_SQL RESET_STEPS(JOINED) "EXECUTE " AUDIT_NAME ";"
/* DISCARD ALL cannot share a query string with anything else. */
#define WIPING_SQL                                                                                 \
    RESET_STEPS(JOINED) "SELECT pg_catalog.pg_advisory_unlock_all();DEALLOCATE ALL;DISCARD PLANS;"

static const char *or_empty(const char *text) {
    return text ? text : "";
}

static int statements_kept(const session *self) {
    return self->prepared_count + (int)self->cache.by_use.count;
}

static bool has_built_ins(const session *self) {
    const uint64_t all = (UINT64_C(1) << BUILT_IN) - 1;
    return self->prepared && (self->prepared[0] & all) == all;
}

static bool has_set_up(const session *self) {
    return self->restore_sql || options_of(self)->session_sql;
}

static uint64_t hash_reported(const session *self, const char *const *names) {
    uint64_t hash = 0;
    for (; *names; names++) {
        hash = hash * 31 + hash_text(or_empty(PQparameterStatus(self->conn, *names)));
    }
    return hash;
}

/* A query string is decoded, parsed and begun under these settings, before any of it has run. */
static uint64_t dialect_of(const session *self) {
    static const char *const NAMES[] = {"client_encoding", "standard_conforming_strings",
                                        "default_transaction_read_only", NULL};
    return hash_reported(self, NAMES);
}

uint64_t reset_literal_style(const session *self) {
    static const char *const NAMES[] = {"TimeZone", "DateStyle", "IntervalStyle", NULL};
    return hash_reported(self, NAMES);
}

bool reset_choose_to_keep(session *self) {
    if (session_resets(self)) {
        self->wipe =
            self->wipe || !has_built_ins(self) || reset_literal_style(self) != self->literal_style;
    } else {
        /* The borrowers' own statements are theirs to keep, unless the pool's need mending. */
        self->wipe = self->wipe && statements_kept(self) > 0;
    }
    self->keeping = !self->wipe;
    self->audited = -1;
    return self->keeping;
}

bool reset_is_needed(const session *self) {
    if (PQtransactionStatus(self->conn) != PQTRANS_IDLE) {
        return true;
    }
    return session_resets(self) ? self->marks & MARK_DIRTY
                                : self->wipe && statements_kept(self) > 0;
}

static send_outcome send_joined(session *self, const char *rollback, const char *steps,
                                bool set_up) {
    char *sql = NULL;
    if (asprintf(&sql, "%s%s%s%s", rollback, steps, set_up ? or_empty(self->restore_sql) : "",
                 set_up ? or_empty(options_of(self)->session_sql) : "") < 0) {
        return SEND_FAILED;
    }
    const bool sent = PQsendQuery(self->conn, sql);
    free(sql);
    return sent ? SEND_DONE : SEND_FAILED;
}

/*
 * The borrower's statement_timeout can fire too late to fail DISCARD ALL, and the server then
 * raises it at the next message, which must be ours. A Sync is that message. While replies come
 * sooner than any timeout can fire, the cheaper simple query will do, and is repeated if one does
 * not.
 */
static send_outcome send_discard(session *self) {
    self->discard_sent_at = clock_now();
    const bool sent = self->replies_quickly ? PQsendQuery(self->conn, "DISCARD ALL")
                                            : PQsendQueryParams(self->conn, "DISCARD ALL", 0, NULL,
                                                                NULL, NULL, NULL, 0);
    return sent ? SEND_DONE : SEND_FAILED;
}

static void time_discard(session *self) {
    const nanos took = clock_now() - self->discard_sent_at;
    if (self->replies_quickly && took >= SHORTEST_STATEMENT_TIMEOUT) {
        self->todo |= CHORE_RESET;
    }
    self->replies_quickly = took < SHORTEST_STATEMENT_TIMEOUT / 2;
    self->discard_sent_at = 0;
}

send_outcome reset_send(session *self) {
    const char *const rollback = PQtransactionStatus(self->conn) == PQTRANS_IDLE ? "" : "ROLLBACK;";
    reset_choose_to_keep(self);
    if (!session_resets(self)) {
        return send_joined(self, rollback, self->wipe ? "DEALLOCATE ALL" : "", false);
    }
    if (self->wipe && !*rollback && !has_set_up(self)) {
        return send_discard(self);
    }
    const bool set_up_now = self->set_up_results > 0 && dialect_of(self) == self->login_dialect;
    self->todo = set_up_now ? self->todo & ~(unsigned)CHORE_SET_UP : self->todo | CHORE_SET_UP;
    return send_joined(self, rollback, self->wipe ? WIPING_SQL : KEEPING_SQL, set_up_now);
}

send_outcome reset_send_set_up(session *self) {
    self->set_up_results = 0;
    return has_set_up(self) ? send_joined(self, "", "", true) : SEND_NOTHING;
}

/* A pipeline takes one statement at a time. If cutting at each ';' gives as many pieces as the
 * server found statements, none of them was inside a quote or a comment. */
void reset_split_set_up(session *self) {
    char *steps = NULL;
    if (self->set_up_steps || dialect_of(self) != self->login_dialect ||
        asprintf(&steps, "%s%s;;", or_empty(self->restore_sql),
                 or_empty(options_of(self)->session_sql)) < 0 ||
        !steps) {
        return;
    }
    int pieces = 0;
    char *end = steps;
    for (char *rest = steps, *piece; (piece = strsep(&rest, ";"));) {
        if (piece[strspn(piece, " \t\r\n")]) {
            const size_t size = strlen(piece) + 1;
            end = (char *)memmove(end, piece, size) + size;
            pieces++;
        }
    }
    *end = '\0';
    if (pieces == self->set_up_results) {
        self->set_up_steps = steps;
    } else {
        free(steps);
    }
}

void reset_see_result(session *self, const PGresult *result) {
    enum { COUNT, ANY_FROM_SQL, TEMP_SCHEMA };
    if (PQntuples(result) != 1 || PQnfields(result) <= TEMP_SCHEMA ||
        strcmp(PQfname(result, COUNT), AUDIT_COLUMN) != 0) {
        return;
    }
    if (*PQgetvalue(result, 0, ANY_FROM_SQL) == 'f') {
        self->audited = (int)strtol(PQgetvalue(result, 0, COUNT), NULL, 10);
    }
    if (!self->has_temp && *PQgetvalue(result, 0, TEMP_SCHEMA) != '0') {
        self->has_temp = true;
        /* A batch skips DISCARD TEMP until now. */
        self->todo |= self->driver == DRIVER_BATCH ? CHORE_RESET : 0U;
    }
}

static void weigh_cache(session *self) {
    statement_cache *const cache = &self->cache;
    cache_trial *const trial = &self->context->trial;
    const size_t cached = cache->by_use.count;
    cache->age = cached > 0 ? cache->age + 1 : 0;
    trial_note(trial, (trial_sample){cache->took, cached, cache->age});
    cache->took = 0;
    if (cached == 0 || !trial_is_resting(trial)) {
        return;
    }
    /* A table lock could keep declared statements from being prepared again. */
    if (catalog_first_declared(&self->context->declared)) {
        self->todo |= CHORE_EMPTY_CACHE;
    } else {
        self->wipe = true;
    }
}

void reset_succeeded(session *self, bool set_up_owed) {
    if (self->discard_sent_at) {
        time_discard(self);
    }
    if (set_up_owed && has_set_up(self)) {
        self->todo |= CHORE_SET_UP;
    }
    if (!self->keeping) {
        session_forget_statements(self);
        self->wipe = false;
        self->todo |= CHORE_PREPARE;
    } else if (session_resets(self) && self->audited != statements_kept(self)) {
        self->wipe = true;
        self->todo |= CHORE_RESET;
    }
    if (session_resets(self) && options_of(self)->statement_cache > 0) {
        weigh_cache(self);
    }
}

/* A pooler sets these with SET for each client, so a reset would swap them for the server's. */
static bool remember_tracked_parameters(session *self) {
    static const char *const TRACKED[] = {"client_encoding", "DateStyle", "TimeZone",
                                          "standard_conforming_strings", "application_name"};
    for (size_t i = 0; i < COUNT_OF(TRACKED); i++) {
        const char *const value = or_empty(PQparameterStatus(self->conn, TRACKED[i]));
        char *const literal = PQescapeLiteral(self->conn, value, strlen(value));
        char *sql = NULL;
        const bool made = literal && asprintf(&sql, "%sSET %s=%s;", or_empty(self->restore_sql),
                                              TRACKED[i], literal) >= 0;
        PQfreemem(literal);
        if (!made) {
            return false;
        }
        free(self->restore_sql);
        self->restore_sql = sql;
    }
    return true;
}

bool reset_remember_login(session *self) {
    self->login_dialect = dialect_of(self);
    return self->pooler == POOLER_NONE || !session_resets(self) ||
           remember_tracked_parameters(self);
}
