/* Changes that apply to the whole pool. */
#ifndef PQPOOL_CORE_CONTROL_H
#define PQPOOL_CORE_CONTROL_H

#include "core/core.h"

/* Call after changing an option, `suspended` or `closed`. */
void control_apply(core *state, nanos now);

void control_suspend(core *state, bool suspended, nanos now);
void control_close(core *state, nanos now);
void control_recycle(core *state, nanos now);

/* The server's role has changed. */
void control_demote(core *state, const char *host, nanos now);

/* No connection to `host`, or to any host if NULL, is lent again until it has run the errand. */
void control_assign(core *state, errand task, const char *host, nanos now);

#endif
