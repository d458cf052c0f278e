#include "config/config.h"

#include "base/error.h"
#include "base/sized.h"
#include "config/conninfo.h"
#include "config/parser.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ENV_PREFIX "PQPOOL_"

pqpool_config *pqpool_config_new(void) {
    pqpool_config *const config = calloc(1, sizeof *config);
    if (config && options_init(&config->options) != PQPOOL_OK) {
        pqpool_config_free(config);
        return NULL;
    }
    return config;
}

pqpool_status config_copy(pqpool_config *config, const pqpool_config *from, pqpool_error *err) {
    config->hooks = from->hooks;
    config->conninfo = strdup(from->conninfo ? from->conninfo : "");
    const pqpool_status status = options_copy(&config->options, &from->options, err);
    return config->conninfo ? status : error_no_memory(err);
}

void config_clear(pqpool_config *config) {
    options_free(&config->options);
    free(config->conninfo);
}

void pqpool_config_free(pqpool_config *config) {
    if (config) {
        config_clear(config);
        free(config);
    }
}

void pqpool_config_set_hooks_sized(pqpool_config *config, const pqpool_hooks *hooks,
                                   size_t hooks_size) {
    if (config) {
        copy_sized(&config->hooks, sizeof config->hooks, hooks, hooks_size);
    }
}

/* Changes go to a draft, which replaces the config only if all of them succeeded. */
static pqpool_status settle(pqpool_config *config, pqpool_config *draft, pqpool_status status) {
    config_clear(status == PQPOOL_OK ? config : draft);
    if (status == PQPOOL_OK) {
        *config = *draft;
    }
    return status;
}

static pqpool_status set_key(pqpool_config *draft, const char *key, const char *value,
                             pqpool_error *err) {
    const pqpool_option *const option = options_find(key);
    if (option) {
        return options_set(&draft->options, option, value, err);
    }
    return ascii_equal(key, "conninfo") ? conninfo_merge(&draft->conninfo, value, err)
                                        : conninfo_set(&draft->conninfo, key, value, err);
}

pqpool_status pqpool_config_set(pqpool_config *config, const char *key, const char *value,
                                pqpool_error *err) {
    if (!config || !key || !value) {
        return error_required(err, "config, key and value");
    }
    pqpool_config draft;
    const pqpool_status status = config_copy(&draft, config, err);
    return settle(config, &draft, status == PQPOOL_OK ? set_key(&draft, key, value, err) : status);
}

static pqpool_status set_pairs(pqpool_config *draft, parser *input, pqpool_error *err) {
    pqpool_status status;
    bool known_option;
    do {
        status = parser_next(input, err);
        known_option = status == PQPOOL_OK && options_find(input->key);
        if (status == PQPOOL_OK && input->key[0]) {
            status = set_key(draft, input->key, input->value, err);
        }
    } while (status == PQPOOL_OK && input->key[0]);
    /* What follows an unquoted password may be the rest of it, so it is not shown. */
    if (status == PQPOOL_ECONFIG && input->secret_before[0] && !known_option) {
        error_set(err, status,
                  "%s: the text after its value is not a valid key=value; quote a value that holds "
                  "spaces",
                  input->secret_before);
    }
    return status;
}

/* Errors start with the file and line if there is a `path`. */
static pqpool_status parse_text(pqpool_config *config, const char *text, size_t length,
                                const char *path, pqpool_error *err) {
    if (length > TEXT_LIMIT) {
        return error_set(err, PQPOOL_ECONFIG, "%s is longer than 64 KiB",
                         path ? path : "the options text");
    }
    if (path && strlen(text) < length) {
        return error_set(err, PQPOOL_ECONFIG,
                         "%s holds NUL bytes, as UTF-16 text does; save it as UTF-8", path);
    }
    char *const scratch = malloc(length + 1);
    if (!scratch) {
        return error_no_memory(err);
    }
    parser input = parser_start(text, scratch);
    pqpool_config draft;
    pqpool_status status = config_copy(&draft, config, err);
    if (status == PQPOOL_OK) {
        status = set_pairs(&draft, &input, err);
    }
    if (status == PQPOOL_ECONFIG && path && err) {
        error_set(err, status, "%s:%d: %s", path, input.line, err->message);
    }
    free(scratch);
    return settle(config, &draft, status);
}

pqpool_status pqpool_config_parse(pqpool_config *config, const char *text, pqpool_error *err) {
    if (!config || !text) {
        return error_required(err, "config and text");
    }
    return parse_text(config, text, strnlen(text, TEXT_LIMIT + 1), NULL, err);
}

static pqpool_status refuse_file(const char *path, pqpool_error *err) {
    const bool exhausted = errno == ENOMEM || errno == EMFILE || errno == ENFILE;
    return error_set(err, exhausted ? PQPOOL_ENOMEM : PQPOOL_ECONFIG, "cannot read %s: %s", path,
                     strerror(errno));
}

pqpool_status pqpool_config_load_file(pqpool_config *config, const char *path, pqpool_error *err) {
    if (!config || !path) {
        return error_required(err, "config and path");
    }
    FILE *const file = fopen(path, "rbe");
    if (!file) {
        return refuse_file(path, err);
    }
    char *const text = calloc(1, TEXT_LIMIT + 2);
    const size_t length = text ? fread(text, 1, TEXT_LIMIT + 1, file) : 0;
    const pqpool_status status = !text          ? error_no_memory(err)
                                 : ferror(file) ? refuse_file(path, err)
                                                : parse_text(config, text, length, path, err);
    free(text);
    fclose(file);
    return status;
}

static pqpool_status set_variable(pqpool_config *draft, const char *variable, pqpool_error *err) {
    const char *const equals = strchr(variable, '=');
    if (!equals || strncmp(variable, ENV_PREFIX, strlen(ENV_PREFIX)) != 0) {
        return PQPOOL_OK;
    }
    const char *const name = variable + strlen(ENV_PREFIX);
    char key[KEY_SIZE];
    snprintf(key, sizeof key, "%.*s", (int)(equals - name), name);
    if (ascii_starts_with(key, "test_")) {
        return PQPOOL_OK;
    }
    const pqpool_status status = set_key(draft, key, equals + 1, err);
    if (status != PQPOOL_OK && err) {
        error_set(err, status, ENV_PREFIX "%s: %s", key, err->message);
    }
    return status;
}

pqpool_status pqpool_config_load_env(pqpool_config *config, pqpool_error *err) {
    if (!config) {
        return error_required(err, "config");
    }
    pqpool_config draft;
    pqpool_status status = config_copy(&draft, config, err);
    /* Variables have no order, so the whole conninfo goes first and single keywords win. */
    for (int whole = 1; whole >= 0; whole--) {
        for (char **each = environ; each && *each && status == PQPOOL_OK; each++) {
            if (ascii_starts_with(*each, "pqpool_conninfo=") == whole) {
                status = set_variable(&draft, *each, err);
            }
        }
    }
    return settle(config, &draft, status);
}
