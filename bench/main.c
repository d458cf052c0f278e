/* pqpool-bench: makes a schema, measures in a child process, and drops it however that ends. */
#include "base/database.h"
#include "base/program.h"
#include "base/report.h"
#include "chaos/chaos.h"
#include "settings.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *describe_hardware(void) {
    char model[128] = "unknown processor";
    char line[256];
    FILE *cpus = fopen("/proc/cpuinfo", "re");
    while (cpus != NULL && fgets(line, sizeof line, cpus) != NULL &&
           sscanf(line, "model name : %127[^\n]", model) != 1) {
    }
    if (cpus != NULL) {
        fclose(cpus);
    }
    cpu_set_t cores;
    struct sysinfo memory;
    struct utsname system;
    sched_getaffinity(0, sizeof cores, &cores);
    sysinfo(&memory);
    uname(&system);
    return format("%s, %d cores, %.0f GiB, %s %s %s", model, CPU_COUNT(&cores),
                  (double)memory.totalram * memory.mem_unit / (1U << 30U), system.sysname,
                  system.release, system.machine);
}

/* Also leaves out the peers that cannot reach this server. */
static void begin_report(settings *asked) {
    const endpoint server = endpoint_of(asked->conninfo);
    const char *transport = server.unix_socket ? "a Unix socket" : server.tls ? "TLS" : "TCP";
    const char *version = server_value(asked->conninfo, "SHOW server_version");
    fact facts[PEERS + 4] = {
        {"hardware", describe_hardware()},
        {"server",
         format("PostgreSQL %.*s over %s", (int)strcspn(version, " "), version, transport)},
        {"method",
         format("medians of %s of %g s", counted(asked->timing.rounds, "alternating round"),
                (double)asked->timing.duration_ns / NS_PER_S)},
        {"pqpool", format("%s, libpq %d.%d", BUILD_DESCRIPTION, PQlibVersion() / 10000,
                          PQlibVersion() % 10000)},
    };
    int count = 4;
    for (int i = 0; i < PEERS; i++) {
        const driver *peer = peers[i];
        if (peer->open == NULL) {
            facts[count++] = (fact){peer->title, "not installed when this program was built"};
        } else if (asked->peers[i] && peer->tcp_only && server.unix_socket) {
            asked->peers[i] = false;
            facts[count++] = (fact){peer->title, "left out: it needs TCP"};
        } else if (asked->peers[i] && peer->version != NULL) {
            facts[count++] = (fact){peer->title, peer->version()};
        }
    }
    report_begin(asked->json, facts, count);
}

static int run_mode(settings *asked, const char *schema) {
    static void (*const runners[MODES])(const settings *) = {
        [MODE_COMPARE] = run_comparisons, [MODE_TARGETS] = run_targets, [MODE_WIDE] = run_wide};
    struct rlimit descriptors;
    getrlimit(RLIMIT_NOFILE, &descriptors);
    descriptors.rlim_cur = descriptors.rlim_max;
    setrlimit(RLIMIT_NOFILE, &descriptors);

    workloads_use_schema(schema);
    begin_report(asked);
    runners[asked->mode](asked);
    report_end();
    if (error_count() > 0) {
        fail("the run failed, with %d errors", error_count());
    }
    return EXIT_SUCCESS;
}

static int wait_for_child(pid_t child, const sigset_t *awaited) {
    int status = 0;
    int received = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        const int signal_number = sigwaitinfo(awaited, NULL);
        if (signal_number > 0 && signal_number != SIGCHLD) {
            received = signal_number;
            kill(child, SIGKILL);
        }
    }
    progress_clear();
    if (received == 0 && WIFSIGNALED(status) && WTERMSIG(status) != SIGPIPE) {
        count_error("the run ended early: %s", strsignal(WTERMSIG(status)));
    }
    return WIFEXITED(status) ? WEXITSTATUS(status)
                             : 128 + (received != 0 ? received : WTERMSIG(status));
}

/* glibc counts freed blocks in a thread's cache as in use, and reads this switch only at start. */
static void restart_without_malloc_caches(char **argv) {
    static const char no_caches[] = "glibc.malloc.tcache_count=0";
    const char *tunables = getenv("GLIBC_TUNABLES");
    if (tunables == NULL || strcmp(tunables, no_caches) != 0) {
        setenv("GLIBC_TUNABLES", no_caches, 1);
        execv("/proc/self/exe", argv);
        fail("restarting: %s", strerror(errno));
    }
}

int main(int argc, char **argv) {
    settings asked = parse_flags(argc, argv);
    if (asked.mode == MODE_CHAOS) {
        restart_without_malloc_caches(argv);
        return chaos_run(asked.threads[0], (int)(asked.timing.duration_ns / NS_PER_S), asked.seed);
    }
    PQfinish(connect_or_fail(asked.conninfo)); /* this wait may be long: Ctrl-C still works */

    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGINT);
    sigaddset(&awaited, SIGTERM);
    sigaddset(&awaited, SIGHUP);
    sigaddset(&awaited, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &awaited, NULL);

    const char *schema = schema_create(asked.conninfo);
    const pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        return run_mode(&asked, schema);
    }
    const int status = child > 0 ? wait_for_child(child, &awaited) : !count_error("cannot fork");
    schema_drop(asked.conninfo, schema);
    return status;
}
