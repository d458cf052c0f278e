#include "basics.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

typedef struct block {
    struct block *next;
    max_align_t payload[];
} block;

static _Atomic(block *) lasting_blocks;

void support_fail(const char *pattern, ...) {
    va_list arguments;
    va_start(arguments, pattern);
    fprintf(stderr, "%s: ", program_invocation_short_name);
    vfprintf(stderr, pattern, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    fflush(NULL);
    _exit(EXIT_FAILURE);
}

void *support_lasting(size_t size) {
    block *const fresh = calloc(1, sizeof *fresh + size);
    support_require(fresh != NULL, "calloc");
    /* Relaxed, as only the leak checker reads the list. A lock would hide races from TSan. */
    fresh->next = atomic_exchange_explicit(&lasting_blocks, fresh, memory_order_relaxed);
    return fresh->payload;
}

const char *format(const char *pattern, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, pattern);
    const int length = vasprintf(&text, pattern, arguments);
    va_end(arguments);
    support_require(length >= 0, "vasprintf");
    const char *const kept = memcpy(support_lasting((size_t)length + 1), text, (size_t)length);
    free(text);
    return kept;
}

const char *file_holding(const char *bytes, size_t size) {
    const int fd = memfd_create("pqpool", MFD_CLOEXEC);
    support_require(fd >= 0 && fchmod(fd, 0600) == 0 && write(fd, bytes, size) == (ssize_t)size,
                    "writing a file in memory");
    return format("/proc/self/fd/%d", fd);
}

const char *support_getenv(const char *name) {
    const char *const value = getenv(name);
    return value != NULL && value[0] != '\0' ? value : NULL;
}

int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * NS_PER_S + now.tv_nsec;
}

void pause_ms(int duration_ms) {
    const int64_t end_ns = now_ns() + (int64_t)duration_ms * NS_PER_MS;
    const struct timespec end = {.tv_sec = end_ns / NS_PER_S, .tv_nsec = end_ns % NS_PER_S};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL) == EINTR) {
    }
}

int support_bind_loopback(int *port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    support_require(fd >= 0 && bind(fd, (struct sockaddr *)&address, size) == 0 &&
                        getsockname(fd, (struct sockaddr *)&address, &size) == 0,
                    "binding a loopback port");
    *port = ntohs(address.sin_port);
    return fd;
}
