/* Help with a key that nobody knows. */
#ifndef PQPOOL_CONFIG_SUGGEST_H
#define PQPOOL_CONFIG_SUGGEST_H

#include <pqpool.h>

/* Adds a hint to `err` that shows nothing of the key. `keywords` are libpq's, or NULL. */
void suggest_key(const char *key, bool among_options, const PQconninfoOption *keywords,
                 pqpool_error *err);

/* ECONFIG, naming the key and the nearest pool option or libpq keyword. */
pqpool_status refuse_unknown_key(const char *key, const PQconninfoOption *keywords,
                                 pqpool_error *err);

#endif
