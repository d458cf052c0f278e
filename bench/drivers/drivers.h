/* pqpool and its peers. */
#ifndef BENCH_DRIVERS_H
#define BENCH_DRIVERS_H

#include "measure/contender.h"

typedef enum { APR, LIBZDB, HIKARI, DEDICATED, CONNECT_EACH, PEERS } peer_id;

extern const driver our_driver;
extern const driver apr_driver;
extern const driver zdb_driver;
extern const driver hikari_driver;
extern const driver dedicated_driver;
extern const driver connect_each_driver;
extern const driver *const peers[PEERS];

/* A contender of our_driver's (first) pool. */
pqpool *pool_of(const contender *ours);
/* Ends the program unless `status` is OK. */
void require_ok(pqpool_status status, const pqpool_error *err);
/* Borrows `count` connections at once, however long they take to open. The caller frees them. */
pqpool_lease *borrow_many(pqpool *pool, int count);
void release_many(pqpool_lease *leases, int count);
pqpool_loop *open_loop(pqpool *pool);
/* The whole of CALL_LOOP: one thread keeps `callers` acquires or queries going. */
void run_event_loop(worker *self, pqpool *pool, int callers);

#endif
