#include "tellers.h"

#include "basics.h"
#include "count_of.h"
#include "dice.h"

#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum {
    /* Tellers rest between transfers and linger inside them: faults find work at every stage. */
    LEAST_REST_MS = 4,
    REST_SPREAD_MS = 32,
    LINGER_SPREAD_MS = 12,
    OVERTIME_S = 300,
    HANG_S = 15,
};

enum { ID, PAYER, PAYEE, AMOUNT, LINGER_MS, FIELDS };

/* Each statement names every field, so that all take the same parameters. */
#define ORDER                                                                                      \
    "WITH o (id, payer, payee, amount, linger_ms) AS (VALUES ($1::int, $2::int, $3::int, "         \
    "$4::int, $5::int))"
#define DEBIT "UPDATE accounts a SET balance = balance - amount FROM o WHERE a.id = payer"
#define CREDIT "UPDATE accounts a SET balance = balance + amount FROM o WHERE a.id = payee"
#define RECORD                                                                                     \
    "INSERT INTO ledger SELECT id, payer, payee, amount FROM o, pg_sleep(linger_ms / 1000.0)"

typedef struct {
    char text[FIELDS][12];
    const char *values[FIELDS];
} order;

typedef struct {
    tellers *staff;
    pthread_t thread;
    dice luck;
} teller;

struct tellers {
    pqpool *pool;
    int threads;
    int capacity;
    pthread_mutex_t lock; /* guards the next three */
    bool stopping;
    teller_counts counts;
    unsigned char *outcomes; /* sized at the start, so that the heap can stay flat */
    teller each[];
};

static void write_order(order *transfer, int id, dice *luck) {
    int fields[FIELDS] = {[ID] = id};
    fields[PAYER] = roll(luck, ACCOUNTS);
    fields[PAYEE] = (fields[PAYER] + 1 + roll(luck, ACCOUNTS - 1)) % ACCOUNTS;
    fields[AMOUNT] = 1 + roll(luck, 100);
    fields[LINGER_MS] = roll(luck, LINGER_SPREAD_MS);
    for (int field = 0; field < FIELDS; field++) {
        snprintf(transfer->text[field], sizeof transfer->text[field], "%d", fields[field]);
        transfer->values[field] = transfer->text[field];
    }
}

static bool tagged(PGresult *result, const char *tag) {
    const bool matches =
        PQresultStatus(result) == PGRES_COMMAND_OK && strcmp(PQcmdStatus(result), tag) == 0;
    PQclear(result);
    return matches;
}

static bool run_step(PGconn *conn, const order *transfer, const char *sql, const char *tag) {
    return tagged(PQexecParams(conn, sql, FIELDS, NULL, transfer->values, NULL, NULL, 0), tag);
}

static bool move_money(PGconn *conn, void *transfer) {
    return run_step(conn, transfer, ORDER " " DEBIT, "UPDATE 1") &&
           run_step(conn, transfer, ORDER " " RECORD, "INSERT 0 1") &&
           run_step(conn, transfer, ORDER " " CREDIT, "UPDATE 1");
}

static pqpool_status by_transact(teller *self, order *transfer, pqpool_error *error) {
    const pqpool_transaction options = {
        .isolation = roll(&self->luck, 2) == 0 ? PQPOOL_READ_COMMITTED : PQPOOL_SERIALIZABLE,
        .timeout_ms = TELLER_DEADLINE_MS,
    };
    return pqpool_transact(self->staff->pool, &options, move_money, transfer, error);
}

static pqpool_status by_exec(teller *self, order *transfer, pqpool_error *error) {
    const pqpool_query query = {
        .sql = ORDER ", debit AS (" DEBIT "), credit AS (" CREDIT ") " RECORD,
        .nparams = FIELDS,
        .values = transfer->values,
        .timeout_ms = TELLER_DEADLINE_MS,
    };
    return pqpool_exec_query(self->staff->pool, &query, NULL, error);
}

/* Now and then the teller forgets to commit, and nobody may do it for them. */
static pqpool_status by_lease(teller *self, order *transfer, pqpool_error *error) {
    const int64_t deadline_ms = now_whole_ms() + TELLER_DEADLINE_MS;
    const bool forgetful = roll(&self->luck, 10) == 0;
    PQPOOL_SCOPED pqpool_lease lease = {0};
    const pqpool_status status = pqpool_acquire(self->staff->pool, &lease, error);
    if (status != PQPOOL_OK) {
        return status;
    }
    pqpool_set_deadline(&lease, (int)(deadline_ms - now_whole_ms()));
    if (!tagged(PQexec(lease.conn, "BEGIN"), "BEGIN") || !move_money(lease.conn, transfer) ||
        forgetful) {
        return PQPOOL_EQUERY;
    }
    return tagged(PQexec(lease.conn, "COMMIT"), "COMMIT") ? PQPOOL_OK : PQPOOL_EUNCERTAIN;
}

