/* Time, text and memory for the tests and the benchmark. Any failure here ends the process. */
#ifndef SUPPORT_BASICS_H
#define SUPPORT_BASICS_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { NS_PER_US = 1000, NS_PER_MS = 1000 * NS_PER_US, NS_PER_S = 1000 * NS_PER_MS };

_Noreturn void support_fail(const char *pattern, ...) __attribute__((format(printf, 1, 2)));

/* Fails with `what` and errno's text. */
static inline void support_require(bool succeeded, const char *what) {
    if (!succeeded) {
        support_fail("%s: %s", what, strerror(errno));
    }
}

/* Zeroed memory, and printf into memory, that stay reachable until exit: never free them. */
void *support_lasting(size_t size);
const char *format(const char *pattern, ...) __attribute__((format(printf, 1, 2), nonnull(1)));
/* The path of a private file with these bytes, which lasts until exit. */
const char *file_holding(const char *bytes, size_t size);

/* NULL for a variable that is unset or empty. */
const char *support_getenv(const char *name);

int64_t now_ns(void);

static inline double now_ms(void) {
    return (double)now_ns() / NS_PER_MS;
}

static inline int64_t now_whole_ms(void) {
    return now_ns() / NS_PER_MS;
}

/* Ignores signals. For pacing, or proving that nothing happens; never for awaiting a condition. */
void pause_ms(int duration_ms);

/* A non-blocking socket, bound to a free loopback port that it stores in `port`. */
int support_bind_loopback(int *port);

#endif
