#include "drivers/drivers.h"

#ifndef WITH_APR
const driver apr_driver = {.name = "apr", .title = "APR reslist"};
#endif
#ifndef ZDB_VERSION
const driver zdb_driver = {.name = "libzdb", .title = "libzdb"};
#endif
#ifndef HIKARI_CLASS_PATH
const driver hikari_driver = {.name = "hikari", .title = "HikariCP"};
#endif

const driver *const peers[PEERS] = {
    [APR] = &apr_driver,
    [LIBZDB] = &zdb_driver,
    [HIKARI] = &hikari_driver,
    [DEDICATED] = &dedicated_driver,
    [CONNECT_EACH] = &connect_each_driver,
};
