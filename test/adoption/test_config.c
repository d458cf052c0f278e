/* Configuration from code, a string, a file and the environment. */
#include "fixtures.h"
#include "program.h"
#include "reports.h"

#include <stdlib.h>

enum { TEXT_LIMIT = 64 * 1024 };

static pqpool_status load_text(pqpool_config *config, const char *text, pqpool_error *err) {
    return pqpool_config_load_file(config, file_holding(text, strlen(text)), err);
}

static pqpool *create(const pqpool_config *config) {
    pqpool_error err;
    pqpool *pool = pqpool_create(config, &err);
    ck_assert_msg(pool != NULL, "%s", err.message);
    return pool;
}

/* The max_size metric, which shows the name and the size; never connects. */
static const char *name_and_size(pqpool_config *config) {
    ASSERT_OK(pqpool_config_set(config, "min_idle", "0", NULL));
    pqpool *pool = create(config);
    const char *line = line_with(metrics_of(&pool, 1), "pqpool_max_size{");
    close_pool(pool);
    return strchr(line, '"');
}

static const struct {
    const char *text;
    const char *name; /* as a Prometheus label */
} spellings[] = {
    {"max_size=7 name=app", "app"},
    {"max_size=7\nname=app\n", "app"},
    {"\xef\xbb\xbfmax_size=7\r\nname=app\r\n", "app"},
    {"\xef\xbb\xbf# it's a comment\r\n\r\nname=app # max_size=9\r\nmax_size=7\r\n# no line end",
     "app"},
    {"max_size=7\rname=app\r", "app"},
    {"  Max_Size = 7\n\tNAME\t=\tApp  \n ORDER = FIFO\nidle_timeout = 5MIN\nReset=Off", "App"},
    {"max_size='7' name=\"my app\"", "my app"},
    {"max_size=7 name='it\\'s \\\\ #1'#comment", "it's \\\\ #1"},
    {"max_size=7 name='it''s'", "it's"},
    {"max_size=7 name=a#b", "a#b"},
    {"max_size=7 name='two\r\nlines'", "two\\nlines"},
    {"max_size=7 name=café", "café"},
    {"max_size=1 name=app max_size=7", "app"},
    {"min_idle=20 max_size=7 session_sql=\nname=app", "app"},
    {"max_size=7 name=app acquire_timeout=1.5s idle_timeout='2 min' max_lifetime=off", "app"},
};

START_TEST(text_is_read_as_people_write_and_save_it) {
    for (int i = 0; i < 2 * COUNT_OF(spellings); i++) {
        pqpool_config *config = pqpool_config_new();
        pqpool_error err;
        const pqpool_status status =
            (i % 2 ? load_text : pqpool_config_parse)(config, spellings[i / 2].text, &err);
        ck_assert_msg(status == PQPOOL_OK, "%s: %s", spellings[i / 2].text, err.message);
        ck_assert_str_eq(name_and_size(config), format("\"%s\"} 7", spellings[i / 2].name));
        pqpool_config_free(config);
    }
}
END_TEST

static const struct {
    const char *text;
    int line;
    const char *key;
    const char *advice;
} mistakes[] = {
    {"max_size=7\nmax_sise=3\n", 2, "max_sise", "max_size"},
    {"max_size=7\r\n\r\n# note\r\nacquire_timeout=5\r\n", 4, "acquire_timeout", "unit"},
    {"max_size=7\racquire_timeout=5m\r", 2, "acquire_timeout", "min"},
    {"max_size=7\nacquire_timeout = 5 s\n", 2, "acquire_timeout", "unit"},
    {"max_size=7\nsession_sql='a\nb'\norder=random\n", 4, "order", "lifo or fifo"},
    {"max_size=7\nname='never\nclosed\n", 2, "name", "quote"},
    {"max_size=7\nname=my app\n", 2, "name", "quote"},
    {"max_size=7\nname= min_idle=2\n", 2, "name", "''"},
    {"max_size=0", 1, "max_size", "1 to"},
    {"max_size=99999999999999999999999", 1, "max_size", "range"},
    {"idle_timeout=99999999999999999999d", 1, "idle_timeout", "range"},
    {"idle_timeout=-0.5s", 1, "idle_timeout", "range"},
    {"max_size=7.5", 1, "max_size", "whole number"},
    {"max_size=7,min_idle=2", 1, "max_size", "whole number"},
    {"max_size=\nmin_idle=2", 1, "max_size", "whole number"},
    {"max_size=7\nmin_idle: 2\n", 2, "min_idle", "key=value"},
    {"[pool]\nmax_size=7\n", 1, "[pool]", "key=value"},
    {"max_size=7\nhots=db\n", 2, "hots", "host"},
    {"max_size=7\nmax-size=7\n", 2, "max-size", "max_size"},
    {"password=x\nmax_sise=3\n", 2, "max_sise", "max_size"},
    {"password=x\nmax_size=0\n", 2, "max_size", "1 to"},
};

