/* Counts and durations as users write them, whatever the locale. */
#ifndef PQPOOL_CONFIG_NUMBER_H
#define PQPOOL_CONFIG_NUMBER_H

#include <stdint.h>

/* Returns what is wrong with `text`, or NULL. Too large a value saturates. */
typedef const char *(*number_parser)(const char *text, int64_t *value);

const char *parse_count(const char *text, int64_t *value);

/* In nanoseconds, from such as "1.5s". Only 0 needs no unit. */
const char *parse_duration(const char *text, int64_t *value);

#endif
