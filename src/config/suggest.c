#include "config/suggest.h"

#include "base/error.h"

#include <string.h>

enum { KEY_LIMIT = 40 };

typedef struct {
    const char *key;
    int key_length;
    const char *nearest;
    int64_t distance;
} search;

static int64_t edit_distance(const search *found, const char *name) {
    int64_t row[KEY_LIMIT + 1];
    for (int i = 0; i <= KEY_LIMIT; i++) {
        row[i] = i;
    }
    for (; *name; name++) {
        int64_t diagonal = row[0]++;
        for (int i = 1; i <= found->key_length; i++) {
            const int64_t replaced = diagonal + (ascii_lower(found->key[i - 1]) != *name);
            diagonal = row[i];
            row[i] = min_of(replaced, min_of(row[i], row[i - 1]) + 1);
        }
    }
    return row[found->key_length];
}

static void consider(search *found, const char *name) {
    const int64_t distance = edit_distance(found, name);
    if (distance < found->distance) {
        found->distance = distance;
        found->nearest = name;
    }
}

pqpool_status refuse_unknown_key(const char *key, const PQconninfoOption *keywords,
                                 pqpool_error *err) {
    /* Cut where a URI or a whole pair, given as a key, could go on to a password. */
    search found = {.key = key, .key_length = (int)min_of((int64_t)strcspn(key, ":="), KEY_LIMIT)};
    found.distance = found.key_length * 2 / 3 + 1;
    for (size_t i = 0; pqpool_option_at(i); i++) {
        consider(&found, pqpool_option_at(i)->name);
    }
    for (; keywords && keywords->keyword; keywords++) {
        consider(&found, keywords->keyword);
    }
    error_set(err, PQPOOL_ECONFIG, "unknown key \"%.*s\"", found.key_length, key);
    if (found.nearest) {
        error_append(err, "; did you mean %s?", found.nearest);
    }
    return PQPOOL_ECONFIG;
}