START_TEST(a_mistake_names_file_line_and_key_and_changes_nothing) {
    pqpool_config *config = pqpool_config_new();
    const char *path = file_holding(mistakes[_i].text, strlen(mistakes[_i].text));
    pqpool_error err;
    ASSERT_GIVES(pqpool_config_load_file(config, path, &err), PQPOOL_ECONFIG, err);
    ASSERT_CONTAINS(err.message, format("%s:%d:", path, mistakes[_i].line));
    ASSERT_CONTAINS(err.message, mistakes[_i].key);
    ASSERT_CONTAINS(err.message, mistakes[_i].advice);
    ASSERT_STATUS(pqpool_config_load_file(config, path, NULL), PQPOOL_ECONFIG);
    ck_assert_str_eq(name_and_size(config), "\"default\"} 10");
    pqpool_config_free(config);
}
END_TEST

START_TEST(files_that_are_not_options_are_explained) {
    static const char utf16[] = "\xff\xfen\0a\0m\0e\0=\0a\0";
    const struct {
        const char *path;
        const char *advice;
    } files[] = {
        {SOURCE_ROOT "/no such file", "No such file"},
        {SOURCE_ROOT, "directory"},
        {file_holding(utf16, sizeof utf16 - 1), "UTF-8"},
        {file_holding(format("%*s", TEXT_LIMIT + 1, ""), TEXT_LIMIT + 1), "64 KiB"},
        {"/dev/zero", "64 KiB"},
    };
    pqpool_config *config = pqpool_config_new();
    pqpool_error err;
    for (int i = 0; i < COUNT_OF(files); i++) {
        ASSERT_GIVES(pqpool_config_load_file(config, files[i].path, &err), PQPOOL_ECONFIG, err);
        ASSERT_CONTAINS(err.message, files[i].path);
        ASSERT_CONTAINS(err.message, files[i].advice);
    }
    ASSERT_GIVES(load_text(config, "", &err), PQPOOL_OK, err);
    ASSERT_GIVES(load_text(config, format("%*s", TEXT_LIMIT, "max_size=7"), &err), PQPOOL_OK, err);
    ASSERT_GIVES(pqpool_config_parse(config, format("%*s", TEXT_LIMIT + 1, "max_size=8"), &err),
                 PQPOOL_ECONFIG, err);
    ck_assert_str_eq(name_and_size(config), "\"default\"} 7");
    pqpool_config_free(config);
}
END_TEST

START_TEST(the_environment_is_read_only_on_request) {
    setenv("PQPOOL_MAX_SIZE", "7", 1);
    setenv("PQPOOL_NAME", "'as it is' #", 1);
    setenv("PQPOOL_TEST_ANYTHING", "skipped", 1);
    setenv("PQPOOLS", "another program's", 1);
    pqpool_config *config = pqpool_config_new();
    ck_assert_str_eq(name_and_size(config), "\"default\"} 10");

    pqpool_error err;
    setenv("PQPOOL_MIN_IDEL", "2", 1);
    ASSERT_GIVES(pqpool_config_load_env(config, &err), PQPOOL_ECONFIG, err);
    ASSERT_CONTAINS(err.message, "PQPOOL_MIN_IDEL");
    ASSERT_CONTAINS(err.message, "min_idle");
    ck_assert_str_eq(name_and_size(config), "\"default\"} 10");

    unsetenv("PQPOOL_MIN_IDEL");
    ASSERT_GIVES(pqpool_config_load_env(config, &err), PQPOOL_OK, err);
    ck_assert_str_eq(name_and_size(config), "\"'as it is' #\"} 7");
    pqpool_config_free(config);
}
END_TEST

