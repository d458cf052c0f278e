#include "installation.h"

#include "basics.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BINDIR_VARIABLE "PQPOOL_TEST_BINDIR"
#define TEMPLATE_VARIABLE "PQPOOL_TEST_TEMPLATE"

static const char *bindir(void) {
    const char *const chosen = support_getenv(BINDIR_VARIABLE);
    if (chosen != NULL) {
        return chosen;
    }
    char line[PATH_MAX] = "";
    FILE *const output = popen("pg_config --bindir 2>/dev/null", "re");
    support_require(output != NULL, "popen");
    const size_t length = fgets(line, sizeof line, output) != NULL ? strcspn(line, "\n") : 0;
    pclose(output);
    return format("%.*s", (int)length, line);
}

const char *installation_program(const char *name) {
    return format("%s/%s", bindir(), name);
}

void installation_make_data(const keeper *home) {
    const char *const template = support_getenv(TEMPLATE_VARIABLE);
    keeper_run(home, template != NULL
                         ? format("cp -a '%s' data", template)
                         : format("'%s' -D data -U postgres -A reject -E UTF8 --no-locale "
                                  "--no-sync --wal-segsize=1",
                                  installation_program("initdb")));
}

keeper installation_share_template(void) {
    const keeper home = keeper_create();
    setenv(BINDIR_VARIABLE, bindir(), true);
    installation_make_data(&home);
    setenv(TEMPLATE_VARIABLE, keeper_path(&home, "data"), true);
    return home;
}
