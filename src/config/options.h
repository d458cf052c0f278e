/* The pool's options and the one table that describes them. */
#ifndef PQPOOL_CONFIG_OPTIONS_H
#define PQPOOL_CONFIG_OPTIONS_H

#include "base/nanos.h"

#include <pqpool.h>
#include <stdatomic.h>

/* A count, a duration in nanoseconds or a choice. Atomic, as pqpool_set may change it under us. */
typedef _Atomic int64_t option_value;

/* `off` is a limit that is never reached. */
#define OFF NEVER

enum { ORDER_LIFO, ORDER_FIFO };
enum { POOLER_AUTO, POOLER_NONE, POOLER_SESSION, POOLER_TRANSACTION };
enum { NAME_SIZE = 64, TEXT_LIMIT = 64 * 1024 };

typedef struct {
    option_value max_size;
    option_value min_idle;
    option_value acquire_timeout;
    option_value max_waiters;
    option_value order;
    option_value reset;
    option_value check_window;
    option_value validation_interval;
    option_value validation_timeout;
    option_value max_lifetime;
    option_value idle_timeout;
    option_value max_uses;
    option_value connect_timeout;
    option_value max_connecting;
    option_value connect_rate;
    option_value leak_warning;
    option_value lease_timeout;
    option_value statement_cache; /* 0 when off */
    option_value pooler;
    char *session_sql; /* NULL when there is none */
    char *validation_sql;
    char *name;
} option_set;

/* After a failure of either, `values` still needs options_free. */
pqpool_status options_init(option_set *values);
pqpool_status options_copy(option_set *values, const option_set *from, pqpool_error *err);
void options_free(option_set *values);

/* NULL for an unknown key. */
const pqpool_option *options_find(const char *key);

pqpool_status options_set(option_set *values, const pqpool_option *option, const char *text,
                          pqpool_error *err);

/* Refuses options that contradict each other. */
pqpool_status options_check(const option_set *values, pqpool_error *err);

/* options_set and options_check, for a running pool: a failure changes nothing. */
pqpool_status options_set_live(option_set *values, const pqpool_option *option, const char *text,
                               pqpool_error *err);

#endif
