/* The support's own use of libpq. Strings last until exit; any failure ends the process. */
#ifndef SUPPORT_INTERNAL_CLIENT_H
#define SUPPORT_INTERNAL_CLIENT_H

#include <libpq-fe.h>
#include <stdbool.h>

/* `conninfo`, in any form, as keywords with one of them replaced. An empty value removes it. */
const char *support_conninfo_with(const char *conninfo, const char *keyword, const char *value);
/* What `conninfo`, or else the environment, says for `keyword`; or "". */
const char *support_conninfo_value(const char *conninfo, const char *keyword);

/* The connection prints no notices. */
PGconn *support_connect(const char *conninfo);
/* Returns the first value of the last statement, or 0. */
long support_sql(PGconn *conn, const char *sql);
/* Repeats `sql` until it gives a number other than 0. */
void support_await_sql(PGconn *conn, const char *sql);

#endif
