/*
 * A threaded multi-tenant service. Each input line, "TENANT AMOUNT", adds an invoice and prints the
 * tenant's new total. No statement names a tenant: row-level security (tenants.sql) does that.
 *
 *     echo "acme 100" | tenants "dbname=app user=service"
 */
#include <pqpool.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 8 };

typedef struct {
    char tenant[64];
    char amount[24];
    long long total;
} invoice;

/* Runs again after a serialization failure, so it changes nothing but `total`. */
static bool add_invoice(PGconn *conn, void *context) {
    invoice *request = context;
    const char *values[] = {request->amount};
    PQclear(PQexecParams(conn, "INSERT INTO invoices (amount) VALUES ($1)", 1, NULL, values, NULL,
                         NULL, 0));

    /* If the INSERT failed, so does this, and pqpool_transact reports the first error. */
    PGresult *sum = PQexec(conn, "SELECT sum(amount) FROM invoices");
    const bool ok = PQresultStatus(sum) == PGRES_TUPLES_OK;
    if (ok) {
        request->total = strtoll(PQgetvalue(sum, 0, 0), NULL, 10);
    }
    PQclear(sum);
    return ok;
}

static void handle(pqpool *pool, invoice *request) {
    const pqpool_setting tenant = {"app.tenant", request->tenant};
    const pqpool_transaction options = {.isolation = PQPOOL_SERIALIZABLE,
                                        .timeout_ms = 10000,
                                        .max_attempts = 100,
                                        .settings = &tenant,
                                        .nsettings = 1};
    pqpool_error err;
    if (pqpool_transact(pool, &options, add_invoice, request, &err) == PQPOOL_OK) {
        printf("%s owes %lld\n", request->tenant, request->total);
    } else {
        printf("%s failed: %s\n", request->tenant, err.message);
    }
}

static void *serve(void *pool) {
    char line[128];
    while (fgets(line, sizeof line, stdin) != NULL) {
        invoice request;
        if (sscanf(line, "%63s %23s", request.tenant, request.amount) == 2) {
            handle(pool, &request);
        }
    }
    return NULL;
}

int main(int argc, char **argv) {
    pqpool_error err;
    pqpool *pool = pqpool_open(argc > 1 ? argv[1] : NULL, "name=tenants max_size=4", &err);
    if (pool == NULL) {
        fprintf(stderr, "%s\n", err.message);
        return EXIT_FAILURE;
    }

    pthread_t threads[THREADS];
    int started = 0;
    while (started < THREADS && pthread_create(&threads[started], NULL, serve, pool) == 0) {
        started++;
    }
    for (int i = 0; i < started; i++) {
        pthread_join(threads[i], NULL);
    }
    pqpool_free(pool);
    return started > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
