/* Log lines, rate-limited by topic so that one flood cannot hide another message. */
#ifndef PQPOOL_BASE_LOG_H
#define PQPOOL_BASE_LOG_H

#include "base/text.h"

#include <pqpool.h>
#include <stdatomic.h>

enum { LOG_LINE_SIZE = 768 };

typedef enum {
    TOPIC_CONNECT,
    TOPIC_ROLLBACK,
    TOPIC_MISUSE,
    TOPIC_LEAK,
    TOPIC_REVOKE,
    TOPIC_CHORE,
    TOPIC_DECLARE,
    TOPIC_SERVER,
    TOPIC_CHANGE,
    TOPIC_COUNT
} log_topic;

typedef struct logger {
    const char *pool_name;
    void (*deliver)(struct logger *log, pqpool_log_level level, const char *line);
    struct {
        _Atomic nanos paid_until;
        _Atomic unsigned dropped;
    } limits[TOPIC_COUNT][PQPOOL_LOG_WARNING + 1];
} logger;

/* Any thread, with no lock held. */
PRINTF_LIKE(4)
void log_line(logger *log, log_topic topic, pqpool_log_level level, const char *format, ...);

#endif
