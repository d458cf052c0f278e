/* Threads that move money between accounts, and remember what they were told of each transfer. */
#ifndef CHAOS_TELLERS_H
#define CHAOS_TELLERS_H

#include <pqpool.h>

enum { TELLER_DEADLINE_MS = 1000 };

#define ACCOUNTS 200
#define OPENING_BALANCE 1000

/* The ledger has no key, so that a transfer made twice shows. */
#define BANK_SCHEMA                                                                                \
    "CREATE TABLE accounts (id int PRIMARY KEY, balance bigint NOT NULL);"                         \
    "CREATE TABLE ledger (id int, payer int, payee int, amount int);"                              \
    "INSERT INTO accounts SELECT id, " PQPOOL_QUOTE_VALUE(                                         \
        OPENING_BALANCE) " FROM generate_series(0, " PQPOOL_QUOTE_VALUE(ACCOUNTS) " - 1) id"

typedef enum {
    TRANSFER_ACKNOWLEDGED,
    TRANSFER_FAILED, /* for certain */
    TRANSFER_UNCERTAIN,
    TRANSFER_OUTCOMES
} transfer_outcome;

typedef struct {
    int begun; /* ids run from 0 */
    int ended[TRANSFER_OUTCOMES];
    int surprises; /* statuses that no fault explains */
    int longest_ms;
} teller_counts;

typedef struct tellers tellers;

tellers *tellers_start(pqpool *pool, int threads, int duration_s, uint64_t seed);
teller_counts tellers_count(tellers *staff);
/* False when a thread hangs; nothing that it uses may then be freed. */
bool tellers_stop(tellers *staff);
/* After tellers_stop. */
transfer_outcome tellers_outcome(const tellers *staff, int id);
void tellers_free(tellers *staff);

#endif
