#include "session/route.h"

#include "base/error.h"
#include "base/random.h"
#include "config/conninfo.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *keyword;
    const char *value;
} keyword_value;

static PGconn *start_with(const char *conninfo, const keyword_value *more, size_t count) {
    char *text = strdup(conninfo);
    bool made = text != NULL;
    for (size_t i = 0; i < count && made; i++) {
        made = conninfo_append(&text, more[i].keyword, more[i].value);
    }
    PGconn *const conn = made ? PQconnectStart(text) : NULL;
    free(text);
    return conn;
}

/* No call only resolves keywords, but a connect with a bad value stops right after doing so. */
static PQconninfoOption *resolve_keywords(const char *conninfo) {
    PGconn *const refused = start_with(conninfo, &(keyword_value){"channel_binding", "?"}, 1);
    PQconninfoOption *const keywords = PQconninfo(refused);
    PQfinish(refused);
    return keywords;
}

static bool add_defaults(route *plan) {
    static const keyword_value DEFAULTS[] = {
        {"keepalives_idle", "30"}, {"keepalives_interval", "10"}, {"keepalives_count", "3"}};
    for (size_t i = 0; i < COUNT_OF(DEFAULTS); i++) {
        if (!*conninfo_value(plan->keywords, DEFAULTS[i].keyword) &&
            !conninfo_append(&plan->conninfo, DEFAULTS[i].keyword, DEFAULTS[i].value)) {
            return false;
        }
    }
    return true;
}

typedef struct {
    char *rest; /* cut up in place */
    size_t count;
} comma_list;

static comma_list list_in(const route *plan, const char *keyword) {
    comma_list items = {0};
    for (const PQconninfoOption *each = plan->keywords; each->keyword; each++) {
        if (strcmp(each->keyword, keyword) == 0 && each->val && *each->val) {
            items = (comma_list){each->val, 1};
        }
    }
    for (const char *next = items.rest; next && *next; next++) {
        items.count += *next == ',';
    }
    return items;
}

/* A list of one serves every host. */
static const char *next_item(comma_list *items) {
    return items->count > 1 ? strsep(&items->rest, ",") : items->count ? items->rest : "";
}

static server_role role_named(const char *attrs) {
    static const char *const NAMES[] = {[ROLE_PRIMARY] = "primary",
                                        [ROLE_WRITABLE] = "read-write",
                                        [ROLE_STANDBY] = "standby",
                                        [ROLE_READ_ONLY] = "read-only"};
    size_t role = COUNT_OF(NAMES) - 1;
    while (role > ROLE_ANY && strcmp(attrs, NAMES[role]) != 0) {
        role--;
    }
    return (server_role)role;
}

static pqpool_status split_hosts(route *plan, uint64_t seed, pqpool_error *err) {
    const char *const attrs = conninfo_value(plan->keywords, "target_session_attrs");
    const bool two_passes = strcmp(attrs, "prefer-standby") == 0;
    const bool shuffle =
        strcmp(conninfo_value(plan->keywords, "load_balance_hosts"), "random") == 0;
    comma_list hosts = list_in(plan, "host");
    comma_list addresses = list_in(plan, "hostaddr");
    comma_list ports = list_in(plan, "port");
    const size_t count = addresses.count ? addresses.count : hosts.count ? hosts.count : 1;
    if ((hosts.count && hosts.count != count) || (ports.count > 1 && ports.count != count)) {
        return error_set(err, PQPOOL_ECONFIG,
                         "the lists differ in length: %zu in host, %zu in hostaddr, %zu in port",
                         hosts.count, addresses.count, ports.count);
    }
    plan->stops = calloc(2 * count, sizeof *plan->stops);
    if (!plan->stops) {
        return error_no_memory(err);
    }
    for (size_t i = 0; i < count; i++) {
        route_stop stop = {.host = next_item(&hosts), .hostaddr = next_item(&addresses)};
        stop.port = next_item(&ports);
        stop.attrs = *attrs ? attrs : "any";
        stop.position = shuffle ? random_below(&seed, INT_MAX) : (int64_t)i;
        text_append(stop.name, sizeof stop.name, "%.110s:%s",
                    *stop.hostaddr ? stop.hostaddr
                    : *stop.host   ? stop.host
                                   : "local",
                    *stop.port ? stop.port : "5432");
        if (two_passes) {
            route_stop *const first = &plan->stops[plan->count++];
            *first = stop;
            first->attrs = "standby";
            first->optional_role = true;
            stop.attrs = "any";
            stop.position += INT_MAX;
        }
        plan->stops[plan->count++] = stop;
    }
    plan->role = role_named(attrs);
    return PQPOOL_OK;
}

