#include "program.h"

#include "harness.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *read_and_close(FILE *stream) {
    char *text = NULL;
    size_t room = 0;
    const char *all = getdelim(&text, &room, '\0', stream) > 0 ? format("%s", text) : "";
    free(text);
    fclose(stream);
    return all;
}

const char *file_text(const char *path) {
    FILE *file = fopen(path, "r");
    ck_assert_msg(file != NULL, "cannot open %s", path);
    return read_and_close(file);
}

program program_start(const char *const *command, const char *input) {
    int output[2];
    ck_assert_int_eq(pipe2(output, O_CLOEXEC), 0);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, file_holding(input, strlen(input)),
                                     O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO);
    program started = {.output = fdopen(output[0], "r")};
    const int failure =
        posix_spawnp(&started.pid, command[0], &actions, NULL, (char *const *)command, environ);
    ck_assert_msg(failure == 0, "cannot run %s: %s", command[0], strerror(failure));
    posix_spawn_file_actions_destroy(&actions);
    close(output[1]);
    return started;
}

const char *program_finish(program *running) {
    const char *output = read_and_close(running->output);
    int status = 0;
    ck_assert_int_eq(waitpid(running->pid, &status, 0), running->pid);
    ck_assert_msg(status == 0, "wait status %d, after: %.1000s", status, output);
    return output;
}

const char *program_run(const char *const *command, const char *input) {
    program running = program_start(command, input);
    return program_finish(&running);
}
