/* CREATE DATABASE costs more than most tests, so a program's tests take turns in one database. */
#include "database.h"

#include "../harness.h"
#include "basics.h"
#include "client.h"
#include "count_of.h"
#include "scratch.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

static const char *server;
static const char *name;
static bool *used; /* shared with the tests' processes */

/* Each test's own. */
static pthread_once_t opened = PTHREAD_ONCE_INIT;
static const char *conninfo;
static PGconn *admin;
static pthread_mutex_t outside_lock = PTHREAD_MUTEX_INITIALIZER;
static PGconn *outside; /* to the server's own database, where tests do not kill backends */
static int admin_pid;
static int role_count;

static const char empty_database[] =
    "DO $$ DECLARE s name; BEGIN"
    "  FOR s IN SELECT nspname FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema$)'"
    "  LOOP EXECUTE format('DROP SCHEMA IF EXISTS %I CASCADE', s); END LOOP;"
    "END $$;"
    "SELECT lo_unlink(oid) FROM pg_largeobject_metadata;"
    "CREATE SCHEMA public; GRANT USAGE ON SCHEMA public TO PUBLIC";

void database_prepare(const char *server_conninfo) {
    server = server_conninfo;
    name = scratch_name();
    used = mmap(NULL, sizeof *used, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    support_require(used != MAP_FAILED, "mmap");
}

/* Emptying a database does not undo ALTER DATABASE, or a grant on it. */
static bool reusable(void) {
    return support_sql(outside,
                       format("SELECT 1 FROM pg_database d WHERE datname = '%s' AND datallowconn"
                              " AND datconnlimit = -1 AND datacl IS NULL"
                              " AND pg_get_userbyid(datdba) = current_user AND NOT EXISTS"
                              " (SELECT FROM pg_db_role_setting WHERE setdatabase = d.oid)",
                              name)) != 0;
}

/* Spells out what the server's conninfo may have left to a service file or the environment. */
static const char *own_conninfo(void) {
    const char *const values[][2] = {{"host", PQhost(outside)},     {"hostaddr", ""},
                                     {"port", PQport(outside)},     {"user", PQuser(outside)},
                                     {"password", PQpass(outside)}, {"dbname", name}};
    const char *result = server;
    for (int i = 0; i < COUNT_OF(values); i++) {
        result = support_conninfo_with(result, values[i][0], values[i][1]);
    }
    return result;
}

static void open_database(void) {
    if (server == NULL) {
        support_fail("no server: install PostgreSQL or set PQPOOL_TEST_CONNINFO");
    }
    outside = support_connect(server);
    *used = true;
    if (reusable()) {
        support_await_sql(outside, format("SELECT (count(pg_terminate_backend(pid)) = 0)::int"
                                          " FROM pg_stat_activity WHERE datname = '%s'",
                                          name));
    } else {
        support_sql(outside, format("DROP DATABASE IF EXISTS %s (FORCE)", name));
        support_sql(outside, format("CREATE DATABASE %s TEMPLATE template0", name));
    }
    conninfo = own_conninfo();
    admin = support_connect(conninfo);
    admin_pid = PQbackendPID(admin);
    support_sql(admin, empty_database);
}

const char *test_conninfo(void) {
    pthread_once(&opened, open_database);
    return conninfo;
}

PGconn *test_admin(void) {
    pthread_once(&opened, open_database);
    return admin;
}

const char *test_role(const char *password) {
    pthread_once(&opened, open_database);
    pthread_mutex_lock(&outside_lock);
    const char *const role = format("%s_%d_%d", name, getpid(), ++role_count);
    char *const literal = PQescapeLiteral(outside, password, strlen(password));
    support_sql(outside, format("CREATE ROLE %s LOGIN PASSWORD %s", role, literal));
    PQfreemem(literal);
    pthread_mutex_unlock(&outside_lock);
    return role;
}

int backend_count(void) {
    pthread_once(&opened, open_database);
    pthread_mutex_lock(&outside_lock);
    const long count =
        support_sql(outside, format("SELECT count(*) FROM pg_stat_activity WHERE datname = '%s'"
                                    " AND backend_type = 'client backend' AND pid <> %d",
                                    name, admin_pid));
    pthread_mutex_unlock(&outside_lock);
    return (int)count;
}

void database_drop(void) {
    if (*used) {
        scratch_drop(server, name);
    }
}
