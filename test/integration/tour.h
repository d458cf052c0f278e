/* A walk through the whole interface in which every call must succeed or give a clear ENOMEM. */
#ifndef INTEGRATION_TOUR_H
#define INTEGRATION_TOUR_H

#include <pqpool.h>

typedef struct {
    int shortages;        /* calls that gave ENOMEM */
    bool ran_out_of_time; /* the complaint is of a call that waited `patience_ms` */
    char complaint[1024]; /* the first wrong answer, or empty */
} tour_report;

/* Neither of these allocates through the harness. Both stop at the first call that fails. */
pqpool *tour_open(const char *conninfo, const char *config_path, int patience_ms);
void tour_use(pqpool *pool);
/* Of the calls since tour_open began. */
const tour_report *tour_outcome(void);

#endif
