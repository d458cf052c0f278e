#include "pool/fork.h"

#include "base/fork_guard.h"
#include "pool/connector.h"
#include "pool/maintenance.h"
#include "session/watch.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

/* Taken before any pool's lock. */
static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;

/* Guarded by registry_lock. */
static list registry;
/* The parent's connections may have been mid-call in threads that are gone, so they are never
 * freed. Keeping them here tells leak checkers that this is meant. */
static slot *volatile orphans;

static pqpool *pool_in(list_node *node) {
    return CONTAINER_OF(node, pqpool, in_registry);
}

static void before_fork(void) {
    pthread_mutex_lock(&registry_lock);
    fork_guard_close();
    LIST_EACH (node, &registry) {
        pool_lock(pool_in(node));
    }
}

static void unlock_all(void) {
    LIST_EACH (node, &registry) {
        pthread_mutex_unlock(&pool_in(node)->lock);
    }
    pthread_mutex_unlock(&registry_lock);
}

static void in_parent(void) {
    fork_guard_open();
    unlock_all();
}

static void let_go(socket_id inherited, bool may_be_used) {
    if (!socket_is_open(inherited)) {
        return;
    }
    /* libpq still knows the number, so it must not come to mean some other file. */
    const int dead_end = may_be_used ? socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0) : -1;
    if (dead_end >= 0) {
        dup3(dead_end, inherited.fd, O_CLOEXEC);
    }
    close(dead_end >= 0 ? dead_end : inherited.fd);
}

static void start_empty(pqpool *pool) {
    maintenance_close_descriptors(pool);
    for (socket_id socket; connector_take_socket(pool, &socket);) {
        let_go(socket, false);
    }
    for (slot *record = pool->core.slots, *next; record; record = next) {
        const slot_state state = state_of(record);
        connection *const conn = connection_of(record);
        const bool leased = state == SLOT_LENT || state == SLOT_REVOKED;
        let_go(conn->socket, leased);
        if (leased) {
            watch_stop(&conn->session); /* its PGconn may outlive the pool */
        }
        record->word = word_with(record->word, SLOT_ORPHAN);
        next = record->next_in_pool;
        record->next_in_pool = orphans;
        orphans = record;
    }
    LIST_EACH (node, &pool->loops) {
        CONTAINER_OF(node, pqpool_loop, in_pool)->inherited = true;
    }
    const bool closed = pool->core.closed;
    pool_reset_state(pool);
    pool->core.closed = closed;
    pool->references = 1 + (int)pool->loops.count;
}

static void in_child(void) {
    fork_guard_reset();
    LIST_EACH (node, &registry) {
        start_empty(pool_in(node));
    }
    unlock_all();
}

__attribute__((constructor)) static void install_handlers(void) {
    pthread_atfork(before_fork, in_parent, in_child);
}

void fork_remember(pqpool *pool) {
    pthread_mutex_lock(&registry_lock);
    list_append(&registry, &pool->in_registry);
    pthread_mutex_unlock(&registry_lock);
}

void fork_forget(pqpool *pool) {
    pthread_mutex_lock(&registry_lock);
    list_remove(&registry, &pool->in_registry);
    pthread_mutex_unlock(&registry_lock);
}
