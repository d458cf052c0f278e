/* A libFuzzer target for the options parser. It never opens a pool. */
#include <pqpool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void require(bool holds, const char *rule, const pqpool_error *err) {
    if (!holds) {
        fprintf(stderr, "broken: %s\nmessage: %s\n", rule, err->message);
        abort();
    }
}

/* Parses the input with `middle` put halfway through it. */
static pqpool_error parse(const char *input, int size, const char *middle) {
    pqpool_error err = {0};
    char *text = NULL;
    const int half = size / 2;
    const int length =
        asprintf(&text, "%.*s%s%.*s", half, input, middle, size - half, input + half);
    require(length >= 0, "there is memory", &err);
    pqpool_config *config = pqpool_config_new();
    const pqpool_status status = pqpool_config_parse(config, text, &err);
    require(status == PQPOOL_OK || status == PQPOOL_ECONFIG, "the status is documented", &err);
    require(err.status == status && (err.message[0] == '\0') == (status == PQPOOL_OK),
            "a failure, and only a failure, fills the error", &err);
    require(strpbrk(err.message, "\r\n\x1b") == NULL, "a message is one plain line", &err);
    pqpool_config_free(config);
    free(text);
    return err;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *input = (const char *)data;
    parse(input, (int)size, "");
    const pqpool_error one = parse(input, (int)size, " password=xxxx");
    const pqpool_error other = parse(input, (int)size, " password=zzzz");
    require(strcmp(one.message, other.message) == 0, "no message depends on a password", &one);
    return 0;
}
