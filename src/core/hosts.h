/* What recent connects found out about each host. */
#ifndef PQPOOL_CORE_HOSTS_H
#define PQPOOL_CORE_HOSTS_H

#include "base/nanos.h"

#include <stdbool.h>

typedef enum { HOST_ANSWERED, HOST_ANSWERED_SLOWLY, HOST_FAILED, HOST_SILENT } host_outcome;

typedef struct {
    uint64_t name_hash;
    nanos forget_at;
    nanos patience_at;
    host_outcome outcome;
} host_note;

enum { HOST_NOTES = 16 };

typedef struct {
    host_note notes[HOST_NOTES];
} host_memory;

void hosts_note(host_memory *hosts, const char *name, host_outcome outcome, nanos now);

/* Hosts are tried in rising order of this. It is 0 for one that has not failed lately. */
int64_t hosts_penalty(const host_memory *hosts, const char *name, nanos now);

/* HOST_ANSWERED for one that is not remembered. */
host_outcome hosts_outcome(const host_memory *hosts, const char *name, nanos now);

/* A silent host may only be slow, so now and then one try gets its whole connect_timeout. */
bool hosts_claim_patience(host_memory *hosts, const char *name, nanos now);

#endif
