#include "core/growth.h"

#include "base/error.h"
#include "base/random.h"
#include "core/lending.h"
#include "core/parking.h"

#include <string.h>

/* Bounds the threads that a hung resolver or credentials hook can collect. */
enum { MOST_UNPLACED = 8 };

typedef struct {
    int64_t placed;   /* count toward max_size (I4) */
    int64_t expected; /* likely to bring a connection */
    int64_t paced;    /* count toward max_connecting */
} attempt_counts;

static bool has_place(const attempt *connect) {
    return !connect->stalled || (connect->phase != PHASE_PREPARING && !connect->set_aside);
}

static attempt_counts count_attempts(const core *state) {
    attempt_counts counts = {0};
    LIST_EACH (node, &state->attempts) {
        const attempt *const connect = attempt_of(node);
        counts.placed += has_place(connect);
        counts.expected += !connect->stalled;
        counts.paced += !connect->stalled && connect->phase != PHASE_IN_HOOK;
    }
    return counts;
}

bool growth_has_room(const core *state) {
    return state->counted + count_attempts(state).placed < state->options->max_size;
}

bool growth_may_dial(const core *state, const attempt *connect) {
    int64_t aside = 0;
    LIST_EACH (node, &state->attempts) {
        aside += attempt_of(node)->set_aside && strcmp(attempt_of(node)->host, connect->host) == 0;
    }
    return aside == 0 ||
           state->counted + count_attempts(state).placed + aside <= state->options->max_size;
}

static int64_t demand(const core *state) {
    const int64_t min_idle = state->options->min_idle;
    const int64_t spares = state->live - state->admission.taken + parking_count(state, min_idle);
    const int64_t for_callers =
        (int64_t)state->admission.waiters.count + max_of(min_idle - max_of(spares, 0), 0);
    /* In an outage callers are refused without queueing, yet the probe must go on. */
    const bool probing = state->outage.ongoing || state->awaiting_ready > 0;
    return max_of(max_of(for_callers, state->owed), probing && state->live == 0);
}

/* False if the news is out of date: a later attempt has succeeded. */
static bool note_outage(core *state, const attempt *connect, const pqpool_error *cause, nanos now) {
    outage_state *const outage = &state->outage;
    outage->last_at = now;
    if (state->connected_at > connect->started_at && connect->stalled) {
        if (!outage->ongoing) {
            outage->last = *cause;
        }
        return false;
    }
    if (!outage->ongoing) {
        outage->since = max_of(connect->started_at, state->connected_at);
    }
    outage->ongoing = true;
    outage->definite = false;
    outage->last = *cause;
    return true;
}

void growth_stall(core *state, attempt *connect, nanos now) {
    if (connect->stalled) {
        return;
    }
    connect->stalled = true;
    state->next_attempt_at =
        max_of(state->next_attempt_at, connect->started_at + core_backoff(state, INT_MAX));
    core_consider_growth(state);
    pqpool_error cause;
    if (connect->phase == PHASE_IN_HOOK) {
        error_set(&cause, PQPOOL_EUNAVAILABLE, "the on_connect hook has not returned");
    } else if (!connect->host[0]) {
        error_set(&cause, PQPOOL_EUNAVAILABLE,
                  "the connection parameters (credentials hook, service file) are slow to come");
    } else {
        hosts_note(&state->hosts, connect->host, HOST_SILENT, now);
        error_set(&cause, PQPOOL_EUNAVAILABLE, "%s: no answer from the %s", connect->host,
                  connect->phase == PHASE_DIALING ? "server" : "name lookup");
    }
    note_outage(state, connect, &cause, now);
}

static void find_stalls(core *state, nanos now) {
    LIST_EACH (node, &state->attempts) {
        attempt *const connect = attempt_of(node);
        if (connect->stalled) {
            continue;
        }
        if (now >= connect->heard_at + STALL_AFTER) {
            growth_stall(state, connect, now);
        } else {
            state->grow_at = min_of(state->grow_at, connect->heard_at + STALL_AFTER);
        }
    }
}

