#include "base/database.h"
#include "base/program.h"
#include "settings.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define IN(mode) (1U << (unsigned)MODE_##mode)
#define MEASURING (IN(COMPARE) | IN(TARGETS) | IN(WIDE))

enum { MOST_THREADS = 10000 };

typedef enum {
    TARGETS,
    WIDE,
    CHAOS,
    CONNINFO,
    WORKLOAD,
    THREADS,
    OPTIONS,
    PEER_LIST,
    REPLY_DELAY,
    DURATION,
    ROUNDS,
    ONLY,
    LARGEST,
    SEED,
    JSON,
    HELP,
    FLAGS
} flag_id;

static const struct {
    const char *name;
    const char *value; /* NULL if it takes none */
    unsigned modes;
    const char *help;
} flags[FLAGS] = {
    [TARGETS] = {"targets", NULL, IN(TARGETS), "check the speed targets (3 minutes)"},
    [WIDE] = {"wide", NULL, IN(WIDE), "look for cliffs in every direction (5 minutes)"},
    [CHAOS] = {"chaos", NULL, IN(CHAOS), "transfers under faults, on servers of its own"},
    [CONNINFO] = {"conninfo", "TEXT", MEASURING, "the server (PQPOOL_TEST_CONNINFO)"},
    [WORKLOAD] = {"workload", "LIST", IN(COMPARE), "see below (empty,select1,point)"},
    [THREADS] = {"threads", "LIST", IN(COMPARE) | IN(CHAOS), "borrowers (1,32; chaos: 64)"},
    [OPTIONS] = {"options", "TEXT", IN(COMPARE),
                 "pool options; repeat it to compare sets (none, and reset=off)"},
    [PEER_LIST] = {"peers", "LIST", MEASURING, "see below, or none (all that are built in)"},
    [REPLY_DELAY] = {"reply-delay", "TIME", IN(COMPARE), "hold back each reply, as a network does"},
    [DURATION] = {"duration", "TIME", MEASURING | IN(CHAOS),
                  "of one turn (300ms; targets: 1s; wide: 500ms; chaos: 20s)"},
    [ROUNDS] = {"rounds", "N", MEASURING, "turns to take the median of (3; targets: 5)"},
    [ONLY] = {"only", "LIST", IN(TARGETS) | IN(WIDE), "these rows or groups"},
    [LARGEST] = {"largest", "N", IN(WIDE), "most connections, threads and pools (1000)"},
    [SEED] = {"seed", "N", IN(CHAOS), "repeats a run's choice of faults"},
    [JSON] = {"json", NULL, MEASURING, "print JSON, for scripts/chart"},
    [HELP] = {"help", NULL, 0, "print this"},
};

static const struct {
    const char *name;
    const char *duration;
    const char *rounds;
    const char *threads;
} modes[MODES] = {
    [MODE_COMPARE] = {"a plain comparison", "300ms", "3", "1,32"},
    [MODE_TARGETS] = {"--targets", "1s", "5", "1"},
    [MODE_WIDE] = {"--wide", "500ms", "3", "1"},
    [MODE_CHAOS] = {"--chaos", "20s", "1", "64"},
};

typedef struct {
    const char *values[FLAGS]; /* NULL if not given */
    const char *option_sets[MOST_LISTED];
    int option_set_count;
    const char *pool_flags; /* as an option string */
} command_line;

typedef const char *(*name_at)(int index);

static const char *workload_name(int index) {
    return index < WORKLOADS ? workloads[index].name : NULL;
}

static const char *peer_name(int index) {
    return index < PEERS ? peers[index]->name : NULL;
}

static const char *all_names(name_at names) {
    const char *joined = names(0);
    for (int i = 1; names(i) != NULL; i++) {
        joined = format("%s,%s", joined, names(i));
    }
    return joined;
}

static _Noreturn void print_help(void) {
    puts("Usage: pqpool-bench [--targets | --wide | --chaos] [FLAG]...\n"
         "Measures pqpool beside other pools, in a schema that it drops afterwards.\n"
         "Defaults are in brackets. A LIST has commas, or is \"all\". A TIME has a unit: us, ms, s "
         "or min.\n");
    for (flag_id i = 0; i < FLAGS; i++) {
        printf("  --%-18s%s\n",
               format("%s %s", flags[i].name, flags[i].value != NULL ? flags[i].value : ""),
               flags[i].help);
    }
    puts("\nWorkloads:");
    for (int i = 0; i < WORKLOADS; i++) {
        printf("  %-20s%s\n", workloads[i].name, workloads[i].title);
    }
    puts("\nPeers:");
    for (int i = 0; i < PEERS; i++) {
        printf("  %-20s%s%s\n", peers[i]->name, peers[i]->title,
               peers[i]->open != NULL ? "" : " (not built in)");
    }
    printf("\nRows of --targets:\n  %s\n\nGroups of --wide:\n  %s\n", all_names(target_name),
           all_names(wide_group_name));
    printf("\nEach pool option is also a flag. Here max_size is %d unless given, for peers too.\n",
           DEFAULT_CONNECTIONS);
    const pqpool_option *option = NULL;
    for (size_t i = 0; (option = pqpool_option_at(i)) != NULL; i++) {
        printf("  --%s: %s (%s)\n      %s\n", option->name, option->range, option->default_value,
               option->help);
    }
    exit(EXIT_SUCCESS);
}

