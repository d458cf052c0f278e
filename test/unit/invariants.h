/* The numbered invariants of src/README.md, as far as the policy's state shows them. */
#ifndef UNIT_INVARIANTS_H
#define UNIT_INVARIANTS_H

#include "core/core.h"

/* The first one that is broken, or NULL. `size_bound` is max_size, or more during a shrink. */
const char *broken_invariant(const core *state, int64_t size_bound, nanos overtake_window);

/* The connections and the attempts that may hold a socket. */
int64_t sockets_in_use(const core *state);

#endif
