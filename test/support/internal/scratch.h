/* Names for databases and roles, such that a run can remove its own from a shared server. */
#ifndef SUPPORT_INTERNAL_SCRATCH_H
#define SUPPORT_INTERNAL_SCRATCH_H

/* A name that nobody else has. */
const char *scratch_name(void);
/* Likewise; the names that this process's descendants make will begin with it. */
const char *scratch_shared_prefix(void);
/* Drops the databases and roles whose names begin with `prefix`. */
void scratch_drop(const char *conninfo, const char *prefix);

#endif
