#include "base/log.h"

#include "base/clock.h"

#define LINE_COST (5 * SECOND)
#define BURST (10 * LINE_COST)

static bool afford_line(_Atomic nanos *paid_until) {
    const nanos now = clock_now();
    nanos paid = *paid_until;
    nanos next;
    do {
        next = max_of(paid, now) + LINE_COST;
        if (next > now + BURST) {
            return false;
        }
    } while (!atomic_compare_exchange_weak(paid_until, &paid, next));
    return true;
}

void log_line(logger *log, log_topic topic, pqpool_log_level level, const char *format, ...) {
    if (!afford_line(&log->limits[topic][level].paid_until)) {
        log->limits[topic][level].dropped++;
        return;
    }
    char line[LOG_LINE_SIZE] = "";
    text_append(line, sizeof line, "pool \"%s\": ", log->pool_name);
    va_list arguments;
    va_start(arguments, format);
    text_vappend(line, sizeof line, format, arguments);
    va_end(arguments);
    const unsigned dropped = atomic_exchange(&log->limits[topic][level].dropped, 0);
    if (dropped > 0) {
        text_append(line, sizeof line, " (%u similar lines suppressed)", dropped);
    }
    text_flatten(line);
    log->deliver(log, level, line);
}
