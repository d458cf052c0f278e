/* The test program's database; database.c also has harness.h's functions that use it. */
#ifndef SUPPORT_INTERNAL_DATABASE_H
#define SUPPORT_INTERNAL_DATABASE_H

/* Before the first test. Asks nothing of the server, which may be NULL if no test needs one. */
void database_prepare(const char *server_conninfo);
/* After the last test: drops the database and the roles, if a test made them. */
void database_drop(void);

#endif
