#include "config/number.h"

#include "base/macros.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    nanos length;
} UNITS[] = {
    {"us", MICROSECOND},  {"ms", MILLISECOND},  {"s", SECOND},
    {"min", 60 * SECOND}, {"h", 3600 * SECOND}, {"d", 86400 * SECOND},
};

const char *parse_count(const char *text, int64_t *value) {
    char *end = NULL;
    *value = strtoll(text, &end, 10);
    return end == text || *end ? "is not a whole number" : NULL;
}

const char *parse_duration(const char *text, int64_t *value) {
    char *end = NULL;
    const int64_t whole = strtoll(text, &end, 10);
    if (end == text) {
        return "is not a duration";
    }
    if (memchr(text, '-', (size_t)(end - text))) {
        return "is out of range";
    }
    double fraction = 0;
    if (*end == '.') {
        double place = 1;
        while (isdigit((unsigned char)*++end)) {
            place /= 10;
            fraction += (*end - '0') * place;
        }
    }
    const char *const unit = end + strspn(end, " ");
    for (size_t i = 0; i < COUNT_OF(UNITS); i++) {
        const nanos length = UNITS[i].length;
        if (ascii_equal(unit, UNITS[i].name)) {
            *value = whole >= NEVER / length
                         ? NEVER
                         : whole * length + (nanos)(fraction * (double)length + 0.5);
            return NULL;
        }
    }
    *value = 0;
    if (*unit) {
        return "has an unknown unit (use us, ms, s, min, h or d)";
    }
    return whole > 0 || fraction > 0 ? "needs a unit straight after the number, as in 500ms or 3s"
                                     : NULL;
}
