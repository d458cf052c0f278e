/* No error, log line, event, dump or metric holds a password, or a piece of one. */
#include "fixtures.h"
#include "proxy.h"
#include "reports.h"

#include <stdlib.h>

/* Every secret below is made of these, so that a leak of either half shows. */
#define HEAD "hunter"
#define TAIL "zebra"
#define SECRET HEAD TAIL

static void assert_no_secret(const char *output, const char *input) {
    ck_assert_msg(strcasestr(output, HEAD) == NULL && strcasestr(output, TAIL) == NULL,
                  "\"%s\" leaked into: %.2000s", input, output);
}

static void check_log(void *input, pqpool_log_level level, const char *message) {
    capture_log(NULL, level, message);
    assert_no_secret(message, input);
}

static void check_event(void *input, const pqpool_event *event) {
    assert_no_secret(event->message != NULL ? event->message : "", input);
}

/* Makes a pool of `config`, which it frees, and searches all that the pool says. */
static pqpool_status try_pool(pqpool_config *config, const char *input, pqpool_hooks hooks) {
    hooks.context = (void *)input;
    hooks.log = check_log;
    hooks.observe = check_event;
    pqpool_config_set_hooks(config, &hooks);
    pqpool_error err = {0};
    pqpool *pool = pqpool_create(config, &err);
    pqpool_config_free(config);
    if (pool != NULL) {
        WAIT_UNTIL(stats_of(pool).connect_failures + stats_of(pool).created > 0);
        pqpool_wait_ready(pool, 0, &err);
        assert_no_secret(err.message, input);
        pqpool_exec_query(pool, &(pqpool_query){.sql = "SELECT 1", .timeout_ms = 20}, NULL, &err);
        assert_no_secret(dump_of(pool), input);
        assert_no_secret(metrics_of(&pool, 1), input);
        close_pool(pool);
    }
    assert_no_secret(err.message, input);
    return err.status;
}

static pqpool_config *config_for(const char *conninfo) {
    pqpool_error err;
    pqpool_config *config = pqpool_config_new();
    ASSERT_GIVES(pqpool_config_set(config, "conninfo", conninfo, &err), PQPOOL_OK, err);
    return config;
}

/* libpq's own messages for these repeat the password, or the whole string. */
static const char *const malformed_conninfos[] = {
    "postgres:/app:" SECRET "@127.0.0.1/db",
    "postgress://app:" SECRET "@127.0.0.1/db",
    "postgres://app:" SECRET "@[::1/db",
    "postgres://app:" HEAD "%zz" TAIL "@127.0.0.1/db",
    "postgres://app:" HEAD "%00" TAIL "@127.0.0.1/db",
    "postgres://127.0.0.1/db?password=" HEAD "&" TAIL,
    "postgres://127.0.0.1/db?password=" HEAD "&" TAIL "=1",
    "password=" HEAD " " TAIL,
    "password=" HEAD " " TAIL "=1",
    "password='" SECRET,
    "password:" SECRET,
};

START_TEST(a_malformed_conninfo_is_not_echoed) {
    for (int i = 0; i < COUNT_OF(malformed_conninfos); i++) {
        pqpool_error err;
        ck_assert_ptr_null(pqpool_open(malformed_conninfos[i], "min_idle=0", &err));
        ck_assert_int_eq(err.status, PQPOOL_ECONFIG);
        assert_no_secret(err.message, malformed_conninfos[i]);
    }
}
END_TEST

/*
 * These parse, and put pieces of the password into the host, port or database. hostaddr and port
 * keep each attempt on the test's own proxy, whatever the host has become.
 */
static const char *const misparsed_logins[] = {
    "app:" HEAD "@" TAIL,      "app:" HEAD "/" TAIL,      "app:12/" SECRET,
    "app:" HEAD "@a:" TAIL,    "app:" HEAD "@a/" TAIL,    "app:" HEAD "@" TAIL "/a",
    "app:" HEAD "@" TAIL ":a", "app:" HEAD "@" TAIL "@a",
};

START_TEST(a_uri_with_an_unescaped_password_is_not_echoed) {
    proxy *link = proxy_create(test_conninfo());
    /* With a login that works, the server goes on to complain about the database by name. */
    const char *role = test_role("pw");
    for (int i = 0; i < 2 * COUNT_OF(misparsed_logins); i++) {
        proxy_refuse(link, i % 2);
        const char *uri =
            format("postgres://%s@127.0.0.1/db?hostaddr=127.0.0.1&port=%d&user=%s&password=pw",
                   misparsed_logins[i / 2], proxy_port(link), role);
        pqpool_error err;
        pqpool_config *config = pqpool_config_new();
        if (pqpool_config_set(config, "conninfo", uri, &err) == PQPOOL_OK) {
            ck_assert_int_ne(try_pool(config, uri, (pqpool_hooks){0}), PQPOOL_OK);
        } else {
            assert_no_secret(err.message, uri);
            pqpool_config_free(config);
        }
    }
    proxy_destroy(link);
}
END_TEST

