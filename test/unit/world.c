#include "world.h"

#include "base/error.h"
#include "config/config.h"
#include "core/lending.h"
#include "core/upkeep.h"
#include "invariants.h"

#include <check.h>
#include <inttypes.h>

#define REQUIRE_IN(w, condition, why)                                                              \
    if (!(condition)) {                                                                            \
        ck_abort_msg("%s; replay with PQPOOL_TEST_SEED=%" PRIu64, why, (w)->seed);                 \
    }

void world_start(world *w, uint64_t seed, const char *option_text) {
    *w = (world){.seed = seed, .random = seed, .now = SECOND};
    pqpool_config *const config = pqpool_config_new();
    ck_assert_int_eq(pqpool_config_parse(config, option_text, NULL), PQPOOL_OK);
    ck_assert_int_eq(options_copy(&w->options, &config->options, NULL), PQPOOL_OK);
    pqpool_config_free(config);
    core_init(&w->core, &w->options, seed);
    for (int i = 0; i < SLOTS; i++) {
        core_add_slot(&w->core, &w->connections[i].slot);
    }
    w->size_bound = w->options.max_size;
}

void world_end(world *w) {
    options_free(&w->options);
}

void world_settle(world *w) {
    for (waiter *answered; (answered = waiter_of(list_pop(&w->core.answered)));) {
        const bool granted = answered->status == PQPOOL_OK;
        CONTAINER_OF(answered, fake_caller, waiter)->state =
            granted ? CALLER_GRANTED : CALLER_RESTING;
        w->failures += !granted;
    }
    for (slot *record; (record = slot_of(list_pop(&w->core.doomed)));) {
        record->owner = NULL;
    }
    w->size_bound = max_of(w->options.max_size, min_of(w->size_bound, sockets_in_use(&w->core)));
    const char *const broken = broken_invariant(&w->core, w->size_bound, OVERTAKE_WINDOW);
    REQUIRE_IN(w, !broken, broken)
    for (int i = 0; i < SLOTS; i++) {
        REQUIRE_IN(w, w->connections[i].borrowers <= 1, "a connection has two borrowers")
    }
}

static void tend(world *w, fake_connection *conn, bool last_chance) {
    if (atomic_exchange(&conn->slot.errands, 0)) {
        conn->reply_at = w->now + pick(w, MILLISECOND);
    }
    const bool answered = w->server != SERVER_SILENT && w->now >= conn->reply_at;
    if (conn->dead || (last_chance && !answered)) {
        slot_retire_at(&conn->slot, 0, PQPOOL_CLOSE_VALIDATION);
    } else if (!answered) {
        return;
    }
    upkeep_tended(&w->core, &conn->slot, w->now);
}

void step_connection(world *w, fake_connection *conn) {
    const slot_state state = state_of(&conn->slot);
    if (state == SLOT_CLOSING) {
        slot_move(&w->core, &conn->slot, SLOT_VACANT);
    } else if (state == SLOT_TENDED && !conn->slot.owner) {
        tend(w, conn, false);
    } else if (conn->in_hooks && (w->server != SERVER_SILENT || conn->dead)) {
        conn->in_hooks = false;
        upkeep_validated(&w->core, &conn->slot, false, w->now);
    } else {
        return;
    }
    world_settle(w);
}

static void end_dial(world *w, fake_dial *dial, pqpool_status status) {
    pqpool_error cause;
    error_set(&cause, status, "simulated");
    if (dial->adopted) {
        slot_move(&w->core, dial->adopted, SLOT_VACANT);
    }
    growth_fail(&w->core, &dial->attempt, status ? &cause : NULL, status == PQPOOL_EREJECTED,
                w->now);
    dial->active = false;
}

void step_dial(world *w, fake_dial *dial) {
    attempt *const connect = &dial->attempt;
    const nanos deadline = connect->started_at + w->options.connect_timeout;
    if (!dial->active || (w->server == SERVER_SILENT && w->now < deadline)) {
        return;
    }
    if (w->server != SERVER_UP || (dial->adopted && dial->adopted->due_at == NEVER)) {
        end_dial(w, dial, w->server == SERVER_REFUSING ? PQPOOL_EREJECTED : PQPOOL_EUNAVAILABLE);
    } else if (dial->adopted) {
        growth_succeed(&w->core, connect, dial->adopted, w->now);
        dial->active = false;
    } else if (connect->phase == PHASE_PREPARING) {
        if (!growth_progress(&w->core, connect, PHASE_DIALING, w->now)) {
            end_dial(w, dial, PQPOOL_OK);
        }
    } else {
        dial->adopted = slot_of(w->core.vacant.first);
        REQUIRE_IN(w, dial->adopted, "the slots ran out")
        growth_adopt(&w->core, connect, dial->adopted, w->now + w->options.connect_timeout);
        fake_of(dial->adopted)->dead = false;
    }
    world_settle(w);
}

static void sweep_slots(world *w) {
    const sweep round = upkeep_begin(&w->core, w->with_hooks, w->now);
    for (fake_connection *conn = w->connections; conn < w->connections + SLOTS; conn++) {
        const duty task = upkeep_slot(&w->core, &conn->slot, &round);
        conn->dead = conn->dead || task == DUTY_CUT || task == DUTY_REVOKE;
        conn->in_hooks = conn->in_hooks || task == DUTY_RUN_HOOKS;
        if (task == DUTY_GIVE_UP) {
            tend(w, conn, true);
        }
    }
}

/* Runs only when the alarm says so: a forgotten alarm then shows as a failure to recover. */
void step_maintenance(world *w) {
    if (w->now < core_alarm(&w->core)) {
        return;
    }
    for (size_t left = w->core.to_tend.count; left > 0; left--) {
        tend(w, fake_of(upkeep_take_tended(&w->core)), false);
    }
    if (w->now >= w->core.sweep_at) {
        sweep_slots(w);
    }
    for (bool due = w->now >= w->core.grow_at; due && growth_wanted(&w->core, w->now);) {
        fake_dial *dial = w->dials;
        while (dial < w->dials + DIALS - 1 && dial->active) {
            dial++;
        }
        REQUIRE_IN(w, !dial->active, "attempts pile up")
        *dial = (fake_dial){.active = true};
        growth_begin(&w->core, &dial->attempt, w->now);
        w->attempts++;
    }
    world_settle(w);
}

void world_run(world *w, nanos duration, nanos tick) {
    for (const nanos end = w->now + duration; w->now < end; w->now += tick) {
        step_maintenance(w);
        for (int i = 0; i < CALLERS; i++) {
            step_caller(w, &w->callers[i]);
        }
        for (int i = 0; i < SLOTS; i++) {
            step_connection(w, &w->connections[i]);
        }
        for (int i = 0; i < DIALS; i++) {
            step_dial(w, &w->dials[i]);
        }
    }
}