void growth_start_afresh(core *state) {
    if (state->outage.ongoing) {
        state->next_attempt_at = 0;
    }
    state->outage.ongoing = false;
    state->outage.definite = false;
    state->outage.failures = 0;
    state->grow_at = 0;
}

bool growth_wanted(core *state, nanos now) {
    state->grow_at = NEVER;
    find_stalls(state, now);
    if (state->closed || state->suspended) {
        return false;
    }
    if (state->live >= state->options->max_size) {
        state->owed = 0;
    }
    const attempt_counts counts = count_attempts(state);
    const int64_t wanted = min_of(demand(state), state->options->max_size - state->live);
    if (wanted <= 0 && state->outage.ongoing && now >= state->next_attempt_at) {
        growth_start_afresh(state); /* with no probe to keep it true, the news would go stale */
    }
    const int64_t at_once = state->outage.failures > 0 ? 1 : state->options->max_connecting;
    if (wanted <= counts.expected || counts.paced >= at_once || !growth_has_room(state) ||
        (int64_t)state->attempts.count - counts.placed >= MOST_UNPLACED) {
        return false;
    }
    if (now < state->next_attempt_at) {
        state->grow_at = min_of(state->grow_at, state->next_attempt_at);
    }
    return now >= state->next_attempt_at;
}

void growth_begin(core *state, attempt *connect, nanos now) {
    *connect = (attempt){.started_at = now, .heard_at = now};
    list_append(&state->attempts, &connect->link);
    state->next_attempt_at = now + SECOND / state->options->connect_rate;
}

bool growth_progress(core *state, attempt *connect, attempt_phase phase, nanos now) {
    if (state->closed || (!has_place(connect) && !growth_has_room(state))) {
        return false;
    }
    connect->phase = phase;
    connect->stalled = false;
    connect->set_aside = false;
    connect->heard_at = now;
    state->grow_at = min_of(state->grow_at, phase == PHASE_IN_HOOK ? now : now + STALL_AFTER);
    return true;
}

void growth_adopt(core *state, const attempt *connect, slot *record, nanos due_at) {
    memcpy(record->host, connect->host, HOST_SIZE);
    record->born_at = connect->heard_at;
    record->idle_since = connect->heard_at;
    record->lifetime_permille = 1000 - random_below(&state->random, 201);
    record->retire_at = NEVER;
    record->prepare_again_at = NEVER;
    record->reply_pending = false;
    record->due_at = due_at;
    record->uses = 0;
    record->errands = 0;
    core_sweep_by(state, due_at);
    slot_move(state, record, SLOT_WORKING);
}

void growth_succeed(core *state, attempt *connect, slot *record, nanos now) {
    list_remove(&state->attempts, &connect->link);
    growth_start_afresh(state);
    state->connected_at = now;
    state->owed = max_of(state->owed - 1, 0);
    state->counts.created++;
    state->counted++;
    state->live++;
    record->counted = true;
    record->live = true;
    record->idle_since = now;
    record->validated_at = now;
    if (connect->started_at <= state->recycle_before) {
        slot_retire_at(record, now, PQPOOL_CLOSE_RECYCLED);
    }
    record->born_at = now;
    slot_shelve(state, record, now);
    lending_dispatch(state, now);
}

void growth_fail(core *state, attempt *connect, const pqpool_error *cause, bool definite,
                 nanos now) {
    list_remove(&state->attempts, &connect->link);
    state->grow_at = now;
    if (!cause) {
        return;
    }
    state->counts.connect_failures++;
    if (!note_outage(state, connect, cause, now)) {
        return;
    }
    outage_state *const outage = &state->outage;
    outage->definite = definite;
    /* A silent attempt has spent its pause already. */
    const nanos paused_from = connect->stalled ? connect->started_at : now;
    state->next_attempt_at =
        max_of(state->next_attempt_at, paused_from + core_backoff(state, outage->failures));
    outage->failures += outage->failures < INT_MAX;
    if (definite && state->live == 0 && !state->suspended) {
        lending_refuse_all(state, cause->status);
    }
}
