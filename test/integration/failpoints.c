#include "failpoints.h"

#include <errno.h>
#include <fcntl.h>
#include <libpq-events.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_BLOCKS = 4096 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    bool armed;
    resource kind;
    long countdown;
    bool lasting;
    bool fired;
} plan;
static const void *blocks[MOST_BLOCKS];
static int block_count;
static _Thread_local long own_requests;

void failpoints_arm(resource kind, long nth, bool lasting) {
    pthread_mutex_lock(&lock);
    plan.armed = true;
    plan.kind = kind;
    plan.countdown = nth;
    plan.lasting = lasting;
    plan.fired = false;
    pthread_mutex_unlock(&lock);
}

void failpoints_disarm(void) {
    pthread_mutex_lock(&lock);
    plan.armed = false;
    pthread_mutex_unlock(&lock);
}

bool failpoints_fired(void) {
    pthread_mutex_lock(&lock);
    const bool fired = plan.fired;
    pthread_mutex_unlock(&lock);
    return fired;
}

int failpoints_live_blocks(void) {
    pthread_mutex_lock(&lock);
    const int count = block_count;
    pthread_mutex_unlock(&lock);
    return count;
}

long failpoints_own_requests(void) {
    return own_requests;
}

static bool refuse(resource kind) {
    own_requests++;
    pthread_mutex_lock(&lock);
    const bool refused = plan.armed && plan.kind == kind &&
                         (--plan.countdown == 0 || (plan.countdown < 0 && plan.lasting));
    plan.fired = plan.fired || refused;
    pthread_mutex_unlock(&lock);
    if (refused) {
        errno = kind == RESOURCE_DESCRIPTOR ? EMFILE : ENOMEM;
    }
    return refused;
}

static void *track(void *block) {
    pthread_mutex_lock(&lock);
    if (plan.armed && block != NULL && block_count < MOST_BLOCKS) {
        blocks[block_count++] = block;
    }
    pthread_mutex_unlock(&lock);
    return block;
}

static void untrack(const void *block) {
    pthread_mutex_lock(&lock);
    for (int i = 0; i < block_count; i++) {
        if (blocks[i] == block) {
            blocks[i] = blocks[--block_count];
            break;
        }
    }
    pthread_mutex_unlock(&lock);
}

/* NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses): the linker's names. */

#define WRAP(kind, failure, type, name, parameters, arguments)                                     \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters {                                                                \
        return refuse(kind) ? (failure) : __real_##name arguments;                                 \
    }

#define WRAP_ALLOCATOR(name, parameters, arguments)                                                \
    void *__real_##name parameters;                                                                \
    void *__wrap_##name parameters {                                                               \
        return refuse(RESOURCE_MEMORY) ? NULL : track(__real_##name arguments);                    \
    }

/* clang-format off */
WRAP_ALLOCATOR(malloc, (size_t size), (size))
WRAP_ALLOCATOR(calloc, (size_t count, size_t size), (count, size))
WRAP_ALLOCATOR(aligned_alloc, (size_t alignment, size_t size), (alignment, size))
WRAP_ALLOCATOR(strdup, (const char *text), (text))
WRAP(RESOURCE_MEMORY, NULL, FILE *, open_memstream, (char **text, size_t *size), (text, size))

WRAP(RESOURCE_LIBPQ_OBJECT, NULL, PGconn *, PQconnectStart, (const char *conninfo), (conninfo))
WRAP(RESOURCE_LIBPQ_OBJECT, NULL, PGcancel *, PQgetCancel, (PGconn *conn), (conn))
WRAP(RESOURCE_LIBPQ_OBJECT, NULL, PQconninfoOption *, PQconninfo, (PGconn *conn), (conn))
WRAP(RESOURCE_LIBPQ_OBJECT, NULL, char *, PQescapeLiteral,
     (PGconn *conn, const char *text, size_t size), (conn, text, size))
WRAP(RESOURCE_LIBPQ_OBJECT, 0, int, PQregisterEventProc,
     (PGconn *conn, PGEventProc proc, const char *name, void *data), (conn, proc, name, data))

WRAP(RESOURCE_THREAD, EAGAIN, int, pthread_create,
     (pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *), void *argument),
     (thread, attributes, body, argument))

WRAP(RESOURCE_DESCRIPTOR, -1, int, eventfd, (unsigned count, int flags), (count, flags))
WRAP(RESOURCE_DESCRIPTOR, -1, int, timerfd_create, (int clock, int flags), (clock, flags))
WRAP(RESOURCE_DESCRIPTOR, -1, int, epoll_create1, (int flags), (flags))
WRAP(RESOURCE_DESCRIPTOR, -1, int, socket, (int domain, int type, int protocol),
     (domain, type, protocol))
WRAP(RESOURCE_DESCRIPTOR, NULL, FILE *, fopen64, (const char *path, const char *mode), (path, mode))
/* clang-format on */

int __real_fcntl64(int fd, int command, ...);
int __wrap_fcntl64(int fd, int command, long argument) {
    return command == F_DUPFD_CLOEXEC && refuse(RESOURCE_DESCRIPTOR)
               ? -1
               : __real_fcntl64(fd, command, argument);
}

PQconninfoOption *__real_PQconninfoParse(const char *conninfo, char **message);
PQconninfoOption *__wrap_PQconninfoParse(const char *conninfo, char **message) {
    if (!refuse(RESOURCE_LIBPQ_OBJECT)) {
        return __real_PQconninfoParse(conninfo, message);
    }
    if (message != NULL) {
        *message = NULL;
    }
    return NULL;
}

int __wrap_asprintf(char **text, const char *pattern, ...) {
    if (refuse(RESOURCE_MEMORY)) {
        *text = (char *)"undefined after a failure";
        return -1;
    }
    va_list arguments;
    va_start(arguments, pattern);
    const int length = vasprintf(text, pattern, arguments);
    va_end(arguments);
    track(length < 0 ? NULL : *text);
    return length;
}

void *__real_realloc(void *block, size_t size);
void *__wrap_realloc(void *block, size_t size) {
    if (refuse(RESOURCE_MEMORY)) {
        return NULL;
    }
    untrack(block);
    return track(__real_realloc(block, size));
}

void __real_free(void *block);
void __wrap_free(void *block) {
    untrack(block);
    __real_free(block);
}

/* NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses) */
