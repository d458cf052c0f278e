/* The process that internal/keeper.h describes. Usage: keeper OWNER_PID */
#include "basics.h"
#include "internal/keeper_protocol.h"

#include <fcntl.h>
#include <ftw.h>
#include <grp.h>
#include <poll.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CHANNEL = STDIN_FILENO, QUIT_LIMIT_MS = 10000 };

typedef struct {
    int owner_fd;
    int signal_fd;
    pid_t command; /* 0 when none runs */
    int quit_signal;
    keeper_reply state;
    bool awaited; /* a reply is due when the command ends */
} supervisor;

/* Leaves the owner's children, process group and descriptors, which test runners kill or count. */
static void detach(void) {
    const pid_t child = fork();
    support_require(child >= 0, "fork");
    if (child > 0) {
        _exit(EXIT_SUCCESS);
    }
    setsid();
    closefrom(STDERR_FILENO + 1);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

/* PostgreSQL refuses to run as root. */
static void drop_privileges(void) {
    if (geteuid() == 0) {
        const struct passwd *const user = getpwnam("nobody");
        support_require(user != NULL && setgroups(0, NULL) == 0 && setgid(user->pw_gid) == 0 &&
                            setuid(user->pw_uid) == 0,
                        "becoming the user nobody");
    }
}

static int watch_signals(void) {
    sigset_t watched;
    sigemptyset(&watched);
    sigaddset(&watched, SIGCHLD);
    sigaddset(&watched, SIGTERM);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_SETMASK, &watched, NULL);
    const int fd = signalfd(-1, &watched, SFD_CLOEXEC);
    support_require(fd >= 0, "signalfd");
    return fd;
}

/* While this socket is bound but not listening, the kernel gives its port only to a server that
 * asks for it by number. So the port stays ours across restarts. */
static void reserve_port(int *port) {
    const int shared = 1;
    setsockopt(support_bind_loopback(port), SOL_SOCKET, SO_REUSEADDR, &shared, sizeof shared);
}

static _Noreturn void become(const char *command) {
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    const int log = open(KEEPER_LOG, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    /* Tests set PG* variables, which must not steer the server's programs. */
    char *const path = (char *)format("PATH=%s", getenv("PATH") ? getenv("PATH") : "/bin");
    execle("/bin/sh", "sh", "-c", command, NULL, (char *[]){path, "TZ=UTC", NULL});
    support_fail("cannot run /bin/sh");
}

static void start(supervisor *self, const keeper_request *request) {
    if (self->command != 0) {
        return;
    }
    self->command = fork();
    support_require(self->command >= 0, "fork");
    setpgid(self->command, self->command); /* on both sides, so that neither has to wait */
    if (self->command == 0) {
        prctl(PR_SET_PDEATHSIG, request->signal);
        become(request->command);
    }
    self->quit_signal = request->signal;
    self->state = COMMAND_RUNNING;
}

static void signal_command(const supervisor *self, int signal) {
    if (self->command != 0 && signal != 0) {
        killpg(self->command, signal);
        killpg(self->command, SIGCONT); /* a test may have frozen it */
    }
}

/* Returns whether any descendant is left. */
static bool reap(supervisor *self) {
    int status = 0;
    pid_t ended = 0;
    while ((ended = waitpid(-1, &status, WNOHANG)) > 0) {
        if (ended == self->command) {
            self->command = 0;
            self->state = status == 0 ? COMMAND_SUCCEEDED : COMMAND_FAILED;
        }
    }
    return ended == 0;
}

static bool terminated(const supervisor *self) {
    struct signalfd_siginfo received;
    return read(self->signal_fd, &received, sizeof received) > 0 && received.ssi_signo == SIGTERM;
}

static void reply(const supervisor *self) {
    send(CHANNEL, &self->state, sizeof self->state, MSG_NOSIGNAL);
}

/* Returns whether to go on. */
static bool obey(supervisor *self) {
    keeper_request request;
    if (recv(CHANNEL, &request, sizeof request, 0) <= 0 || request.verb == KEEPER_QUIT) {
        return false;
    }
    self->awaited = request.verb == KEEPER_WAIT;
    if (self->awaited) {
        signal_command(self, request.signal);
        return true;
    }
    if (request.verb == KEEPER_START) {
        start(self, &request);
    }
    reply(self);
    return true;
}

static void serve(supervisor *self) {
    for (;;) {
        struct pollfd events[] = {
            {self->owner_fd, POLLIN, 0}, {self->signal_fd, POLLIN, 0}, {CHANNEL, POLLIN, 0}};
        poll(events, 3, -1);
        const bool dismissed =
            events[0].revents != 0 || (events[1].revents != 0 && terminated(self));
        reap(self);
        if (dismissed || (events[2].revents != 0 && !obey(self))) {
            return;
        }
        if (self->awaited && self->command == 0) {
            self->awaited = false;
            reply(self);
        }
    }
}

static void end_descendants(supervisor *self) {
    signal_command(self, self->quit_signal);
    for (int waited_ms = 0; reap(self) && waited_ms < QUIT_LIMIT_MS; waited_ms++) {
        pause_ms(1);
    }
    signal_command(self, SIGKILL);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk) {
    (void)info;
    (void)kind;
    (void)walk;
    remove(path);
    return 0;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        support_fail("only the test support runs this program");
    }
    detach();
    supervisor self = {.owner_fd = (int)syscall(SYS_pidfd_open, strtol(argv[1], NULL, 10), 0),
                       .signal_fd = watch_signals(),
                       .state = COMMAND_SUCCEEDED};
    support_require(self.owner_fd >= 0, "pidfd_open");
    drop_privileges();

    /* Not $TMPDIR: it may be closed to this user, or too long for a socket's name. */
    keeper_place place = {.directory = "/tmp/pqpool-XXXXXX"};
    reserve_port(&place.port);
    support_require(mkdtemp(place.directory) != NULL && chdir(place.directory) == 0,
                    place.directory);
    send(CHANNEL, &place, sizeof place, MSG_NOSIGNAL);

    serve(&self);
    end_descendants(&self);
    nftw(place.directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    reply(&self);
    return EXIT_SUCCESS;
}
