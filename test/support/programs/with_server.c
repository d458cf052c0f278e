/*
 * Runs a command with PQPOOL_TEST_CONNINFO naming a throwaway server, unless it names one already.
 * Usage: with-server test|bench COMMAND [ARGUMENT...]
 */
#include "basics.h"
#include "cluster.h"
#include "internal/client.h"
#include "internal/installation.h"
#include "internal/scratch.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define CONNINFO_VARIABLE "PQPOOL_TEST_CONNINFO"

static const cluster_options for_tests = {.settings = "max_connections = 500\n"
                                                      "shared_buffers = 64MB"};
static const cluster_options for_bench = {.tls = true,
                                          .settings = "max_connections = 1200\n"
                                                      "shared_buffers = 256MB"};

static cluster *provide_server(const cluster_options *options) {
    const char *const given = support_getenv(CONNINFO_VARIABLE);
    if (given != NULL) {
        PQfinish(support_connect(given)); /* one clear error, in place of one from every test */
        return NULL;
    }
    cluster *const server = cluster_create(options);
    setenv(CONNINFO_VARIABLE, support_conninfo_with(cluster_conninfo(server), "sslmode", "disable"),
           true);
    if (options == &for_bench) {
        setenv("PQPOOL_BENCH_SOCKET_DIR", cluster_socket_directory(server), true);
    }
    return server;
}

/* Returns the command's exit status as a shell would, or minus the signal that interrupted us. */
static int run(char *const *command) {
    sigset_t watched;
    sigset_t before;
    sigemptyset(&watched);
    sigaddset(&watched, SIGCHLD);
    sigaddset(&watched, SIGHUP);
    sigaddset(&watched, SIGINT);
    sigaddset(&watched, SIGTERM);
    sigprocmask(SIG_BLOCK, &watched, &before);
    const pid_t child = fork();
    support_require(child >= 0, "fork");
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        sigprocmask(SIG_SETMASK, &before, NULL);
        support_require(execvp(command[0], command) == 0, command[0]);
    }
    int interruption = 0;
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        const int received = sigwaitinfo(&watched, NULL);
        if (received > 0 && received != SIGCHLD) {
            interruption = received;
            kill(child, SIGTERM); /* on SIGINT, `meson test` would only skip one test */
        }
    }
    if (interruption != 0) {
        return -interruption;
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static void die_by(int signal) {
    sigset_t none;
    sigemptyset(&none);
    raise(signal);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

int main(int argc, char **argv) {
    if (argc < 3 || (strcmp(argv[1], "test") != 0 && strcmp(argv[1], "bench") != 0)) {
        support_fail("usage: with-server test|bench COMMAND [ARGUMENT...]");
    }
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    const bool installed = cluster_available();
    const keeper template = installed ? installation_share_template() : (keeper){0};
    cluster *const server = provide_server(strcmp(argv[1], "test") == 0 ? &for_tests : &for_bench);

    const char *const prefix = scratch_shared_prefix();
    const int outcome = run(argv + 2);

    /* The keepers would clean up by themselves, but only after the prompt had come back. */
    if (server != NULL) {
        cluster_destroy(server);
    } else {
        scratch_drop(getenv(CONNINFO_VARIABLE), prefix); /* what interrupted programs left */
    }
    if (installed) {
        keeper_destroy(&template);
    }
    if (outcome < 0) {
        die_by(-outcome); /* so that a calling script stops too */
    }
    return outcome < 0 ? 128 - outcome : outcome;
}
