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
    /* Such as "username" for "user". */
    const int64_t distance = ascii_starts_with(found->key, name)
                                 ? min_of(edit_distance(found, name), 2)
                                 : edit_distance(found, name);
    if (distance < found->distance) {
        found->distance = distance;
        found->nearest = name;
    }
}

/* Up to where a URI or a whole pair, given as a key, could go on to a password. */
static int length_of(const char *key) {
    return (int)min_of((int64_t)strcspn(key, ":=\""), KEY_LIMIT);
}

void suggest_key(const char *key, bool among_options, const PQconninfoOption *keywords,
                 pqpool_error *err) {
    search found = {.key = key, .key_length = length_of(key)};
    found.distance = max_of(found.key_length / 3, 2) + 1;
    for (; keywords && keywords->keyword; keywords++) {
        consider(&found, keywords->keyword);
    }
    const char *const keyword = found.nearest;
    for (size_t i = 0; pqpool_option_at(i); i++) {
        consider(&found, pqpool_option_at(i)->name);
    }
    if (!found.nearest) {
        error_append(
            err, "; a server setting goes in options='-c name=value' or in a quoted session_sql");
    } else if (among_options || found.nearest == keyword) {
        error_append(err, "; did you mean %s?", found.nearest);
    } else {
        error_append(err, "; %s is a pool option, and goes beside the conninfo, not in it",
                     found.nearest);
    }
}

pqpool_status refuse_unknown_key(const char *key, const PQconninfoOption *keywords,
                                 pqpool_error *err) {
    error_set(err, PQPOOL_ECONFIG, "unknown key \"%.*s\"", length_of(key), key);
    suggest_key(key, true, keywords, err);
    return PQPOOL_ECONFIG;
}
