/* A walk through the whole interface in which every call must succeed or give a clear ENOMEM. */
#ifndef INTEGRATION_TOUR_H
#define INTEGRATION_TOUR_H

#include <pqpool.h>

/* Neither allocates through the harness. The first wrong answer is kept in tour_complaint(). */
pqpool *tour_open(const char *conninfo, const char *config_path);
/* Stops after the first call that fails. */
void tour_use(pqpool *pool);

/* Empty while all has gone as it may. */
const char *tour_complaint(void);
/* How many calls have given ENOMEM. */
int tour_shortages(void);

#endif
