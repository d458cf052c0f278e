#include "keeper.h"

#include "basics.h"

#include <errno.h>
#include <libpq-fe.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { START_LIMIT_S = 60 };

static void receive(const keeper *self, void *packet, size_t size) {
    if (TEMP_FAILURE_RETRY(recv(self->channel, packet, size, 0)) != (ssize_t)size) {
        support_fail("the process that keeps a throwaway server has ended");
    }
}

static keeper_reply ask(const keeper *self, keeper_verb verb, int signal, const char *command) {
    keeper_request request = {.verb = verb, .signal = signal};
    const int length = snprintf(request.command, sizeof request.command, "%s", command);
    if (length >= (int)sizeof request.command) {
        support_fail("too long: %s", command);
    }
    const ssize_t sent =
        TEMP_FAILURE_RETRY(send(self->channel, &request, sizeof request, MSG_NOSIGNAL));
    support_require(sent > 0, "controlling a throwaway server");
    keeper_reply reply = COMMAND_FAILED;
    receive(self, &reply, sizeof reply);
    return reply;
}

static _Noreturn void fail_with_log(const keeper *self, const char *command) {
    const int shown = system(format("tail -n 20 %s >&2", keeper_path(self, KEEPER_LOG)));
    support_fail("failed%s: %s", shown == 0 ? ", with the log above" : "", command);
}

keeper keeper_create(void) {
    int ends[2];
    support_require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0, "socketpair");
    char owner[16];
    snprintf(owner, sizeof owner, "%d", getpid());
    char *const arguments[] = {KEEPER_PROGRAM, owner, NULL};

    /* Not fork(), which would run the fork handlers of the code under test. */
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    pid_t launcher = 0;
    errno = posix_spawn(&launcher, KEEPER_PROGRAM, &actions, NULL, arguments, environ);
    support_require(errno == 0, KEEPER_PROGRAM);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    TEMP_FAILURE_RETRY(waitpid(launcher, NULL, 0));

    keeper self = {.channel = ends[0]};
    receive(&self, &self.place, sizeof self.place);
    return self;
}

const char *keeper_path(const keeper *self, const char *name) {
    return format("%s/%s", self->place.directory, name);
}

void keeper_write(const keeper *self, const char *name, const char *text) {
    const char *const path = keeper_path(self, name);
    FILE *const file = fopen(path, "wxe");
    /* The keeper may be another user; its directory shuts out everyone else. */
    support_require(file != NULL && fchmod(fileno(file), 0644) == 0 && fputs(text, file) >= 0 &&
                        fclose(file) == 0,
                    path);
}

void keeper_run(const keeper *self, const char *command) {
    ask(self, KEEPER_START, SIGTERM, command);
    if (ask(self, KEEPER_WAIT, 0, "") != COMMAND_SUCCEEDED) {
        fail_with_log(self, command);
    }
}

void keeper_serve(const keeper *self, const char *command, int quit_signal, const char *conninfo) {
    const int64_t give_up_ns = now_ns() + (int64_t)START_LIMIT_S * NS_PER_S;
    ask(self, KEEPER_START, quit_signal, command);
    while (PQping(conninfo) != PQPING_OK) {
        if (ask(self, KEEPER_LOOK, 0, "") != COMMAND_RUNNING || now_ns() > give_up_ns) {
            fail_with_log(self, command);
        }
        pause_ms(2);
    }
}

void keeper_stop(const keeper *self, int signal) {
    ask(self, KEEPER_WAIT, signal, "");
}

void keeper_destroy(const keeper *self) {
    ask(self, KEEPER_QUIT, 0, "");
    close(self->channel);
}