static const char *const malformed_options[] = {
    "password=" HEAD " " TAIL,
    "password=" HEAD " " TAIL "=1",
    "password='" HEAD "'" TAIL,
    "password='" HEAD "'" TAIL "='",
    "password='" SECRET,
    "password =\n" SECRET,
    "password " SECRET,
    "password:" SECRET,
    "pasword=" SECRET,
    "sslpassword=" HEAD " " TAIL "=1",
    "max_size= password=" SECRET,
    "max_size=5;password=" SECRET,
    "order=fifo,password=" SECRET,
    "acquire_timeout='5s password=" SECRET "'",
    "conninfo='password=" HEAD " " TAIL "'",
    "conninfo=password=" HEAD " " TAIL "=1",
    "conninfo=postgres://app:" HEAD " " TAIL "@127.0.0.1/db?sslmode=require",
    /* The two arguments of pqpool_open, swapped. */
    "postgres://app:" SECRET "@127.0.0.1/db",
    "postgres://app:" SECRET "@127.0.0.1/db?sslmode=require",
};

START_TEST(malformed_options_are_not_echoed) {
    const char *text = malformed_options[_i];
    pqpool_config *config = pqpool_config_new();
    pqpool_error err;
    ASSERT_GIVES(pqpool_config_parse(config, text, &err), PQPOOL_ECONFIG, err);
    assert_no_secret(err.message, text);
    ASSERT_GIVES(pqpool_config_load_file(config, file_holding(text, strlen(text)), &err),
                 PQPOOL_ECONFIG, err);
    assert_no_secret(err.message, text);
    pqpool_config_free(config);
}
END_TEST

START_TEST(a_misplaced_password_is_not_echoed) {
    pqpool_config *config = pqpool_config_new();
    pqpool_error err;
    setenv("PQPOOL_PASWORD", SECRET, 1);
    ASSERT_GIVES(pqpool_config_load_env(config, &err), PQPOOL_ECONFIG, err);
    assert_no_secret(err.message, "a misspelt variable");
    ASSERT_GIVES(pqpool_config_set(config, "password=" SECRET, "", &err), PQPOOL_ECONFIG, err);
    assert_no_secret(err.message, "a pair as the key");
    pqpool_config_free(config);

    pqpool *pool = pqpool_open(NULL, "min_idle=0", NULL);
    ASSERT_GIVES(pqpool_set(pool, "password", SECRET, &err), PQPOOL_ECONFIG, err);
    assert_no_secret(err.message, "pqpool_set");
    close_pool(pool);
}
END_TEST

static bool supply_password(void *context, pqpool_login *login, bool refused) {
    (void)context, (void)refused;
    return pqpool_login_set(login, "password", SECRET) == PQPOOL_OK;
}

static bool supply_misspelt_password(void *context, pqpool_login *login, bool refused) {
    (void)context, (void)refused;
    return pqpool_login_set(login, "pasword", SECRET) == PQPOOL_OK;
}

START_TEST(a_well_formed_password_is_never_shown) {
    proxy *link = proxy_create(test_conninfo());
    const char *right = format("%s user=%s", proxy_conninfo(link), test_role(SECRET));
    const char *wrong = format("%s user=%s", proxy_conninfo(link), test_role("another"));
    const pqpool_hooks none = {0};
    const pqpool_hooks rotating = {.credentials = supply_password};
    const pqpool_hooks misspelt = {.credentials = supply_misspelt_password};

    pqpool_config *config = config_for(format("%s password=" SECRET, right));
    ck_assert_int_ne(try_pool(config, "accepted", none), PQPOOL_EREJECTED);
    config = config_for(format("%s password=" SECRET, wrong));
    ck_assert_int_eq(try_pool(config, "refused", none), PQPOOL_EREJECTED);
    ck_assert_int_ne(try_pool(config_for(wrong), "from a hook", rotating), PQPOOL_OK);
    ck_assert_int_ne(try_pool(config_for(wrong), "misspelt in a hook", misspelt), PQPOOL_OK);
    proxy_refuse(link, true);
    config = config_for(format("%s password=" SECRET " sslpassword=" SECRET, right));
    ck_assert_int_eq(try_pool(config, "unreachable", none), PQPOOL_EUNAVAILABLE);
    ck_assert_msg(logged("") > 0, "no log line was searched");
    proxy_destroy(link);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("secrets");
    TCase *tests = test_case(suite, "passwords");
    tcase_add_test(tests, a_malformed_conninfo_is_not_echoed);
    tcase_add_test(tests, a_uri_with_an_unescaped_password_is_not_echoed);
    tcase_add_loop_test(tests, malformed_options_are_not_echoed, 0, COUNT_OF(malformed_options));
    tcase_add_test(tests, a_misplaced_password_is_not_echoed);
    tcase_add_test(tests, a_well_formed_password_is_never_shown);
    return suite;
}
