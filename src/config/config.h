/* What a pool is made from, and the ways to fill it in. */
#ifndef PQPOOL_CONFIG_CONFIG_H
#define PQPOOL_CONFIG_CONFIG_H

#include "config/options.h"

struct pqpool_config {
    option_set options;
    char *conninfo; /* see conninfo.h */
    pqpool_hooks hooks;
};

/* After a failure, `config` still needs config_clear. */
pqpool_status config_copy(pqpool_config *config, const pqpool_config *from, pqpool_error *err);
void config_clear(pqpool_config *config);

#endif
