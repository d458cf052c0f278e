#include "config/options.h"

#include "base/error.h"
#include "base/macros.h"
#include "config/number.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef enum { KIND_COUNT, KIND_DURATION, KIND_CHOICE, KIND_TEXT } option_kind;

typedef struct {
    pqpool_option about;
    size_t offset;
    option_kind kind;
    const char *least; /* numbers: the range, as users write it */
    const char *most;
    bool may_be_off;
    int64_t off_value;
    const char *const *choices;
    size_t shortest; /* text: the range, in bytes */
    size_t longest;
} option_spec;

#define LIVE true
#define FIXED false
#define OPTION(key, initial, when, range, help)                                                    \
    .about = {#key, initial, range, help, when}, .offset = offsetof(option_set, key)
#define NUMBER(key, initial, when, type, from, to, help)                                           \
    {                                                                                              \
        OPTION(key, initial, when, from " to " to, help), .kind = (type), .least = (from),         \
                                                          .most = (to)                             \
    }
#define NUMBER_OR_OFF(key, initial, when, type, from, to, off, help)                               \
    {                                                                                              \
        OPTION(key, initial, when, from " to " to ", or off", help),                               \
            .kind = (type), .least = (from), .most = (to), .may_be_off = true, .off_value = (off)  \
    }
#define CHOICE(key, initial, range, words, help)                                                   \
    { OPTION(key, initial, FIXED, range, help), .kind = KIND_CHOICE, .choices = (words) }
#define TEXT(key, initial, from, to, help)                                                         \
    {                                                                                              \
        OPTION(key, initial, FIXED, #from " to " #to " bytes", help),                              \
            .kind = KIND_TEXT, .shortest = (from), .longest = (to)                                 \
    }

static const char *const ORDERS[] = {[ORDER_LIFO] = "lifo", [ORDER_FIFO] = "fifo", NULL};
static const char *const SWITCH[] = {[false] = "off", [true] = "on", NULL};
static const char *const POOLERS[] = {[POOLER_AUTO] = "auto",
                                      [POOLER_NONE] = "none",
                                      [POOLER_SESSION] = "session",
                                      [POOLER_TRANSACTION] = "transaction",
                                      NULL};

static const option_spec TABLE[] = {
    NUMBER(max_size, "10", LIVE, KIND_COUNT, "1", "100000", "Most connections, per process"),
    NUMBER(min_idle, "1", LIVE, KIND_COUNT, "0", "100000",
           "Spare connections kept ready; with 0, nothing starts before the first acquire"),
    NUMBER_OR_OFF(acquire_timeout, "5s", LIVE, KIND_DURATION, "0", "365d", OFF,
                  "Longest wait for a lease"),
    NUMBER_OR_OFF(max_waiters, "10000", LIVE, KIND_COUNT, "0", "100000000", OFF,
                  "Callers beyond this many in the queue are refused at once"),
    CHOICE(order, "lifo", "lifo or fifo", ORDERS,
           "Lend the connection used last, or the one idle longest"),
    CHOICE(reset, "on", "on or off", SWITCH,
           "Reset the session after each lease that ran SQL; off only rolls back"),
    TEXT(session_sql, "", 0, 65536, "SQL to run at connect and after every reset"),
    NUMBER_OR_OFF(check_window, "4ms", FIXED, KIND_DURATION, "0", "1h", 0,
                  "A socket seen healthy this recently is not polled on borrow; 0 always polls"),
    NUMBER_OR_OFF(validation_interval, "30s", LIVE, KIND_DURATION, "1ms", "365d", OFF,
                  "How often idle connections are validated"),
    NUMBER(validation_timeout, "2s", LIVE, KIND_DURATION, "1ms", "1h",
           "A validation or reset that takes longer closes its connection"),
    TEXT(validation_sql, "SELECT 1", 1, 65536, "The validator's statement"),
    NUMBER_OR_OFF(max_lifetime, "30min", LIVE, KIND_DURATION, "1ms", "365d", OFF,
                  "Age at which a connection is replaced, less up to 20 % of jitter"),
    NUMBER_OR_OFF(idle_timeout, "5min", LIVE, KIND_DURATION, "1ms", "365d", OFF,
                  "Closes connections above min_idle that go unused this long"),
    NUMBER_OR_OFF(max_uses, "off", FIXED, KIND_COUNT, "1", "1000000000000", OFF,
                  "Leases after which a connection is replaced"),
    NUMBER(connect_timeout, "10s", LIVE, KIND_DURATION, "1ms", "1h",
           "Longest handshake and set-up, per host; the conninfo's own value wins"),
    NUMBER(max_connecting, "2", LIVE, KIND_COUNT, "1", "1000", "Connects in flight at once"),
    NUMBER_OR_OFF(connect_rate, "off", LIVE, KIND_COUNT, "1", "1000000", OFF,
                  "Most connects begun per second"),
    NUMBER_OR_OFF(leak_warning, "5min", LIVE, KIND_DURATION, "1ms", "365d", OFF,
                  "Logs the holder of a lease this old"),
    NUMBER_OR_OFF(lease_timeout, "off", LIVE, KIND_DURATION, "1ms", "365d", OFF,
                  "Revokes a lease this old, unless it has its own deadline"),
    NUMBER_OR_OFF(statement_cache, "off", FIXED, KIND_COUNT, "0", "100000", 0,
                  "Statements that pqpool_exec keeps prepared per connection"),
    CHOICE(pooler, "auto", "auto, none, session or transaction", POOLERS,
           "What stands between the pool and the server"),
    TEXT(name, "default", 1, 63, "The pool's name in errors, logs and metrics"),
};

static const option_spec *spec_of(const pqpool_option *option) {
    return (const option_spec *)option;
}

static option_value *number_in(option_set *values, const option_spec *spec) {
    return (void *)((char *)values + spec->offset);
}

static char **text_in(option_set *values, const option_spec *spec) {
    return (void *)((char *)values + spec->offset);
}

const pqpool_option *pqpool_option_at(size_t index) {
    return index < COUNT_OF(TABLE) ? &TABLE[index].about : NULL;
}

const pqpool_option *options_find(const char *key) {
    for (size_t i = 0; i < COUNT_OF(TABLE); i++) {
        if (ascii_equal(key, TABLE[i].about.name)) {
            return &TABLE[i].about;
        }
    }
    return NULL;
}

/* Returns what is wrong with `text`, or NULL. */
static const char *read_number(const option_spec *spec, const char *text, int64_t *value) {
    if (spec->kind == KIND_CHOICE) {
        for (*value = 0; spec->choices[*value]; ++*value) {
            if (ascii_equal(text, spec->choices[*value])) {
                return NULL;
            }
        }
        return "is not a choice";
    }
    if (spec->may_be_off && ascii_equal(text, "off")) {
        *value = spec->off_value;
        return NULL;
    }
    const number_parser parse = spec->kind == KIND_COUNT ? parse_count : parse_duration;
    int64_t least = 0;
    int64_t most = 0;
    parse(spec->least, &least);
    parse(spec->most, &most);
    const char *const problem = parse(text, value);
    return problem ? problem : *value < least || *value > most ? "is out of range" : NULL;
}

static pqpool_status set_text(char **field, const option_spec *spec, const char *text,
                              pqpool_error *err) {
    const size_t length = strnlen(text, spec->longest + 1);
    if (length < spec->shortest || length > spec->longest) {
        return error_set(err, PQPOOL_ECONFIG, "%s is too %s; it takes %s", spec->about.name,
                         length < spec->shortest ? "short" : "long", spec->about.range);
    }
    if (spec->offset == offsetof(option_set, name) && text_holds_password(text)) {
        return error_set(err, PQPOOL_ECONFIG,
                         "name seems to hold a password, which logs and metrics would show");
    }
    char *const copy = length > 0 ? strdup(text) : NULL;
    if (length > 0 && !copy) {
        return error_no_memory(err);
    }
    free(*field);
    *field = copy;
    return PQPOOL_OK;
}

pqpool_status options_set(option_set *values, const pqpool_option *option, const char *text,
                          pqpool_error *err) {
    const option_spec *const spec = spec_of(option);
    if (spec->kind == KIND_TEXT) {
        return set_text(text_in(values, spec), spec, text, err);
    }
    int64_t value = 0;
    const char *const problem = read_number(spec, text, &value);
    if (problem) {
        /* Cut at '=', in case a missing quote made the value swallow a password. */
        return error_set(err, PQPOOL_ECONFIG, "%s: \"%.*s\" %s; it takes %s", option->name,
                         (int)min_of((int64_t)strcspn(text, "="), 40), text, problem,
                         option->range);
    }
    *number_in(values, spec) = value;
    return PQPOOL_OK;
}

pqpool_status options_check(const option_set *values, pqpool_error *err) {
    if (values->min_idle > values->max_size) {
        return error_set(err, PQPOOL_ECONFIG,
                         "min_idle (%" PRId64 ") is above max_size (%" PRId64 ")", values->min_idle,
                         values->max_size);
    }
    if (values->session_sql && values->pooler == POOLER_TRANSACTION) {
        return error_set(err, PQPOOL_ECONFIG,
                         "session_sql cannot work with pooler=transaction, where each transaction "
                         "may run in another session; use ALTER ROLE ... SET");
    }
    return PQPOOL_OK;
}

pqpool_status options_set_live(option_set *values, const pqpool_option *option, const char *text,
                               pqpool_error *err) {
    if (!option->live) {
        return error_set(err, PQPOOL_ECONFIG, "%s cannot change while the pool is open",
                         option->name);
    }
    option_set trial = *values; /* live options are numbers, so the texts stay shared */
    pqpool_status status = options_set(&trial, option, text, err);
    if (status == PQPOOL_OK) {
        status = options_check(&trial, err);
    }
    if (status == PQPOOL_OK) {
        *number_in(values, spec_of(option)) = *number_in(&trial, spec_of(option));
    }
    return status;
}

pqpool_status options_init(option_set *values) {
    *values = (option_set){0};
    pqpool_status status = PQPOOL_OK;
    for (size_t i = 0; i < COUNT_OF(TABLE) && status == PQPOOL_OK; i++) {
        status = options_set(values, &TABLE[i].about, TABLE[i].about.default_value, NULL);
    }
    return status;
}

pqpool_status options_copy(option_set *values, const option_set *from, pqpool_error *err) {
    *values = *from;
    bool complete = true;
    for (const option_spec *spec = TABLE; spec < TABLE + COUNT_OF(TABLE); spec++) {
        char **const text = text_in(values, spec);
        if (spec->kind == KIND_TEXT && *text) {
            *text = strdup(*text);
            complete = complete && *text;
        }
    }
    return complete ? PQPOOL_OK : error_no_memory(err);
}

void options_free(option_set *values) {
    for (const option_spec *spec = TABLE; spec < TABLE + COUNT_OF(TABLE); spec++) {
        if (spec->kind == KIND_TEXT) {
            free(*text_in(values, spec));
        }
    }
}
