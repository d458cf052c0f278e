#include "reports.h"

#include "harness.h"

#include <stdlib.h>

static const char *keep(char *report, const pqpool_error *err) {
    ck_assert_msg(report != NULL, "%s", err->message);
    const char *kept = format("%s", report);
    free(report);
    return kept;
}

const char *metrics_of(pqpool *const *pools, size_t count) {
    pqpool_error err;
    return keep(pqpool_metrics(pools, count, &err), &err);
}

const char *dump_of(pqpool *pool) {
    pqpool_error err;
    return keep(pqpool_dump(pool, &err), &err);
}

const char *line_with(const char *text, const char *needle) {
    const char *start = strstr(text, needle);
    ck_assert_msg(start != NULL, "\"%s\" is not in: %.2000s", needle, text);
    while (start > text && start[-1] != '\n') {
        start--;
    }
    return format("%.*s", (int)strcspn(start, "\n"), start);
}
