/* Threads that run one function, each with its own index. */
#ifndef SUPPORT_TEAM_H
#define SUPPORT_TEAM_H

#include <pthread.h>

enum { LARGEST_TEAM = 128 };

typedef void (*thread_work)(void *context, int index);

typedef struct {
    pthread_t thread;
    thread_work work;
    void *context;
    int index;
} team_member;

typedef struct {
    int size;
    team_member members[LARGEST_TEAM];
} team;

void team_start(team *self, int size, thread_work work, void *context);
void team_join(team *self);
/* Both of those. */
void run_threads(int size, thread_work work, void *context);

#endif
