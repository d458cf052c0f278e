/* What reads or makes text without a server: options, conninfos, SQL's first words, messages. */
#include "base/macros.h"
#include "base/text.h"
#include "config/config.h"
#include "harness.h"
#include "query/classify.h"

static const struct {
    const char *text;
    nanos acquire_timeout;
    const char *name;
} READABLE[] = {
    {"", 5 * SECOND, "default"},
    {"acquire_timeout=1.5s name=a", 1500 * MILLISECOND, "a"},
    {"ACQUIRE_Timeout = 2MIN\tname = 'a b'", 120 * SECOND, "a b"},
    {"acquire_timeout='250 us' name=\"it's\"", 250 * MICROSECOND, "it's"},
    {"acquire_timeout=0 name='it''s \\\\ \\''", 0, "it's \\ '"},
    {"\xef\xbb\xbf# note\r\n\r\nacquire_timeout=Off # never\r\nname=a#b\r\n", OFF, "a#b"},
    {"name='two\r\nlines'\racquire_timeout=1d", 86400 * SECOND, "two\nlines"},
    {"name\u00a0=\u00a0pasted\u00a0acquire_timeout=1s", SECOND, "pasted"},
    {"name=first name=last", 5 * SECOND, "last"},
};

START_TEST(reads_options) {
    pqpool_config *const config = pqpool_config_new();
    pqpool_error err = {0};
    ck_assert_msg(pqpool_config_parse(config, READABLE[_i].text, &err) == PQPOOL_OK, "%s",
                  err.message);
    ck_assert_int_eq(config->options.acquire_timeout, READABLE[_i].acquire_timeout);
    ck_assert_str_eq(config->options.name, READABLE[_i].name);
    pqpool_config_free(config);
}

static const struct {
    const char *conninfo;
    const char *options;
    const char *complaint;
} REFUSED[] = {
    {"", "max_sise=3", "did you mean max_size?"},
    {"", "sslmod=require", "did you mean sslmode?"},
    {"", "max_size=0", "max_size: \"0\" is out of range; it takes 1 to 100000"},
    {"", "max_size=99999999999999999999", "out of range"},
    {"", "max_size=off", "is not a whole number"},
    {"", "max_size=1,000", "is not a whole number"},
    {"", "idle_timeout=300", "idle_timeout: \"300\" needs a unit"},
    {"", "idle_timeout=5m", "unknown unit"},
    {"", "acquire_timeout=-0.5s", "out of range"},
    {"", "acquire_timeout=999999999999d", "out of range"},
    {"", "order=random", "lifo or fifo"},
    {"", "max_size=2 min_idle=3", "min_idle (3) is above max_size (2)"},
    {"", "pooler=transaction session_sql='SET a.b=1'", "ALTER ROLE"},
    {"", "name=", "name is too short"},
    {"", "name= max_size=5", "name: quote a value"},
    {"", "name='open", "name: the closing quote is missing"},
    {"", "session_sql=SET role", "session_sql: expected key=value"},
    {"", "name=\u2018pasted\u2019", "curly quote"},
    {"", "[pool]", "expected key=value"},
    {"", "password=a s3cret", "password: the text after its value"},
    {"", "password=a s3cret=b", "password: the text after its value"},
    {"", "postgres://u:s3cret@h/db", "expected key=value"},
    {"password=a s3cret", "", "malformed"},
    {"postgress://u:s3cret@h/db", "", "malformed"},
    {"postgres://u:s3cret%zz@h/db", "", "malformed"},
    {"postgres://u:s3cret@[::1/db", "", "malformed"},
    {"postgres://u:a@s3cret@h/db", "", "%40"},
    {"postgres://u:1/s3cret@h/db", "", "%2F"},
    {"user= password=s3cret", "", "user=''"},
    {"dbname=postgres://u:s3cret@h/db", "", "seems to hold a password"},
    {"host=a pasword=s3cret", "", "did you mean password?"},
    {"postgres://h/db?max_size=5", "", "max_size is a pool option"},
    {"password=a s3cret=b", "", "unknown keyword"},
    {"", "username=app", "did you mean user?"},
    {"", "statement_timeout=3s", "a server setting goes in"},
    {"port=s3cret", "", "port is not a number"},
    {"", "Dbname=app;User=app;PASSWORD=s3cret", "seems to hold a password"},
    {"", "Dbname=app;Uid=app;Pwd=s3cret", "seems to hold a password"},
    {"dbname= Password=s3cret", "", "seems to hold a password"},
    {"dbname='app password = s3cret'", "", "seems to hold a password"},
    {"", "name=orderspassword=s3cret", "name seems to hold a password"},
    {"postgresql://localhost:1?user=app&password=a@s3cret", "", "%40"},
};

START_TEST(refuses_by_name_and_hides_passwords) {
    pqpool_error err = {0};
    ck_assert_ptr_null(pqpool_open(REFUSED[_i].conninfo, REFUSED[_i].options, &err));
    ck_assert_int_eq(err.status, PQPOOL_ECONFIG);
    ASSERT_CONTAINS(err.message, REFUSED[_i].complaint);
    ck_assert_msg(!strstr(err.message, "s3cret"), "%s", err.message);
}

static const struct {
    const char *sql;
    pqpool_status status;
    bool plannable;
} STATEMENTS[] = {
    {"select 1", PQPOOL_OK, true},
    {" ((SELECT 1))", PQPOOL_OK, true},
    {"-- set\nUPDATE t SET a = 1", PQPOOL_OK, true},
    {"VACUUM", PQPOOL_OK, false},
    {"", PQPOOL_OK, false},
    {"/* never closed", PQPOOL_OK, false},
    {"COMMIT PREPARED 'x'", PQPOOL_OK, false},
    {"CREATE TABLE temp (a int)", PQPOOL_OK, false},
    {"settle", PQPOOL_OK, false},
    {"/* a /* nested */ select */ ;Begin", PQPOOL_EMISUSE, false},
    {"set\"a\"=1", PQPOOL_EMISUSE, false},
    {"CREATE OR REPLACE TEMP VIEW v AS SELECT 1", PQPOOL_EMISUSE, false},
    {"copy(select 1) to stdout", PQPOOL_EMISUSE, false},
};

START_TEST(classifies_statements) {
    bool plannable = false;
    ck_assert_int_eq(classify_statement(STATEMENTS[_i].sql, &plannable, NULL),
                     STATEMENTS[_i].status);
    ck_assert_int_eq(plannable, STATEMENTS[_i].plannable);
}

START_TEST(flattens_to_one_line_of_utf8) {
    char text[] = "\n a\r\n\tb\x1b\xc3\xa9 \xc0\xaf \xed\xa0\x80 \xe2\x82\n";
    text_flatten(text);
    ck_assert_str_eq(text, "a b \xc3\xa9 ?? ??? ??");
}

Suite *test_suite(void) {
    Suite *const suite = suite_create("text");
    TCase *const all = test_case(suite, "text");
    tcase_add_loop_test(all, reads_options, 0, COUNT_OF(READABLE));
    tcase_add_loop_test(all, refuses_by_name_and_hides_passwords, 0, COUNT_OF(REFUSED));
    tcase_add_loop_test(all, classifies_statements, 0, COUNT_OF(STATEMENTS));
    tcase_add_test(all, flattens_to_one_line_of_utf8);
    return suite;
}
