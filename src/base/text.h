/* Messages built in fixed buffers, and made safe to print. */
#ifndef PQPOOL_BASE_TEXT_H
#define PQPOOL_BASE_TEXT_H

#include "base/nanos.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

/* Room for "host:port". */
enum { HOST_SIZE = 128 };

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

/* Appends to the string in `buffer`; what does not fit is dropped. */
PRINTF_LIKE(3) void text_append(char *buffer, size_t size, const char *format, ...);
__attribute__((format(printf, 3, 0))) void text_vappend(char *buffer, size_t size,
                                                        const char *format, va_list arguments);

/* Replaces each byte that is not part of valid UTF-8 with '?'. */
void text_mend_utf8(char *text);

/* Makes one line of valid UTF-8: each run of spaces and control characters becomes one space. */
void text_flatten(char *text);

/* Whether a slip has moved "password=", in any spelling, into this text. */
bool text_holds_password(const char *text);

/* FNV-1a. */
static inline uint64_t hash_text(const char *text) {
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (; *text; text++) {
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
    }
    return hash;
}

/* These ignore the locale. */
char ascii_lower(char letter);
bool ascii_starts_with(const char *text, const char *lower_prefix);
bool ascii_equal(const char *text, const char *lower_word);

typedef struct {
    char text[24];
} duration_text;

/* Such as "250 ms" or "12.3 s". */
duration_text format_duration(nanos duration);

#endif
