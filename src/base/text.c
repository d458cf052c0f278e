#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

void text_vappend(char *buffer, size_t size, const char *format, va_list arguments) {
    const size_t used = strlen(buffer);
    vsnprintf(buffer + used, size - used, format, arguments);
}

void text_append(char *buffer, size_t size, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    text_vappend(buffer, size, format, arguments);
    va_end(arguments);
}

/* 0 if no valid character starts here. */
static size_t character_length(const char *text) {
    static const uint32_t SMALLEST[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char lead = (unsigned char)text[0];
    if (lead < 0x80) {
        return 1;
    }
    if (lead < 0xc0 || lead > 0xf4) {
        return 0;
    }
    const size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    uint32_t code = lead & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) {
            return 0;
        }
        code = code << 6 | (uint32_t)(text[i] & 0x3f);
    }
    const bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < SMALLEST[length] || code > 0x10ffff || surrogate ? 0 : length;
}

void text_mend_utf8(char *text) {
    while (*text) {
        const size_t length = character_length(text);
        if (length == 0) {
            *text = '?';
        }
        text += length;
    }
}

void text_flatten(char *text) {
    text_mend_utf8(text);
    char *end = text;
    bool gap = false;
    for (const char *next = text; *next; next++) {
        if ((unsigned char)*next <= ' ' || *next == '\x7f') {
            gap = end != text;
            continue;
        }
        if (gap) {
            *end++ = ' ';
        }
        gap = false;
        *end++ = *next;
    }
    *end = '\0';
}

char ascii_lower(char letter) {
    return (char)(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
}

bool ascii_starts_with(const char *text, const char *lower_prefix) {
    for (; *lower_prefix; text++, lower_prefix++) {
        if (ascii_lower(*text) != *lower_prefix) {
            return false;
        }
    }
    return true;
}

bool ascii_equal(const char *text, const char *lower_word) {
    return ascii_starts_with(text, lower_word) && text[strlen(lower_word)] == '\0';
}

duration_text format_duration(nanos duration) {
    duration_text out = {""};
    if (duration < MILLISECOND) {
        text_append(out.text, sizeof out.text, "%" PRId64 " us", max_of(duration, 0) / MICROSECOND);
    } else if (duration < 10 * SECOND) {
        text_append(out.text, sizeof out.text, "%" PRId64 " ms", duration / MILLISECOND);
    } else {
        text_append(out.text, sizeof out.text, "%" PRId64 ".%" PRId64 " s", duration / SECOND,
                    duration % SECOND * 10 / SECOND);
    }
    return out;
}

bool text_holds_password(const char *text) {
    for (; *text; text++) {
        const size_t key = ascii_starts_with(text, "password") ? strlen("password")
                           : ascii_starts_with(text, ";pwd")   ? strlen(";pwd")
                                                               : 0;
        if (key > 0 && text[key + strspn(text + key, " \t")] == '=') {
            return true;
        }
    }
    return false;
}
