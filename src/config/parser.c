#include "config/parser.h"

#include "base/error.h"

#include <stdio.h>
#include <string.h>

#define BLANKS " \t\f\v"
#define NEWLINES "\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

parser parser_start(const char *text, char *scratch) {
    if (ascii_starts_with(text, BYTE_ORDER_MARK)) {
        text += strlen(BYTE_ORDER_MARK);
    }
    return (parser){.next = text, .next_line = 1, .value = scratch};
}

static bool at_any(const parser *input, const char *characters) {
    return *input->next && strchr(characters, *input->next);
}

/* Every kind of line end reads as '\n'. */
static char take(parser *input) {
    if (!at_any(input, NEWLINES)) {
        return *input->next++;
    }
    input->next += ascii_starts_with(input->next, "\r\n") ? 2 : 1;
    input->next_line++;
    return '\n';
}

static void skip_blanks(parser *input) {
    input->next += strspn(input->next, BLANKS);
}

static void skip_to_key(parser *input) {
    /* After an empty "password =", the next line may be the password. */
    const bool value_may_follow = input->key[0] && !input->value[0];
    while (at_any(input, BLANKS NEWLINES "#")) {
        const char taken = take(input);
        if (taken == '#') {
            input->next += strcspn(input->next, NEWLINES);
        } else if (taken == '\n' && !value_may_follow) {
            input->secret_before[0] = '\0';
        }
    }
}

static pqpool_status read_quoted(parser *input, pqpool_error *err) {
    const char quote = take(input);
    char *end = input->value;
    while (*input->next != quote || input->next[1] == quote) {
        if (!*input->next) {
            return error_set(err, PQPOOL_ECONFIG, "%s: the closing quote is missing", input->key);
        }
        if (at_any(input, (const char[]){'\\', quote, '\0'}) && input->next[1]) {
            input->next++;
        }
        *end++ = take(input);
    }
    *end = '\0';
    input->next++;
    if (*input->next && !at_any(input, BLANKS NEWLINES "#")) {
        return error_set(
            err, PQPOOL_ECONFIG,
            "%s: text follows the closing quote; inside quotes, write \\%c for a quote", input->key,
            quote);
    }
    return PQPOOL_OK;
}

static pqpool_status read_bare(parser *input, bool spaced, pqpool_error *err) {
    char *end = input->value;
    /* In "password = #1", a comment and a value cannot be told apart. */
    if (spaced && at_any(input, "#")) {
        return error_set(err, PQPOOL_ECONFIG,
                         "%s: quote a value that starts with '#', and write an empty one as ''",
                         input->key);
    }
    while (*input->next && !at_any(input, BLANKS NEWLINES)) {
        if (*input->next == '\\' && input->next[1] && !strchr(NEWLINES, input->next[1])) {
            input->next++;
        }
        *end++ = take(input);
    }
    *end = '\0';
    /* In "name= max_size=5", the next pair would silently become the value. */
    if (spaced && !ascii_equal(input->key, "conninfo") && !strcasestr(input->key, "password") &&
        strchr(input->value, '=')) {
        return error_set(err, PQPOOL_ECONFIG,
                         "%s: quote a value that holds '=', and write an empty one as ''",
                         input->key);
    }
    return PQPOOL_OK;
}

pqpool_status parser_next(parser *input, pqpool_error *err) {
    if (strcasestr(input->key, "password") || strcasestr(input->key, "secret") ||
        ascii_equal(input->key, "conninfo")) {
        memcpy(input->secret_before, input->key, KEY_SIZE);
    }
    const int previous_line = input->key[0] ? input->next_line : 0;
    skip_to_key(input);
    input->line = input->next_line;
    if (!*input->next) {
        input->key[0] = '\0';
        return PQPOOL_OK;
    }
    const char *const key = input->next;
    const int length = (int)strcspn(key, BLANKS NEWLINES "=:");
    input->next += length;
    skip_blanks(input);
    if (length == 0 || *input->next != '=') {
        if (input->line == previous_line) {
            return error_set(err, PQPOOL_ECONFIG,
                             "%s: expected key=value after its value, but found \"%.*s\"; quote a "
                             "value that holds spaces",
                             input->key, length, key);
        }
        return error_set(err, PQPOOL_ECONFIG, "expected key=value, but found \"%.*s\" without %s",
                         (int)min_of(length, KEY_SIZE), key, length ? "'='" : "a key");
    }
    snprintf(input->key, sizeof input->key, "%.*s", length, key);
    input->next++;
    const bool spaced = at_any(input, BLANKS);
    skip_blanks(input);
    return at_any(input, "'\"") ? read_quoted(input, err) : read_bare(input, spaced, err);
}
