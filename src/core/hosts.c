#include "core/hosts.h"

#include "base/text.h"

#define MEMORY (60 * SECOND)
#define PATIENCE_SPACING (20 * SECOND)

/* The host's note, or else the stalest one. */
static int place_for(const host_memory *hosts, uint64_t name_hash) {
    int stalest = 0;
    for (int i = 0; i < HOST_NOTES; i++) {
        if (hosts->notes[i].name_hash == name_hash) {
            return i;
        }
        if (hosts->notes[i].forget_at < hosts->notes[stalest].forget_at) {
            stalest = i;
        }
    }
    return stalest;
}

static host_note recall_note(const host_memory *hosts, const char *name, nanos now) {
    const uint64_t name_hash = hash_text(name);
    const host_note note = hosts->notes[place_for(hosts, name_hash)];
    return note.name_hash == name_hash && now < note.forget_at ? note : (host_note){0};
}

void hosts_note(host_memory *hosts, const char *name, host_outcome outcome, nanos now) {
    const uint64_t name_hash = hash_text(name);
    const nanos patience_at =
        outcome == HOST_SILENT ? recall_note(hosts, name, now).patience_at : 0;
    hosts->notes[place_for(hosts, name_hash)] =
        (host_note){name_hash, now + MEMORY, patience_at, outcome};
}

int64_t hosts_penalty(const host_memory *hosts, const char *name, nanos now) {
    const host_note note = recall_note(hosts, name, now);
    if (note.outcome < HOST_FAILED) {
        return 0;
    }
    /* A host that refuses costs a moment to ask again; a silent one costs seconds. */
    return note.forget_at - now + (note.outcome == HOST_FAILED ? 0 : MEMORY);
}

host_outcome hosts_outcome(const host_memory *hosts, const char *name, nanos now) {
    return recall_note(hosts, name, now).outcome;
}

bool hosts_claim_patience(host_memory *hosts, const char *name, nanos now) {
    const host_note note = recall_note(hosts, name, now);
    if (note.outcome == HOST_ANSWERED || now < note.patience_at) {
        return false;
    }
    hosts->notes[place_for(hosts, note.name_hash)].patience_at = now + PATIENCE_SPACING;
    return true;
}
