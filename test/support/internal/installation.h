/* PostgreSQL's programs, and the data directories that they make. */
#ifndef SUPPORT_INTERNAL_INSTALLATION_H
#define SUPPORT_INTERNAL_INSTALLATION_H

#include "keeper.h"

/* The path of one of the programs, which need not exist. */
const char *installation_program(const char *name);
/* Makes a fresh data directory, "data", in the keeper's directory. */
void installation_make_data(const keeper *home);
/* From now on this process and its descendants copy one data directory and run no initdb. */
keeper installation_share_template(void);

#endif