static void assert_server_sees(const pqpool_config *config, const char *sql, const char *expected) {
    pqpool *pool = create(config);
    ck_assert_str_eq(exec_text(pool, sql), expected);
    close_pool(pool);
}

START_TEST(later_sources_win_key_by_key) {
    const char *show = "SHOW application_name";
    pqpool_config *config = pqpool_config_new();
    pqpool_error err;
    const char *conninfo = format("%s application_name=conninfo", test_conninfo());
    ASSERT_GIVES(pqpool_config_set(config, "application_name", "early", &err), PQPOOL_OK, err);
    ASSERT_GIVES(pqpool_config_set(config, "CONNINFO", conninfo, &err), PQPOOL_OK, err);
    pqpool *first = create(config);

    ASSERT_GIVES(load_text(config, "Application_Name = 'a file'\r\n", &err), PQPOOL_OK, err);
    assert_server_sees(config, show, "a file");
    setenv("PQPOOL_APPLICATION_NAME", "a variable", 1);
    setenv("PQPOOL_CONNINFO", "application_name=whole", 1);
    ASSERT_GIVES(pqpool_config_load_env(config, &err), PQPOOL_OK, err);
    assert_server_sees(config, show, "a variable");
    ASSERT_GIVES(pqpool_config_parse(config, "conninfo=postgres://?application_name=uri", &err),
                 PQPOOL_OK, err);
    assert_server_sees(config, show, "uri");
    pqpool_config_free(config);
    ck_assert_str_eq(exec_text(first, show), "conninfo");
    close_pool(first);
}
END_TEST

START_TEST(a_password_needs_no_quoting_when_given_by_itself) {
    const char *password = " it's \\ \"p@ss\" #=/%zz host=x ";
    const char *role = test_role(password);
    pqpool_config *config = pqpool_config_new();
    pqpool_error err;
    ASSERT_GIVES(pqpool_config_set(config, "conninfo", test_conninfo(), &err), PQPOOL_OK, err);
    ASSERT_GIVES(pqpool_config_set(config, "user", role, &err), PQPOOL_OK, err);
    ASSERT_GIVES(pqpool_config_set(config, "password", password, &err), PQPOOL_OK, err);
    assert_server_sees(config, "SELECT current_user", role);

    ASSERT_GIVES(pqpool_config_set(config, "password", "wrong", &err), PQPOOL_OK, err);
    setenv("PQPOOL_PASSWORD", password, 1);
    ASSERT_GIVES(pqpool_config_load_env(config, &err), PQPOOL_OK, err);
    assert_server_sees(config, "SELECT current_user", role);
    pqpool_config_free(config);
}
END_TEST

START_TEST(the_options_page_matches_the_table) {
    const char *page = file_text(SOURCE_ROOT "/docs/options.md");
    const char *table = "";
    const pqpool_option *option = NULL;
    for (size_t i = 0; (option = pqpool_option_at(i)) != NULL; i++) {
        table =
            format("%s| `%s` | `%s` | %s | %s | %s |\n", table, option->name, option->default_value,
                   option->range, option->live ? "yes" : "no", option->help);
    }
    /* The table's rule before, and no row after, so that the page lists nothing else. */
    const char *found = strstr(page, format("-|\n%s", table));
    ck_assert_msg(found != NULL && found[strlen("-|\n") + strlen(table)] != '|',
                  "the rows of docs/options.md should be:\n%s", table);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("configuration");
    TCase *tests = test_case(suite, "sources");
    tcase_add_test(tests, text_is_read_as_people_write_and_save_it);
    tcase_add_loop_test(tests, a_mistake_names_file_line_and_key_and_changes_nothing, 0,
                        COUNT_OF(mistakes));
    tcase_add_test(tests, files_that_are_not_options_are_explained);
    tcase_add_test(tests, the_environment_is_read_only_on_request);
    tcase_add_test(tests, later_sources_win_key_by_key);
    tcase_add_test(tests, a_password_needs_no_quoting_when_given_by_itself);
    tcase_add_test(test_case(suite, "docs"), the_options_page_matches_the_table);
    return suite;
}
