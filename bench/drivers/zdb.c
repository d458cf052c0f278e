/* libzdb, of fixed size and with no reaper. */
#include "base/database.h"
#include "drivers/drivers.h"
#include "measure/cycle.h"

#include <pthread.h>
#include <stdlib.h>
#include <zdb.h>

/* libzdb returns NULL when it is empty. Sleeping then is kinder to it than spinning would be. */
typedef struct {
    contender base;
    URL_T url;
    ConnectionPool_T pool;
    pthread_mutex_t lock;
    pthread_cond_t returned;
    atomic_int waiting;
} zdb_pool;

static void abort_run(const char *error) {
    fail("libzdb: %s", error);
}

/* URL_escape would leave '@' and '&' as they are. */
static const char *url_escaped(const char *value) {
    const char *escaped = "";
    for (; *value != '\0'; value++) {
        escaped = format("%s%%%02X", escaped, (unsigned char)*value);
    }
    return escaped;
}

static URL_T url_of(const char *conninfo) {
    const endpoint server = endpoint_of(conninfo);
    const char *password = server.password[0] != '\0' ? server.password : "it insists on one";
    return URL_create("postgresql://%s:%s/%s?user=%s&password=%s&use-ssl=%s", server.host,
                      server.port, url_escaped(server.dbname), url_escaped(server.user),
                      url_escaped(password), server.tls ? "true" : "false");
}

static contender *open_pool(const setup *wanted) {
    zdb_pool *zdb = allocate(1, sizeof *zdb);
    zdb->base.setup = *wanted;
    zdb->url = url_of(wanted->conninfo);
    zdb->pool = ConnectionPool_new(zdb->url);
    pthread_mutex_init(&zdb->lock, NULL);
    pthread_cond_init(&zdb->returned, NULL);
    ConnectionPool_setAbortHandler(zdb->pool, abort_run);
    ConnectionPool_setInitialConnections(zdb->pool, 0); /* the maximum may not be below it */
    ConnectionPool_setMaxConnections(zdb->pool, wanted->connections);
    ConnectionPool_setInitialConnections(zdb->pool, wanted->connections);
    ConnectionPool_start(zdb->pool);
    return &zdb->base;
}

static void close_pool(contender *base) {
    zdb_pool *zdb = (zdb_pool *)base;
    ConnectionPool_free(&zdb->pool);
    URL_free(&zdb->url);
    pthread_cond_destroy(&zdb->returned);
    pthread_mutex_destroy(&zdb->lock);
    free(zdb);
}

static inline bool borrow(worker *self, loan *lent) {
    zdb_pool *zdb = (zdb_pool *)self->contender;
    lent->zdb = ConnectionPool_getConnection(zdb->pool);
    if (lent->zdb == NULL) {
        pthread_mutex_lock(&zdb->lock);
        zdb->waiting++;
        while ((lent->zdb = ConnectionPool_getConnection(zdb->pool)) == NULL) {
            pthread_cond_wait(&zdb->returned, &zdb->lock);
        }
        zdb->waiting--;
        pthread_mutex_unlock(&zdb->lock);
    }
    return true;
}

static inline bool give_back(worker *self, loan *lent) {
    zdb_pool *zdb = (zdb_pool *)self->contender;
    ConnectionPool_returnConnection(zdb->pool, lent->zdb);
    if (zdb->waiting > 0) {
        pthread_mutex_lock(&zdb->lock);
        pthread_mutex_unlock(&zdb->lock);
        pthread_cond_signal(&zdb->returned);
    }
    return true;
}

/* Plain text is its fastest way: it drops prepared statements at each return. */
static inline bool use(worker *self, loan *lent) {
    const bool in_transaction = self->work->call == CALL_TRANSACT;
    const request asked = next_request(self->work, &self->random);
    if (in_transaction) {
        Connection_beginTransaction(lent->zdb);
    }
    ResultSet_T rows =
        Connection_executeQuery(lent->zdb, "%s%s", workload_sql_stem(self->work), asked.key_text);
    const bool right = ResultSet_next(rows) && ResultSet_getInt(rows, 1) == asked.key;
    if (in_transaction) {
        Connection_commit(lent->zdb);
    }
    return right || count_error("libzdb: expected the answer %d", asked.key);
}

static void body(worker *self) {
    run_cycles(self, borrow, use, give_back);
}

static const char *version(void) {
    return ZDB_VERSION;
}

const driver zdb_driver = {
    .name = "libzdb",
    .title = "libzdb",
    .version = version,
    .tcp_only = true, /* it ignores the port of a Unix socket */
    .open = open_pool,
    .close = close_pool,
    .body = body,
    .borrow = borrow,
    .give_back = give_back,
};
