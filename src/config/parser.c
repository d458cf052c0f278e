#include "config/parser.h"

#include "base/error.h"

#include <stdio.h>
#include <string.h>

#define BLANKS " \t\f\v"
#define NEWLINES "\r\n"
#define NO_BREAK_SPACE "\xc2\xa0" /* comes with text copied from a web page */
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

static bool at_blank(const parser *input) {
    return at_any(input, BLANKS) || ascii_starts_with(input->next, NO_BREAK_SPACE);
}

/* Whether a key or an unquoted value ends here. */
static bool at_end_of_word(const parser *input) {
    return !*input->next || at_blank(input) || at_any(input, NEWLINES);
}

static void skip_blanks(parser *input) {
    while (at_blank(input)) {
        input->next += at_any(input, BLANKS) ? 1 : strlen(NO_BREAK_SPACE);
    }
}

static void skip_to_key(parser *input) {
    /* After an empty "password =", the next line may be the password. */
    const bool value_may_follow = input->key[0] && !input->value[0];
    for (skip_blanks(input); at_any(input, NEWLINES "#"); skip_blanks(input)) {
        if (take(input) == '#') {
            input->next += strcspn(input->next, NEWLINES);
        } else if (!value_may_follow) {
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
    if (!at_end_of_word(input) && !at_any(input, "#")) {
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
    if (ascii_starts_with(input->next, "\u2018") || ascii_starts_with(input->next, "\u201c")) {
        return error_set(err, PQPOOL_ECONFIG,
                         "%s: its value starts with a curly quote; use ' or \"", input->key);
    }
    while (!at_end_of_word(input)) {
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
    while (!at_end_of_word(input) && !at_any(input, "=:")) {
        input->next++;
    }
    const int length = (int)(input->next - key);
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
    const bool spaced = at_blank(input);
    skip_blanks(input);
    return at_any(input, "'\"") ? read_quoted(input, err) : read_bare(input, spaced, err);
}
