/* What all of the support uses. Any failure here ends the process. */
#ifndef SUPPORT_INTERNAL_BASE_H
#define SUPPORT_INTERNAL_BASE_H

#include <errno.h>
#include <stdarg.h>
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
const char *support_format(const char *pattern, ...) __attribute__((format(printf, 1, 2)));
const char *support_vformat(const char *pattern, va_list arguments)
    __attribute__((format(printf, 1, 0)));

/* NULL for a variable that is unset or empty. */
const char *support_getenv(const char *name);

int64_t support_now_ns(void);
/* For the whole time, whatever signals arrive. */
void support_sleep_ms(int duration_ms);

/* A non-blocking socket, bound to a free loopback port that it stores in `port`. */
int support_bind_loopback(int *port);

#endif
