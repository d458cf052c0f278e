/* A libFuzzer target for the options parser. It never opens a pool. */
#include <pqpool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SECRET "s3cr3t-that-no-mutation-will-guess"

#define REQUIRE(condition)                                                                         \
    if (!(condition)) {                                                                            \
        fprintf(stderr, "not true: %s\nmessage: %s\n", #condition, err.message);                   \
        abort();                                                                                   \
    }

static void parse(const char *text) {
    pqpool_error err = {0};
    pqpool_config *config = pqpool_config_new();
    const pqpool_status status = pqpool_config_parse(config, text, &err);
    REQUIRE(status == PQPOOL_OK || status == PQPOOL_ECONFIG)
    REQUIRE(err.status == status && (err.message[0] == '\0') == (status == PQPOOL_OK))
    REQUIRE(strpbrk(err.message, "\r\n\x1b") == NULL)
    REQUIRE(strstr(err.message, SECRET) == NULL)
    /* The answer depends neither on `err` nor on what the config holds by now. */
    REQUIRE(pqpool_config_parse(config, text, NULL) == status)
    pqpool_config_free(config);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const int length = (int)size;
    char *text = NULL;
    if (asprintf(&text, "%.*s", length, (const char *)data) >= 0) {
        parse(text);
        free(text);
    }
    /* However the text around a password is mangled, the password is not shown. */
    if (asprintf(&text, "%.*s password=" SECRET "%.*s", length / 2, (const char *)data,
                 length - length / 2, (const char *)data + length / 2) >= 0) {
        parse(text);
        free(text);
    }
    return 0;
}