static bool same_name(const char *given, const char *name) {
    for (; *given != '\0' && (*given == *name || (*given == '-' && *name == '_')); given++) {
        name++;
    }
    return *given == *name;
}

static const char *pool_option_named(const char *given) {
    const pqpool_option *option = NULL;
    for (size_t i = 0; (option = pqpool_option_at(i)) != NULL; i++) {
        if (same_name(given, option->name)) {
            return option->name;
        }
    }
    fail("unknown flag --%s; see --help", given);
}

static void add_pool_flag(command_line *line, const char *key, const char *value) {
    const bool plain = value[0] != '\0' && strpbrk(value, " \t\n'\"\\#") == NULL;
    line->pool_flags = format("%s%s", line->pool_flags,
                              plain ? format(" %s=%s", key, value) : keyword(key, value));
}

static command_line read_command_line(int argc, char **argv) {
    command_line line = {.pool_flags = ""};
    for (int i = 1; i < argc; i++) {
        const char *word = strcmp(argv[i], "-h") == 0 ? "--help" : argv[i];
        if (strncmp(word, "--", 2) != 0) {
            fail("argument %d is not a flag; see --help", i); /* unquoted: it may be a conninfo */
        }
        const char *name = format("%.*s", (int)strcspn(word + 2, "="), word + 2);
        flag_id id = 0;
        while (id < FLAGS && !same_name(name, flags[id].name)) {
            id++;
        }
        const char *pool_option = id == FLAGS ? pool_option_named(name) : NULL;
        const bool takes_value = id == FLAGS || flags[id].value != NULL;
        const char *equals = strchr(word, '=');
        if (takes_value ? equals == NULL && i + 1 == argc : equals != NULL) {
            fail("--%s %s value", name, takes_value ? "needs a" : "takes no");
        }
        const char *value = equals != NULL ? equals + 1 : takes_value ? argv[++i] : "";
        if (id == FLAGS) {
            add_pool_flag(&line, pool_option, value);
            continue;
        }
        line.values[id] = value;
        if (id == OPTIONS) {
            if (line.option_set_count == MOST_LISTED) {
                fail("--options may be given at most %d times", MOST_LISTED);
            }
            line.option_sets[line.option_set_count++] = value;
        }
    }
    return line;
}

static const char *value_or(const command_line *line, flag_id id, const char *otherwise) {
    return line->values[id] != NULL ? line->values[id] : otherwise;
}

static uint64_t parse_number(flag_id id, const char *value, uint64_t least, uint64_t most) {
    char *end = NULL;
    errno = 0;
    const uint64_t number = strtoull(value, &end, 10);
    if (value[0] < '0' || value[0] > '9' || *end != '\0' || errno != 0 || number < least ||
        number > most) {
        fail("--%s takes a whole number from %ju to %ju, not \"%s\"", flags[id].name,
             (uintmax_t)least, (uintmax_t)most, value);
    }
    return number;
}

/* Negative if `value` is not a time. */
static double time_ns(const char *value) {
    static const struct {
        const char *name;
        double ns;
    } units[] = {{"us", NS_PER_US}, {"ms", NS_PER_MS}, {"s", NS_PER_S}, {"min", 60.0 * NS_PER_S}};
    char *unit = NULL;
    const double amount = strtod(value, &unit);
    for (int i = 0; i < COUNT_OF(units); i++) {
        if (unit != value && strcmp(unit, units[i].name) == 0) {
            return amount * units[i].ns;
        }
    }
    return -1;
}

static int64_t parse_time(flag_id id, const char *value, const char *least, const char *most) {
    const double ns = time_ns(value);
    if (!(ns >= time_ns(least) && ns <= time_ns(most))) {
        fail("--%s takes a time from %s to %s, with its unit, not \"%s\"", flags[id].name, least,
             most, value);
    }
    return (int64_t)ns;
}

/* Takes the first item off a comma-separated list, which becomes NULL after its last. */
static const char *next_item(const char **list) {
    const char *comma = strchr(*list, ',');
    const char *item = format("%.*s", (int)strcspn(*list, ","), *list);
    *list = comma != NULL ? comma + 1 : NULL;
    return item;
}

static const char *parse_names(flag_id id, const char *list, name_at names) {
    for (const char *rest = list; rest != NULL && strcmp(list, "all") != 0;) {
        const char *item = next_item(&rest);
        if (!listed(all_names(names), item)) {
            fail("--%s has no \"%s\"; choose from %s", flags[id].name, item, all_names(names));
        }
    }
    return list;
}