pqpool_status route_plan(route *plan, uint64_t seed, pqpool_error *err) {
    plan->keywords = resolve_keywords(plan->conninfo);
    if (!plan->keywords || !add_defaults(plan)) {
        return error_no_memory(err);
    }
    const long timeout_s = strtol(conninfo_value(plan->keywords, "connect_timeout"), NULL, 10);
    plan->timeout = min_of(max_of(timeout_s, 0), INT_MAX) * SECOND;
    return split_hosts(plan, seed, err);
}

static int compare_stops(const void *left, const void *right) {
    const route_stop *const a = left;
    const route_stop *const b = right;
    const int64_t gap =
        a->penalty != b->penalty ? a->penalty - b->penalty : a->position - b->position;
    return (gap > 0) - (gap < 0);
}

void route_sort(route *plan) {
    qsort(plan->stops, plan->count, sizeof *plan->stops, compare_stops);
}

PGconn *route_dial(const route *plan, const route_stop *stop, const char *address) {
    const keyword_value single[] = {{"host", stop->host},
                                    {"hostaddr", address},
                                    {"port", stop->port},
                                    {"target_session_attrs", stop->attrs}};
    PGconn *const conn = start_with(plan->conninfo, single, COUNT_OF(single));
    /* A refused login's SQLSTATE is to be had only from the text, and only at this verbosity. */
    PQsetErrorVerbosity(conn, PQERRORS_VERBOSE);
    return conn;
}

/* Points at the code in "FATAL:  28P01: ...", or is NULL. */
static const char *find_sqlstate(const char *message) {
    for (const char *at = message; (at = strstr(at, ":  ")); at++) {
        if (strspn(at + 3, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") == 5 && at[8] == ':') {
            return at + 3;
        }
    }
    return NULL;
}

static bool holds_any(const char *text, const char *const *needles) {
    while (*needles && !strstr(text, *needles)) {
        needles++;
    }
    return *needles != NULL;
}

static pqpool_status classify(const PGconn *conn, const char *message, const char *sqlstate) {
    /* Login, unknown database, privilege, and bad start-up options. */
    static const char *const REFUSALS[] = {"28000", "28P01", "3D000", "42501",
                                           "42704", "42601", "22023", NULL};
    /* PgBouncer gives 08P01 for everything, passing troubles included. */
    static const char *const POOLER_REFUSALS[] = {"authentication failed", "no such ",
                                                  "not allowed",           "unsupported startup",
                                                  "login rejected",        NULL};
    static const char *const BAD_KEYWORDS[] = {"definition of service", "service file",
                                               "invalid integer value", NULL};
    if (holds_any(sqlstate, REFUSALS) || PQconnectionNeedsPassword(conn) ||
        (strcmp(sqlstate, "08P01") == 0 && holds_any(message, POOLER_REFUSALS))) {
        return PQPOOL_EREJECTED;
    }
    return !*sqlstate &&
                   (ascii_starts_with(message, "invalid ") || holds_any(message, BAD_KEYWORDS))
               ? PQPOOL_ECONFIG
               : PQPOOL_EUNAVAILABLE;
}

void route_explain(const PGconn *conn, const route_stop *stop, int dial_errno, pqpool_error *err) {
    if (!conn) {
        error_no_memory(err);
        return;
    }
    /* libpq 18 gives no message when it runs out of descriptors. */
    const char *const message = *PQerrorMessage(conn) ? PQerrorMessage(conn) : strerror(dial_errno);
    const char *const code = find_sqlstate(message);
    char sqlstate[sizeof err->sqlstate] = "";
    text_append(sqlstate, sizeof sqlstate, "%s", code ? code : "");
    /* Our name for the host replaces libpq's, and its hints after the first line are generic. */
    const char *const after_address = strstr(message, " failed: ");
    const char *const reason = code ? code + strlen("28P01: ")
                               : after_address && ascii_starts_with(message, "connection to ")
                                   ? after_address + strlen(" failed: ")
                                   : message;
    error_set(err, classify(conn, message, sqlstate), "%s: %.*s", stop->name,
              (int)strcspn(reason, "\n"), reason);
    if (code) {
        error_append(err, " (SQLSTATE %s)", sqlstate);
    }
    if (PQconnectionNeedsPassword(conn)) {
        error_append(err, "; set password, PGPASSWORD or ~/.pgpass");
    }
    error_set_sqlstate(err, sqlstate);
}

void route_free(route *plan) {
    free(plan->conninfo);
    PQconninfoFree(plan->keywords);
    free(plan->stops);
}
