#include "config/conninfo.h"

#include "base/error.h"
#include "base/text.h"
#include "config/options.h"
#include "config/suggest.h"

#include <stdlib.h>
#include <string.h>

bool conninfo_append(char **conninfo, const char *keyword, const char *value) {
    const size_t used = *conninfo ? strlen(*conninfo) : 0;
    char *const grown =
        realloc(*conninfo, used + strlen(keyword) + 2 * strlen(value) + sizeof "='' ");
    if (!grown) {
        return false;
    }
    char *end = stpcpy(stpcpy(grown + used, keyword), "='");
    for (; *value; value++) {
        if (*value == '\'' || *value == '\\') {
            *end++ = '\\';
        }
        *end++ = *value;
    }
    memcpy(end, "' ", sizeof "' ");
    *conninfo = grown;
    return true;
}

static const PQconninfoOption *find_keyword(const PQconninfoOption *keywords, const char *keyword) {
    for (; keywords->keyword; keywords++) {
        if (ascii_equal(keyword, keywords->keyword)) {
            return keywords;
        }
    }
    return NULL;
}

bool conninfo_is_keyword(const char *key) {
    PQconninfoOption *const keywords = PQconninfoParse("", NULL);
    const bool known = keywords && find_keyword(keywords, key);
    PQconninfoFree(keywords);
    return known;
}

const char *conninfo_value(const PQconninfoOption *keywords, const char *keyword) {
    const PQconninfoOption *const found = find_keyword(keywords, keyword);
    return found && found->val ? found->val : "";
}

/* Refuses the slips that move a password into a value that connect errors print. */
static pqpool_status add_checked(char **conninfo, const PQconninfoOption *known, const char *value,
                                 pqpool_error *err) {
    const char *const keyword = known->keyword;
    const bool secret = known->dispchar[0] == '*';
    if (strnlen(value, TEXT_LIMIT + 1) > TEXT_LIMIT) {
        return error_set(err, PQPOOL_ECONFIG, "%s is longer than 64 KiB", keyword);
    }
    if (!secret && (text_holds_password(value) || (strstr(value, "://") && strchr(value, '@')))) {
        return error_set(err, PQPOOL_ECONFIG,
                         "the value of %s seems to hold a password; write an empty value as %s='', "
                         "and give a URI as the whole conninfo",
                         keyword, keyword);
    }
    if (strcmp(keyword, "port") == 0 && value[strspn(value, "0123456789, ")] != '\0') {
        return error_set(err, PQPOOL_ECONFIG, "port is not a number");
    }
    return conninfo_append(conninfo, keyword, value) ? PQPOOL_OK : error_no_memory(err);
}

pqpool_status conninfo_set(char **conninfo, const char *keyword, const char *value,
                           pqpool_error *err) {
    PQconninfoOption *const keywords = PQconninfoParse("", NULL);
    if (!keywords) {
        return error_no_memory(err);
    }
    const PQconninfoOption *const known = find_keyword(keywords, keyword);
    const pqpool_status status = known ? add_checked(conninfo, known, value, err)
                                       : refuse_unknown_key(keyword, keywords, err);
    PQconninfoFree(keywords);
    return status;
}

/* libpq would take the rest of such a password for a host or a database. */
static bool has_unescaped_password(const char *text) {
    if (!ascii_starts_with(text, "postgres://") && !ascii_starts_with(text, "postgresql://")) {
        return false;
    }
    const char *const authority = strchr(text, '/') + 2;
    const char *const rest = authority + strcspn(authority, "@/");
    const char *const in_query = strstr(authority, "password=");
    return *rest && ((*rest == '@' && in_query && in_query < rest) ||
                     rest[1 + strcspn(rest + 1, "@?")] == '@');
}

static void explain_malformed(const char *complaint, pqpool_error *err) {
    if (ascii_starts_with(complaint, "invalid connection option \"") ||
        ascii_starts_with(complaint, "invalid uri query parameter: \"")) {
        PQconninfoOption *const keywords = PQconninfoParse("", NULL);
        error_set(err, PQPOOL_ECONFIG,
                  "conninfo is malformed: it has an unknown keyword, not shown as it may be part "
                  "of a password");
        suggest_key(strchr(complaint, '"') + 1, false, keywords, err);
        PQconninfoFree(keywords);
        return;
    }
    /* libpq's complaint quotes the input after its first few words. */
    const int words = (int)strcspn(complaint, "\":\n");
    const bool plain =
        ascii_starts_with(complaint, "invalid ") || ascii_starts_with(complaint, "unterminated ");
    error_set(err, PQPOOL_ECONFIG,
              "conninfo is malformed (%.*s): expected keyword=value pairs, quoted where they "
              "hold spaces, or a postgresql:// URI. It is not shown, as it may hold a password",
              plain ? words - (complaint[words] == '"') : INT_MAX,
              plain ? complaint : "bad syntax");
}

pqpool_status conninfo_merge(char **conninfo, const char *text, pqpool_error *err) {
    if (strnlen(text, TEXT_LIMIT + 1) > TEXT_LIMIT) {
        return error_set(err, PQPOOL_ECONFIG, "conninfo is longer than 64 KiB");
    }
    if (has_unescaped_password(text)) {
        return error_set(err, PQPOOL_ECONFIG,
                         "conninfo has a stray '@' or '/': inside a URI's user, password or "
                         "database, write them as %%40 and %%2F");
    }
    char *complaint = NULL;
    PQconninfoOption *const keywords = PQconninfoParse(text, &complaint);
    if (!keywords && !complaint) {
        return error_no_memory(err);
    }
    if (!keywords) {
        explain_malformed(complaint, err);
        PQfreemem(complaint);
        return PQPOOL_ECONFIG;
    }
    pqpool_status status = PQPOOL_OK;
    for (const PQconninfoOption *each = keywords; each->keyword && status == PQPOOL_OK; each++) {
        if (each->val) {
            status = add_checked(conninfo, each, each->val, err);
        }
    }
    PQconninfoFree(keywords);
    return status;
}
