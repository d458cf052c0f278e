/* The policy's record of one connection. Slots never move, and live as long as the pool (I1). */
#ifndef PQPOOL_CORE_SLOT_H
#define PQPOOL_CORE_SLOT_H

#include "base/list.h"
#include "base/nanos.h"
#include "base/text.h"

#include <pqpool.h>
#include <stdatomic.h>

typedef enum {
    SLOT_VACANT,
    SLOT_WORKING, /* a worker has it, for set-up or for the validation hooks */
    SLOT_TENDED,  /* the maintenance thread has it, for a reset, a validation or another chore */
    SLOT_IDLE,    /* in the deque */
    SLOT_LENT,
    SLOT_PARKED, /* free, but still holding its permit, so that it can be lent without the lock */
    SLOT_REVOKED,
    SLOT_CLOSING,
    SLOT_ORPHAN, /* the parent's, in a forked child */
} slot_state;

/* A slot's word is its state, this flag, and above them a generation that each lease advances. */
enum {
    WORD_STATE = 0x0f,
    WORD_PINNED = 0x10, /* this lease must come back through the lock */
    WORD_GENERATION = 0x20
};

/* Work that the pool wants done on a connection before it is lent again. */
typedef enum { ERRAND_PREPARE = 1, ERRAND_VALIDATE = 2, ERRAND_CHECK_ROLE = 4 } errand;

typedef struct slot {
    /* Changed without the lock only between LENT and PARKED, and only while not pinned (I3). */
    _Atomic uint64_t word;
    /* Written by the borrower without the lock. They describe the lease whose ticket is `stamp`. */
    _Atomic uint64_t stamp;
    _Atomic nanos lent_at;
    _Atomic(const char *) site;
    _Atomic uint64_t uses;
    _Atomic nanos hook_due_at; /* while on_borrow or on_return runs, else 0 */
    /* Added to under the lock, and taken by whoever has the connection. */
    _Atomic unsigned errands;

    /* The rest is guarded by the pool's lock. The thread that has the slot may also read it. */
    list_node link;
    list *owner; /* the list that `link` is in, or NULL */
    struct slot *next_in_pool;

    char host[HOST_SIZE];
    nanos born_at;
    nanos idle_since;
    nanos validated_at;
    nanos prepare_again_at;    /* a declared statement was waiting for a table lock */
    int64_t lifetime_permille; /* this connection's share of max_lifetime */
    nanos retire_at;
    pqpool_close_reason reason; /* why it closes, or will at `retire_at` */
    bool counted;               /* toward max_size */
    bool live;                  /* counted, and not known to be dead or closing */

    bool reply_pending; /* of a chore, normally the reset */
    nanos chore_began_at;
    nanos ripe_at; /* before this, looking for the reply is unlikely to pay */
    nanos due_at;  /* the deadline of a chore or of a worker */

    nanos deadline; /* the lease's own, or 0 */
    uint64_t warned_ticket;
    pqpool_status revoked_as;
} slot;

static inline slot *slot_of(list_node *node) {
    return node ? CONTAINER_OF(node, slot, link) : NULL;
}

static inline slot_state word_state(uint64_t word) {
    return (slot_state)(word & WORD_STATE);
}

/* Also clears the pin. */
static inline uint64_t word_with(uint64_t word, slot_state state) {
    return (word & ~(uint64_t)(WORD_GENERATION - 1)) | state;
}

/* A ticket names one lease: it is the unpinned word of the slot while it is lent. */
static inline uint64_t word_ticket(uint64_t word) {
    return word_with(word, SLOT_LENT);
}

static inline uint64_t word_next_ticket(uint64_t word) {
    return word_ticket(word) + WORD_GENERATION;
}

static inline slot_state state_of(const slot *record) {
    return word_state(record->word);
}

static inline uint64_t ticket_of(const slot *record) {
    return word_ticket(record->word);
}

/* Whether `lent_at` and `site` describe the lease that is out now. */
static inline bool slot_has_holder(const slot *record) {
    const uint64_t word = record->word;
    return word_state(word) == SLOT_LENT && record->stamp == word_ticket(word);
}

#endif
