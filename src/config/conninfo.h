/*
 * libpq keywords, gathered as one string of quoted pairs in which later ones win. `*conninfo` is
 * NULL or from malloc. No error shows a value, since any of them may hold part of a password.
 */
#ifndef PQPOOL_CONFIG_CONNINFO_H
#define PQPOOL_CONFIG_CONNINFO_H

#include <pqpool.h>

/* For a keyword and value of the pool's own making. False when out of memory. */
bool conninfo_append(char **conninfo, const char *keyword, const char *value);

/* Checks and adds a user's keyword, in any letter case. An unknown one gets a suggestion. */
pqpool_status conninfo_set(char **conninfo, const char *keyword, const char *value,
                           pqpool_error *err);

/* Checks and adds the keywords of a user's connection string or URI. A failure may add some. */
pqpool_status conninfo_merge(char **conninfo, const char *text, pqpool_error *err);

bool conninfo_is_keyword(const char *key);

/* Never NULL. */
const char *conninfo_value(const PQconninfoOption *keywords, const char *keyword);

#endif
