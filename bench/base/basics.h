/* Errors, text, memory and clocks, for a program that gives up when any of them runs out. */
#ifndef BENCH_BASICS_H
#define BENCH_BASICS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))

enum { NS_PER_US = 1000, NS_PER_MS = 1000000, NS_PER_S = 1000000000 };

/* Ends the program. */
_Noreturn void fail(const char *pattern, ...) PRINTF_LIKE;
/* Fails the run but lets it go on. Always false, so that a step can return it. Any thread. */
bool count_error(const char *pattern, ...) PRINTF_LIKE __attribute__((cold));
int error_count(void);

/* One line on a terminal, replaced by the next. */
void progress(const char *pattern, ...) PRINTF_LIKE;
void progress_clear(void);

/* printf into memory that lasts until the program ends. Main thread only, as are the next three. */
const char *text(const char *pattern, ...) PRINTF_LIKE;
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
int64_t now_ns(void);
void sleep_ns(int64_t duration_ns);

#endif
