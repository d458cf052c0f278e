/*
 * A keeper is a process that holds a temporary directory, a loopback port and one command at a
 * time, all as an unprivileged user. It removes them when the process that created it ends, however
 * that happens. Forked children of that process may use it too, one at a time.
 */
#ifndef SUPPORT_INTERNAL_KEEPER_H
#define SUPPORT_INTERNAL_KEEPER_H

#include "keeper_protocol.h"

typedef struct {
    int channel;
    keeper_place place;
} keeper;

keeper keeper_create(void);
const char *keeper_path(const keeper *self, const char *name);
void keeper_write(const keeper *self, const char *name, const char *text);
/* Runs a shell command in the directory, to its end. A failure shows the log and exits. */
void keeper_run(const keeper *self, const char *command);
/* Starts a server likewise, and returns once it answers at `conninfo`. */
void keeper_serve(const keeper *self, const char *command, int quit_signal, const char *conninfo);
/* Returns once the server has ended. */
void keeper_stop(const keeper *self, int signal);
void keeper_destroy(const keeper *self);

#endif
