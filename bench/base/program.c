#include "base/program.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum { MOST_ERRORS_SHOWN = 20 };

static atomic_int errors;

static void complain(const char *pattern, va_list arguments) {
    char message[1024];
    vsnprintf(message, sizeof message, pattern, arguments);
    progress_clear();
    fprintf(stderr, "pqpool-bench: %s%s", message,
            message[0] != '\0' && message[strlen(message) - 1] == '\n' ? "" : "\n");
}

void fail(const char *pattern, ...) {
    va_list arguments;
    va_start(arguments, pattern);
    complain(pattern, arguments);
    va_end(arguments);
    fflush(stdout);
    _exit(EXIT_FAILURE); /* other threads may be inside libpq, so no exit handlers */
}

bool count_error(const char *pattern, ...) {
    if (atomic_fetch_add(&errors, 1) < MOST_ERRORS_SHOWN) {
        va_list arguments;
        va_start(arguments, pattern);
        complain(pattern, arguments);
        va_end(arguments);
    }
    return false;
}

int error_count(void) {
    return atomic_load(&errors);
}

void progress(const char *pattern, ...) {
    char line[80];
    va_list arguments;
    va_start(arguments, pattern);
    vsnprintf(line, sizeof line, pattern, arguments);
    va_end(arguments);
    if (isatty(STDERR_FILENO)) {
        fprintf(stderr, "\r\033[K%s", line);
    }
}

void progress_clear(void) {
    progress("%s", "");
}

const char *counted(int count, const char *noun) {
    return format("%d %s%s", count, noun, count == 1 ? "" : "s");
}

const char *keyword(const char *key, const char *value) {
    char *escaped = allocate(2 * strlen(value) + 1, 1);
    for (char *end = escaped; *value != '\0'; value++) {
        if (*value == '\'' || *value == '\\') {
            *end++ = '\\';
        }
        *end++ = *value;
    }
    const char *pair = format(" %s='%s'", key, escaped);
    free(escaped);
    return pair;
}

bool listed(const char *list, const char *name) {
    return list == NULL || strcmp(list, "all") == 0 ||
           strstr(format(",%s,", list), format(",%s,", name)) != NULL;
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count > 0 ? count : 1, size);
    if (memory == NULL) {
        fail("out of memory");
    }
    return memory;
}

static int64_t cpu_time_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return time.tv_sec * NS_PER_S + time.tv_nsec;
}

usage usage_so_far(void) {
    const double clock_ns = (double)now_ns();
    struct rusage used;
    getrusage(RUSAGE_SELF, &used);
    return (usage){clock_ns, (double)(used.ru_nvcsw + used.ru_nivcsw), (double)cpu_time_ns()};
}

usage usage_since(usage before) {
    const usage after = usage_so_far();
    return (usage){after.elapsed_ns - before.elapsed_ns, after.switches - before.switches,
                   after.cpu_ns - before.cpu_ns};
}

void sleep_ns(int64_t duration_ns) {
    nanosleep(&(struct timespec){duration_ns / NS_PER_S, duration_ns % NS_PER_S}, NULL);
}
