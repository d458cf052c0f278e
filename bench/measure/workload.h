/* What a borrower does with its connection, and how the answer is checked. */
#ifndef BENCH_WORKLOAD_H
#define BENCH_WORKLOAD_H

#include <libpq-fe.h>
#include <stdbool.h>
#include <stdint.h>

#define DECLARED_NAME "bench_point"

enum { MOST_DISTINCT = 1024 };

typedef enum { SQL_NONE, SQL_ONE, SQL_POINT, SQL_JOIN, SQL_KINDS } sql_kind;

/* How pqpool is called. A peer does the same work on a borrowed connection. */
typedef enum { CALL_LEASE, CALL_EXEC, CALL_DECLARED, CALL_TRANSACT, CALL_LOOP } call_kind;

typedef struct {
    const char *name;
    const char *title;
    sql_kind sql;
    call_kind call;
    int distinct; /* above 0: draw from this many spellings of the statement */
} workload;

typedef enum {
    WORK_EMPTY,
    WORK_SELECT1,
    WORK_POINT,
    WORK_JOIN,
    WORK_EXEC,
    WORK_EXEC_JOIN,
    WORK_DECLARED,
    WORK_TRANSACT,
    WORK_LOOP,
    WORKLOADS
} workload_id;

extern const workload workloads[WORKLOADS];

/* One statement to send. Its answer is one value, equal to `key`. */
typedef struct {
    const char *sql;
    int nparams;
    int key;
    char key_text[12];
} request;

void workloads_use_schema(const char *schema);
/* Where it takes a key, the text ends in "$1". */
const char *workload_sql(const workload *work);
/* That text without the "$1", for peers that spell parameters differently. */
const char *workload_sql_stem(const workload *work);
bool workload_takes_key(const workload *work);

request next_request(const workload *work, uint64_t *random);
/* These count an error when they return false. This one also clears `result`. */
bool check_answer(PGresult *result, int key);
bool send_request(PGconn *conn, const request *asked);
/* The whole workload by plain libpq calls, on a connection from connect_for(). */
bool run_with_libpq(PGconn *conn, const workload *work, uint64_t *random);

/* Connects, and prepares what the workload expects to find. */
PGconn *connect_for(const workload *work, const char *conninfo);

#endif
