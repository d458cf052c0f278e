/* APR's resource list, of fixed size, with no expiry and no check on a connection. */
#include "drivers/drivers.h"
#include "measure/cycle.h"

#include <apr_reslist.h>
#include <apu_version.h>
#include <stdlib.h>

typedef struct {
    contender base;
    apr_pool_t *memory;
    apr_reslist_t *list;
} reslist;

static apr_status_t construct(void **resource, void *wanted, apr_pool_t *memory) {
    (void)memory;
    const setup *plan = wanted;
    *resource = connect_for(plan->work, plan->conninfo);
    return APR_SUCCESS;
}

static apr_status_t destruct(void *resource, void *wanted, apr_pool_t *memory) {
    (void)wanted;
    (void)memory;
    PQfinish(resource);
    return APR_SUCCESS;
}

static contender *open_list(const setup *wanted) {
    reslist *pool = allocate(1, sizeof *pool);
    pool->base.setup = *wanted;
    const int size = wanted->connections;
    if (apr_initialize() != APR_SUCCESS || apr_pool_create(&pool->memory, NULL) != APR_SUCCESS ||
        apr_reslist_create(&pool->list, size, size, size, 0, construct, destruct, &pool->base.setup,
                           pool->memory) != APR_SUCCESS) {
        fail("cannot make an APR reslist");
    }
    return &pool->base;
}

static void close_list(contender *base) {
    apr_pool_destroy(((reslist *)base)->memory);
    apr_terminate();
    free(base);
}

static inline bool borrow(worker *self, loan *lent) {
    void *resource = NULL;
    const apr_status_t status = apr_reslist_acquire(((reslist *)self->contender)->list, &resource);
    lent->conn = resource;
    return status == APR_SUCCESS || count_error("apr_reslist_acquire: status %d", status);
}

static inline bool give_back(worker *self, loan *lent) {
    const apr_status_t status = apr_reslist_release(((reslist *)self->contender)->list, lent->conn);
    return status == APR_SUCCESS || count_error("apr_reslist_release: status %d", status);
}

static void body(worker *self) {
    run_cycles(self, borrow, use_with_libpq, give_back);
}

const driver apr_driver = {
    .name = "apr",
    .title = "APR reslist",
    .version = apu_version_string,
    .open = open_list,
    .close = close_list,
    .body = body,
    .borrow = borrow,
    .give_back = give_back,
};
