/* Hooks that do nothing. */
#ifndef SUPPORT_IDLE_HOOKS_H
#define SUPPORT_IDLE_HOOKS_H

#include <pqpool.h>

static inline void ignore_log(void *context, pqpool_log_level level, const char *message) {
    (void)context, (void)level, (void)message;
}

static inline void ignore_notice(void *context, const PGresult *notice) {
    (void)context, (void)notice;
}

static inline bool accept_connection(void *context, PGconn *conn,
                                     const pqpool_connection_info *info) {
    (void)context, (void)conn, (void)info;
    return true;
}

static inline bool refuse_connection(void *context, PGconn *conn,
                                     const pqpool_connection_info *info) {
    return !accept_connection(context, conn, info);
}

#endif
