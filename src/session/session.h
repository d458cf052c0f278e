/*
 * One PGconn and what the pool knows of the session behind it. A session belongs to whichever
 * thread has its slot, so nothing under session/ takes a lock.
 */
#ifndef PQPOOL_SESSION_SESSION_H
#define PQPOOL_SESSION_SESSION_H

#include "base/log.h"
#include "base/macros.h"
#include "config/config.h"
#include "session/cache.h"
#include "session/trial.h"

typedef struct session session;

/* What all of a pool's sessions share. */
typedef struct {
    const pqpool_config *config;
    catalog declared;
    logger log;
    cache_trial trial;
    void (*on_reconnect)(session *self); /* a borrower's PQreset gave it a new socket and key */
} session_context;

/* What a lease did. With none of these, a release has only libpq's modes to restore. */
typedef enum {
    MARK_TIMED = 1 << 0, /* the pool asks to see this release */
    MARK_USED = 1 << 1,
    MARK_DIRTY = 1 << 2,       /* ran SQL since the last reset */
    MARK_UNSYNCED = 1 << 3,    /* pipeline results with no Sync after them */
    MARK_REPLACED = 1 << 4,    /* PQreset */
    MARK_READ_ONLY = 1 << 5,   /* a write was refused as read-only */
    MARK_BLOATED = 1 << 6,     /* libpq's buffers grew, and they never shrink */
    MARK_SET_SESSION = 1 << 7, /* SET, LISTEN or PREPARE */
    MARK_BOUNDARY = 1 << 8,    /* began or committed a transaction */
    MARK_WAS_RESET = 1 << 9,   /* by a batch, within the lease */
} session_mark;

enum { BLOAT_BYTES = 1 << 20 };

/* Pool work on a session. The lowest pending bit runs first. */
typedef enum {
    CHORE_NONE = 0,
    CHORE_IDENTIFY = 1 << 0,
    CHORE_RESET = 1 << 1,
    CHORE_SET_UP = 1 << 2,
    CHORE_PREPARE = 1 << 3,
    CHORE_VALIDATE = 1 << 4,
    CHORE_CHECK_ROLE = 1 << 5,
    CHORE_EMPTY_CACHE = 1 << 6,
} chore;

typedef enum { SEND_NOTHING, SEND_DONE, SEND_FAILED } send_outcome;

/* What target_session_attrs goes on demanding after the connect. */
typedef enum { ROLE_ANY, ROLE_PRIMARY, ROLE_WRITABLE, ROLE_STANDBY, ROLE_READ_ONLY } server_role;

static inline bool role_is_for_writing(server_role role) {
    return role == ROLE_PRIMARY || role == ROLE_WRITABLE;
}

/* Who reads the results. */
typedef enum { DRIVER_BORROWER, DRIVER_BATCH, DRIVER_CHORES } session_driver;

/* The libpq side of a fresh lease. */
typedef struct {
    PQnoticeReceiver receiver;
    void *receiver_context;
    PQnoticeProcessor processor;
    PGVerbosity verbosity;
    PGContextVisibility visibility;
    int nonblocking;
    PQnoticeReceiver libpq_receiver; /* for a connection that leaves the pool */
} client_modes;

struct session {
    PGconn *conn; /* NULL after a borrower's PQfinish */
    unsigned marks;
    client_modes modes;

    session_context *context;
    const char *host;
    pqpool_error *error_sink; /* receives the server's errors, in place of the log */
    session_driver driver;
    int pooler; /* the option's value; POOLER_AUTO: a pooler of unknown mode */
    server_role role;
    bool reported_read_only;

    /* chores.c */
    unsigned todo;
    chore current;
    pqpool_close_reason failure;
    bool failed;
    bool needs_cancel; /* the server may still be running something */

    /* reset.c */
    char *restore_sql;  /* what a reset takes away from a pooler's client */
    char *set_up_steps; /* the set-up as single statements, each ending in a NUL; or NULL */
    uint64_t login_dialect;
    nanos discard_sent_at;
    int set_up_results;
    int audited;   /* how many statements the reset found; -1 if some came from SQL's PREPARE */
    bool wipe;     /* its prepared statements are not just the pool's own: drop them all */
    bool keeping;  /* the reset in flight keeps them */
    bool has_temp; /* the audit has seen a temporary schema */
    bool replies_quickly;

    /* prepare.c */
    bool lock_blocked; /* a declared statement waits for a table lock, so try again soon */
    bool retrying;     /* and then wait for no lock, since borrowers may be waiting for us */
    int prepared_count;
    int syncs_due;
    uint64_t *prepared;     /* a bit for each catalog entry; NULL while there are none */
    uint64_t literal_style; /* under which they were prepared */
    const statement *preparing;

    statement_cache cache;
};

/* Takes `conn` over, even when it returns false for lack of memory. */
bool session_open(session *self, session_context *context, PGconn *conn, const char *host,
                  server_role role);

/* Takes libpq's present modes as the ones to restore. False if the notice hooks were changed. */
bool session_adopt_modes(session *self);

/* Gives the PGconn up, as a plain connection. */
PGconn *session_disown(session *self);

/* Forgets its declared and cached statements. */
void session_forget_statements(session *self);

/* Never blocks. */
void session_close(session *self);

static inline const option_set *options_of(const session *self) {
    return &self->context->config->options;
}

static inline bool session_resets(const session *self) {
    return options_of(self)->reset && self->pooler != POOLER_TRANSACTION;
}

/* Whether what one transaction leaves in the session is there for the next. */
static inline bool session_is_stable(const session *self) {
    return self->pooler == POOLER_NONE || self->pooler == POOLER_SESSION;
}

static inline bool session_caches(const session *self) {
    return options_of(self)->statement_cache > 0 && session_is_stable(self) &&
           !trial_is_resting(&self->context->trial);
}

static inline bool session_has_prepared(const session *self, const statement *declared) {
    return self->prepared && self->prepared[declared->index / 64] >> declared->index % 64 & 1;
}

/* Working, outside a transaction and a pipeline, and with nothing unread. */
static inline bool session_is_quiet(const session *self) {
    return LIKELY(PQtransactionStatus(self->conn) == PQTRANS_IDLE) &&
           LIKELY(PQpipelineStatus(self->conn) == PQ_PIPELINE_OFF);
}

/* Setting each is as cheap as asking, and a hook's argument cannot be asked for at all. */
static inline void session_restore_hooks(const session *self) {
    PGconn *const conn = self->conn;
    PQuntrace(conn);
    PQsetNoticeReceiver(conn, self->modes.receiver, self->modes.receiver_context);
    PQsetNoticeProcessor(conn, self->modes.processor, NULL);
    PQsetErrorVerbosity(conn, self->modes.verbosity);
    PQsetErrorContextVisibility(conn, self->modes.visibility);
}

/* Only with nothing unsent, as changing the blocking mode flushes. */
static inline void session_restore_modes(const session *self) {
    session_restore_hooks(self);
    if (!LIKELY(PQisnonblocking(self->conn) == self->modes.nonblocking)) {
        PQsetnonblocking(self->conn, self->modes.nonblocking);
    }
}

typedef enum {
    LEFT_QUIET,
    LEFT_IN_TRANSACTION,
    LEFT_UNFINISHED,
    LEFT_BROKEN,
    LEFT_REPLACED,
    LEFT_FREED
} leftover;

/* How a borrower left the session. */
leftover session_inspect(const session *self);

static inline bool session_is_reusable(const session *self) {
    const leftover left = session_inspect(self);
    return left == LEFT_QUIET || left == LEFT_IN_TRANSACTION;
}

#endif
