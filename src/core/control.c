#include "core/control.h"

#include "core/deque.h"
#include "core/growth.h"
#include "core/lending.h"
#include "core/parking.h"

#include <string.h>

void control_apply(core *state, nanos now) {
    state->admission.limit = state->suspended ? 0 : state->options->max_size;
    parking_recall_all(state, now);
    slot *coldest;
    while ((coldest = deque_coldest(&state->idle)) && slot_is_spent(state, coldest, now)) {
        slot_doom(state, coldest, coldest->reason, now);
    }
    lending_dispatch(state, now);
    state->sweep_at = now;
}

void control_suspend(core *state, bool suspended, nanos now) {
    if (state->suspended && !suspended) {
        growth_start_afresh(state);
    }
    state->suspended = suspended;
    control_apply(state, now);
}

void control_close(core *state, nanos now) {
    state->closed = true;
    state->next_attempt_at = 0;
    lending_refuse_all(state, PQPOOL_ECLOSED);
    control_apply(state, now);
}

void control_recycle(core *state, nanos now) {
    state->recycle_before = now;
    core_sweep_by(state, now);
}

/* Makes an idle or parked slot take the decision again that put it there. */
static void reshelve(core *state, slot *record, nanos now) {
    parking_recall(state, record, now);
    if (state_of(record) == SLOT_IDLE) {
        slot_shelve(state, record, now);
    }
}

static bool is_open_to(const slot *record, const char *host) {
    return (record->live || state_of(record) == SLOT_WORKING) &&
           (!host || strcmp(record->host, host) == 0);
}

void control_demote(core *state, const char *host, nanos now) {
    hosts_note(&state->hosts, host, HOST_FAILED, now);
    for (slot *record = state->slots; record; record = record->next_in_pool) {
        if (is_open_to(record, host) && record->retire_at > 0) {
            slot_retire_at(record, 0, PQPOOL_CLOSE_DEMOTED);
            reshelve(state, record, now);
        }
    }
}

void control_assign(core *state, errand task, const char *host, nanos now) {
    for (slot *record = state->slots; record; record = record->next_in_pool) {
        if (is_open_to(record, host)) {
            record->errands |= task;
            reshelve(state, record, now);
        }
    }
}
