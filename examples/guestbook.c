/*
 * A primary pool beside a replica pool. Prints the guestbook (guestbook.sql), after adding an entry
 * if one is given. Reads go to the replica, unless it is down or may lack the caller's own write.
 *
 *     guestbook "host=primary dbname=app" "host=replica dbname=app" ["Hello"]
 */
#include <pqpool.h>
#include <stdio.h>
#include <stdlib.h>

static pqpool_status print_entries(pqpool *pool, const char *source, pqpool_error *err) {
    const pqpool_query query = {.sql = "SELECT entry FROM guestbook ORDER BY id",
                                .timeout_ms = 2000};
    PGresult *entries = NULL;
    const pqpool_status status = pqpool_exec_query(pool, &query, &entries, err);
    for (int row = 0; status == PQPOOL_OK && row < PQntuples(entries); row++) {
        printf("%s: %s\n", source, PQgetvalue(entries, row, 0));
    }
    PQclear(entries);
    return status;
}

static bool visit(pqpool *primary, pqpool *replica, const char *entry, pqpool_error *err) {
    if (entry == NULL) {
        /* A read is safe to repeat, so any failure may fall back on the primary. */
        return print_entries(replica, "replica", err) == PQPOOL_OK ||
               print_entries(primary, "primary", err) == PQPOOL_OK;
    }
    const char *sql = "INSERT INTO guestbook (entry) VALUES ($1)";
    return pqpool_exec(primary, sql, 1, &entry, NULL, err) == PQPOOL_OK &&
           print_entries(primary, "primary", err) == PQPOOL_OK;
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fprintf(stderr, "usage: guestbook PRIMARY REPLICA [ENTRY]\n");
        return EXIT_FAILURE;
    }
    /* With several hosts in each conninfo, target_session_attrs makes both follow a failover. */
    pqpool_error err;
    pqpool *primary = pqpool_open(argv[1], "name=primary target_session_attrs=read-write", &err);
    pqpool *replica = pqpool_open(argv[2], "name=replica target_session_attrs=standby", &err);

    const bool ok = primary != NULL && replica != NULL && visit(primary, replica, argv[3], &err);
    if (!ok) {
        fprintf(stderr, "%s\n", err.message);
    }
    pqpool_free(replica);
    pqpool_free(primary);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
