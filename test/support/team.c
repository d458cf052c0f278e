#include "team.h"

#include <check.h>

static void *member_main(void *argument) {
    const team_member *const member = argument;
    member->work(member->context, member->index);
    return NULL;
}

void team_start(team *self, int size, thread_work work, void *context) {
    ck_assert_int_le(size, LARGEST_TEAM);
    self->size = size;
    for (int i = 0; i < size; i++) {
        team_member *const member = &self->members[i];
        *member = (team_member){.work = work, .context = context, .index = i};
        ck_assert_int_eq(pthread_create(&member->thread, NULL, member_main, member), 0);
    }
}

void team_join(team *self) {
    for (int i = 0; i < self->size; i++) {
        pthread_join(self->members[i].thread, NULL);
    }
}

void run_threads(int size, thread_work work, void *context) {
    team threads;
    team_start(&threads, size, work, context);
    team_join(&threads);
}
