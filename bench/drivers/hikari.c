/* HikariCP, in a JVM that lives as long as the contender. HikariDriver.java is the other end. */
#include "base/database.h"
#include "drivers/drivers.h"
#include "measure/cycle.h"

#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct {
    contender base;
    pid_t pid;
    FILE *commands;
    FILE *replies;
} jvm;

static jvm *start_jvm(char *mode) {
    int in[2];
    int out[2];
    if (pipe2(in, O_CLOEXEC) != 0 || pipe2(out, O_CLOEXEC) != 0) {
        fail("out of descriptors");
    }
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, in[0], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, out[1], STDOUT_FILENO);
    /* The collector with the best throughput, and a heap that it need not grow. */
    char *const arguments[] = {JAVA_PROGRAM,      "-XX:+UseParallelGC", "-Xms512m", "-cp",
                               HIKARI_CLASS_PATH, "HikariDriver",       mode,       NULL};
    jvm *java = allocate(1, sizeof *java);
    const int problem = posix_spawn(&java->pid, JAVA_PROGRAM, &actions, NULL, arguments, environ);
    if (problem != 0) {
        fail("cannot run %s: %s", JAVA_PROGRAM, strerror(problem));
    }
    posix_spawn_file_actions_destroy(&actions);
    close(in[0]);
    close(out[1]);
    java->commands = fdopen(in[1], "w");
    java->replies = fdopen(out[0], "r");
    return java;
}

static void stop_jvm(contender *base) {
    jvm *java = (jvm *)base;
    fclose(java->commands);
    fclose(java->replies);
    waitpid(java->pid, NULL, 0);
    free(java);
}

static int64_t read_number(const jvm *java) {
    int64_t number = 0;
    if (fscanf(java->replies, "%" SCNd64, &number) != 1) {
        fail("the HikariCP driver failed");
    }
    return number;
}

static contender *open_pool(const setup *wanted) {
    const endpoint server = endpoint_of(wanted->conninfo);
    const workload *work = wanted->work;
    jvm *java = start_jvm("run");
    java->base.setup = *wanted;
    fprintf(java->commands, "%s\n%s\n%s\n%s\n%s\n%s\n%d\n", server.host, server.port, server.dbname,
            server.user, server.password, server.tls ? "require" : "disable", wanted->connections);
    fprintf(java->commands, "%s%s\n%d\n%s\n%d\n%d\n", workload_sql_stem(work),
            workload_takes_key(work) ? "?" : "", ACCOUNTS,
            work->call == CALL_TRANSACT ? "true" : "false", EMPTY_CYCLES_PER_SAMPLE,
            wanted->threads);
    fflush(java->commands);
    read_number(java); /* it is connected, and its JIT is warm */
    return &java->base;
}

static int64_t run_elsewhere(contender *base, int64_t duration_ns, worker *workers) {
    const jvm *java = (const jvm *)base;
    fprintf(java->commands, "%" PRId64 "\n", duration_ns);
    fflush(java->commands);
    const int64_t elapsed_ns = read_number(java);
    for (int i = 0; i < base->setup.threads; i++) {
        workers[i].cycles = read_number(java);
        for (int64_t waits = read_number(java); waits > 0; waits--) {
            record_wait(&workers[i], read_number(java));
        }
    }
    return elapsed_ns;
}

static const char *version(void) {
    char line[200] = "";
    jvm *java = start_jvm("version");
    if (fscanf(java->replies, "%199[^\n]", line) != 1) {
        fail("the HikariCP driver does not start; leave it out with --peers");
    }
    stop_jvm(&java->base);
    return format("%s", line);
}

const driver hikari_driver = {
    .name = "hikari",
    .title = "HikariCP",
    .version = version,
    .tcp_only = true,
    .open = open_pool,
    .close = stop_jvm,
    .run_elsewhere = run_elsewhere,
};
