/* A pool's reports as text that lasts until the test ends. */
#ifndef ADOPTION_REPORTS_H
#define ADOPTION_REPORTS_H

#include <pqpool.h>

const char *metrics_of(pqpool *const *pools, size_t count);
const char *dump_of(pqpool *pool);

/* The first line of `text` that holds `needle`; fails the test if there is none. */
const char *line_with(const char *text, const char *needle);

#endif
