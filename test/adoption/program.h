/* Other programs and their files, for tests. Any failure fails the test. */
#ifndef ADOPTION_PROGRAM_H
#define ADOPTION_PROGRAM_H

#include <stdio.h>
#include <sys/types.h>

#define COMMAND(...) ((const char *const[]){__VA_ARGS__, NULL})

typedef struct {
    pid_t pid;
    FILE *output;
} program;

/* Starts `command`, looked up in PATH, with `input` on its standard input. */
program program_start(const char *const *command, const char *input);
/* Waits for a successful exit, and returns the rest of its standard output, as format(). */
const char *program_finish(program *running);
const char *program_run(const char *const *command, const char *input);

/* All of a text file, as format(). */
const char *file_text(const char *path);

#endif
