#include "pool/explain.h"

#include <inttypes.h>
#include <string.h>

enum { HOLDERS_SHOWN = 3, SITE_SHOWN = 64 };

holder_text explain_holder(const connection *conn, nanos now) {
    holder_text out = {""};
    const char *site = conn->slot.site;
    site = site ? site : "an unnamed caller";
    /* A long path keeps its end, which names the file. */
    const size_t length = strlen(site);
    text_append(out.text, sizeof out.text, "%s",
                site + (length > SITE_SHOWN ? length - SITE_SHOWN : 0));
    if (conn->labelled_ticket == ticket_of(&conn->slot)) {
        text_append(out.text, sizeof out.text, " (%s)", conn->label);
    }
    text_append(out.text, sizeof out.text, ", held %s",
                format_duration(now - conn->slot.lent_at).text);
    text_flatten(out.text);
    return out;
}

static void append_oldest_holders(const pqpool *pool, nanos now, pqpool_error *err) {
    slot *oldest[HOLDERS_SHOWN] = {0};
    for (slot *record = pool->core.slots; record; record = record->next_in_pool) {
        slot *carried = slot_has_holder(record) ? record : NULL;
        for (int rank = 0; rank < HOLDERS_SHOWN && carried; rank++) {
            if (!oldest[rank] || carried->lent_at < oldest[rank]->lent_at) {
                slot *const displaced = oldest[rank];
                oldest[rank] = carried;
                carried = displaced;
            }
        }
    }
    for (int rank = 0; rank < HOLDERS_SHOWN && oldest[rank]; rank++) {
        error_append(err, "%s %s", rank == 0 ? " Oldest holders:" : ";",
                     explain_holder(connection_of(oldest[rank]), now).text);
    }
}

static void append_counts(const core *state, pqpool_error *err) {
    error_append(err,
                 " Now %" PRId64 " active, %" PRId64
                 " idle, %zu connecting, %zu waiting, max_size=%" PRId64 ".",
                 state->admission.taken, max_of(state->live - state->admission.taken, 0),
                 state->attempts.count, state->admission.waiters.count, state->options->max_size);
}

static void append_advice(const core *state, pqpool_status status, nanos now, pqpool_error *err) {
    if (state->suspended) {
        error_append(err, " The pool is suspended.");
    } else if (state->outage.ongoing || (state->live == 0 && state->outage.last.status == status)) {
        error_append(err, " Last connect error: %s.", state->outage.last.message);
        error_set_sqlstate(err, state->outage.last.sqlstate);
        if (status == PQPOOL_EUNAVAILABLE && !state->outage.last.sqlstate[0]) {
            error_append(err, " Check the host and port, and that the server is running.");
        }
    } else if (state->admission.taken >= state->options->max_size) {
        error_append(err, " Look for a missing pqpool_release, release sooner, or raise %s.",
                     status == PQPOOL_EQUEUE_FULL ? "max_size or max_waiters" : "max_size");
    } else if (core_has_stillborn(state, now)) {
        error_append(err, " New connections are %s before their first use.",
                     state->stillborn_reason == PQPOOL_CLOSE_HOOK
                         ? "rejected by the on_borrow or evict hook"
                     : state->stillborn_reason == PQPOOL_CLOSE_VALIDATION ? "failing validation"
                                                                          : "lost");
    } else {
        error_append(err, " The server has not yet answered a %s.",
                     state->live > state->admission.taken ? "reset or validation" : "connect");
    }
}

pqpool_status explain_closed(const pqpool *pool, pqpool_error *err) {
    return error_set(err, PQPOOL_ECLOSED, "pool \"%s\" is closed", pool->config.options.name);
}

void explain_failure(pqpool *pool, const waiter *caller, nanos now, pqpool_error *err) {
    const core *const state = &pool->core;
    const pqpool_error *const cause = &state->outage.last;
    const pqpool_status status = caller->status;
    if (status == PQPOOL_ECLOSED) {
        explain_closed(pool, err);
        return;
    }
    error_set(err, status, "pool \"%s\"", state->options->name);
    if (status == PQPOOL_EREJECTED || status == PQPOOL_ECONFIG) {
        error_append(err, ": %s: %s", pqpool_strerror(status), cause->message);
        error_set_sqlstate(err, cause->sqlstate);
        return;
    }
    if (status == PQPOOL_EQUEUE_FULL) {
        error_append(err, ": the queue is full (max_waiters=%" PRId64 ").",
                     state->options->max_waiters);
    } else if (caller->refused) {
        error_append(err, ": connects have failed for %s.",
                     format_duration(now - state->outage.since).text);
    } else {
        error_append(err, ": no connection after %s.",
                     format_duration(now - caller->arrived_at).text);
    }
    append_advice(state, status, now, err);
    append_counts(state, err);
    append_oldest_holders(pool, now, err);
}
