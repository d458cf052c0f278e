/* What all of the benchmark uses: errors, progress, wording and its own use of the machine. */
#ifndef BENCH_PROGRAM_H
#define BENCH_PROGRAM_H

#include "basics.h"
#include "count_of.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))

/* Ends the program. */
_Noreturn void fail(const char *pattern, ...) PRINTF_LIKE;
/* Fails the run but lets it go on. Always false, so that a step can return it. Any thread. */
bool count_error(const char *pattern, ...) PRINTF_LIKE __attribute__((cold));
int error_count(void);

/* One line on a terminal, replaced by the next. */
void progress(const char *pattern, ...) PRINTF_LIKE;
void progress_clear(void);

/* "1 thread", "2 threads" */
const char *counted(int count, const char *noun);
/* " key='value'", as conninfo and pool options spell it. */
const char *keyword(const char *key, const char *value);
/* Whether a comma-separated list holds `name`. NULL and "all" hold every name. */
bool listed(const char *list, const char *name);

/* Zeroed. */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull));

/* Of the whole process. */
typedef struct {
    double elapsed_ns;
    double switches;
    double cpu_ns;
} usage;

usage usage_so_far(void);
usage usage_since(usage before);
void sleep_ns(int64_t duration_ns);

#endif
