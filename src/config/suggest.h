#ifndef PQPOOL_CONFIG_SUGGEST_H
#define PQPOOL_CONFIG_SUGGEST_H

#include <pqpool.h>

/* ECONFIG, naming the nearest pool option or, if `keywords` is given, libpq keyword. */
pqpool_status refuse_unknown_key(const char *key, const PQconninfoOption *keywords,
                                 pqpool_error *err);

#endif