static mode choose_mode(const command_line *line) {
    const mode chosen = line->values[TARGETS] != NULL ? MODE_TARGETS
                        : line->values[WIDE] != NULL  ? MODE_WIDE
                        : line->values[CHAOS] != NULL ? MODE_CHAOS
                                                      : MODE_COMPARE;
    for (flag_id id = 0; id < FLAGS; id++) {
        if (line->values[id] != NULL && (flags[id].modes & (1U << chosen)) == 0) {
            fail("--%s does not go with %s", flags[id].name, modes[chosen].name);
        }
    }
    if (line->pool_flags[0] != '\0' && chosen != MODE_COMPARE) {
        fail("pool options do not go with %s, which sets its own", modes[chosen].name);
    }
    return chosen;
}

static void choose_threads(settings *asked, const char *list) {
    const int most = asked->mode == MODE_CHAOS ? 1 : MOST_LISTED;
    while (list != NULL) {
        if (asked->thread_counts == most) {
            fail("--threads takes at most %d here", most);
        }
        asked->threads[asked->thread_counts++] =
            (int)parse_number(THREADS, next_item(&list), 1, MOST_THREADS);
    }
}

static void choose_peers(settings *asked, const char *list) {
    if (strcmp(list, "none") == 0) {
        return;
    }
    parse_names(PEER_LIST, list, peer_name);
    for (int i = 0; i < PEERS; i++) {
        const bool wanted = listed(list, peers[i]->name);
        asked->peers[i] = wanted && peers[i]->open != NULL;
        if (wanted && !asked->peers[i] && strcmp(list, "all") != 0) {
            fail("%s was not installed when this program was built", peers[i]->title);
        }
    }
}

/* The library judges the options, and says what size they ask for. */
static variant parse_variant(const char *options) {
    pqpool_error err;
    pqpool_config *config = pqpool_config_new();
    require_ok(pqpool_config_parse(config, format("max_size=%d", DEFAULT_CONNECTIONS), &err), &err);
    require_ok(pqpool_config_parse(config, options, &err), &err);
    require_ok(pqpool_config_parse(config, "min_idle=0", &err), &err); /* so it never connects */
    pqpool *pool = pqpool_create(config, &err);
    require_ok(pool != NULL ? PQPOOL_OK : err.status, &err);
    pqpool_stats stats;
    pqpool_get_stats(pool, &stats, sizeof stats);
    pqpool_free(pool);
    pqpool_config_free(config);
    return (variant){options + strspn(options, " "), (int)stats.max_size};
}

static void choose_variants(settings *asked, command_line *line) {
    if (line->option_set_count == 0) {
        line->option_sets[line->option_set_count++] = "";
        if (strstr(line->pool_flags, " reset=") == NULL) {
            line->option_sets[line->option_set_count++] = "reset=off"; /* as every peer has it */
        }
    }
    for (int i = 0; i < line->option_set_count; i++) {
        asked->variants[asked->variant_count++] =
            parse_variant(format("%s%s", line->option_sets[i], line->pool_flags));
    }
}

static void choose_server(settings *asked, const command_line *line) {
    const char *conninfo = value_or(line, CONNINFO, getenv("PQPOOL_TEST_CONNINFO"));
    if (conninfo == NULL || conninfo[0] == '\0') {
        fail("no server: give --conninfo, or run scripts/bench, which starts one");
    }
    asked->conninfo = conninfo_in_keywords(conninfo);
    const char *directory = getenv("PQPOOL_BENCH_SOCKET_DIR");
    if (directory != NULL && line->values[CONNINFO] == NULL) {
        asked->socket_directory = format("%s", directory);
    }
    unsetenv("PQPOOL_BENCH_SOCKET_DIR"); /* pqpool_config_load_env would take it for an option */
}

settings parse_flags(int argc, char **argv) {
    command_line line = read_command_line(argc, argv);
    if (line.values[HELP] != NULL) {
        print_help();
    }
    settings asked = {.mode = choose_mode(&line), .json = line.values[JSON] != NULL};
    const bool chaos = asked.mode == MODE_CHAOS;
    asked.timing.duration_ns =
        parse_time(DURATION, value_or(&line, DURATION, modes[asked.mode].duration),
                   chaos ? "1s" : "2ms", chaos ? "1440min" : "10min");
    asked.timing.rounds = (int)parse_number(
        ROUNDS, value_or(&line, ROUNDS, modes[asked.mode].rounds), 1, MOST_ROUNDS);
    asked.reply_delay_us =
        (int)(parse_time(REPLY_DELAY, value_or(&line, REPLY_DELAY, "0s"), "0s", "1s") / NS_PER_US);
    asked.largest = (int)parse_number(LARGEST, value_or(&line, LARGEST, "1000"), 1, 1000);
    asked.seed = line.values[SEED] != NULL ? parse_number(SEED, line.values[SEED], 0, UINT64_MAX)
                                           : (uint64_t)now_ns();
    asked.workloads =
        parse_names(WORKLOAD, value_or(&line, WORKLOAD, "empty,select1,point"), workload_name);
    asked.only = parse_names(ONLY, line.values[ONLY],
                             asked.mode == MODE_WIDE ? wide_group_name : target_name);
    choose_threads(&asked, value_or(&line, THREADS, modes[asked.mode].threads));
    choose_peers(&asked, value_or(&line, PEER_LIST, "all"));
    if (!chaos) {
        choose_variants(&asked, &line);
        choose_server(&asked, &line);
    }
    return asked;
}