static transfer_outcome outcome_of(pqpool_status status) {
    if (status == PQPOOL_OK) {
        return TRANSFER_ACKNOWLEDGED;
    }
    return status == PQPOOL_EUNCERTAIN ? TRANSFER_UNCERTAIN : TRANSFER_FAILED;
}

static bool is_surprise(pqpool_status status) {
    return status != PQPOOL_OK && status != PQPOOL_ETIMEOUT && status != PQPOOL_EUNAVAILABLE &&
           status != PQPOOL_EUNCERTAIN && status != PQPOOL_EQUERY;
}

/* The next transfer's id, or -1 at closing time. */
static int begin_transfer(tellers *staff) {
    pthread_mutex_lock(&staff->lock);
    const bool done = staff->stopping || staff->counts.begun == staff->capacity;
    const int id = done ? -1 : staff->counts.begun++;
    pthread_mutex_unlock(&staff->lock);
    return id;
}

static void end_transfer(tellers *staff, int id, pqpool_status status, int took_ms) {
    pthread_mutex_lock(&staff->lock);
    staff->outcomes[id] = outcome_of(status);
    staff->counts.ended[outcome_of(status)]++;
    staff->counts.surprises += is_surprise(status);
    if (took_ms > staff->counts.longest_ms) {
        staff->counts.longest_ms = took_ms;
    }
    pthread_mutex_unlock(&staff->lock);
}

static void *work(void *argument) {
    static pqpool_status (*const WAYS[])(teller *, order *, pqpool_error *) = {by_transact, by_exec,
                                                                               by_lease};
    teller *self = argument;
    for (int id; (id = begin_transfer(self->staff)) >= 0;) {
        order transfer;
        write_order(&transfer, id, &self->luck);
        pqpool_error error = {0};
        const int64_t began_ms = now_whole_ms();
        const pqpool_status status = WAYS[id % COUNT_OF(WAYS)](self, &transfer, &error);
        end_transfer(self->staff, id, status, (int)(now_whole_ms() - began_ms));
        if (is_surprise(status)) {
            warnx("transfer %d: %s: %s", id, pqpool_strerror(status), error.message);
        }
        pause_ms(LEAST_REST_MS + roll(&self->luck, REST_SPREAD_MS));
    }
    return NULL;
}

tellers *tellers_start(pqpool *pool, int threads, int duration_s, uint64_t seed) {
    const int64_t most =
        (int64_t)threads * ((int64_t)duration_s + OVERTIME_S) * 1000 / LEAST_REST_MS;
    const int capacity = most < INT_MAX ? (int)most : INT_MAX;
    tellers *staff = malloc(sizeof *staff + (size_t)threads * sizeof(teller));
    unsigned char *outcomes = calloc((size_t)capacity, 1);
    if (staff == NULL || outcomes == NULL) {
        err(EXIT_FAILURE, "starting the tellers");
    }
    *staff = (tellers){.pool = pool,
                       .threads = threads,
                       .capacity = capacity,
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .outcomes = outcomes};
    for (int index = 0; index < threads; index++) {
        teller *one = &staff->each[index];
        *one = (teller){.staff = staff, .luck = dice_from(seed + 1 + (uint64_t)index)};
        if (pthread_create(&one->thread, NULL, work, one) != 0) {
            errx(EXIT_FAILURE, "cannot start %d threads", threads);
        }
    }
    return staff;
}

teller_counts tellers_count(tellers *staff) {
    pthread_mutex_lock(&staff->lock);
    const teller_counts counts = staff->counts;
    pthread_mutex_unlock(&staff->lock);
    return counts;
}

bool tellers_stop(tellers *staff) {
    pthread_mutex_lock(&staff->lock);
    staff->stopping = true;
    pthread_mutex_unlock(&staff->lock);
    const struct timespec limit = {.tv_sec = time(NULL) + HANG_S};
    for (int index = 0; index < staff->threads; index++) {
        if (pthread_timedjoin_np(staff->each[index].thread, NULL, &limit) != 0) {
            return false;
        }
    }
    return true;
}

transfer_outcome tellers_outcome(const tellers *staff, int id) {
    return staff->outcomes[id];
}

void tellers_free(tellers *staff) {
    free(staff->outcomes);
    free(staff);
}
