/* One direction of a proxied connection: bytes that were read and are not yet due, or not taken. */
#ifndef SUPPORT_INTERNAL_STREAM_H
#define SUPPORT_INTERNAL_STREAM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { STREAM_READ_SIZE = 64 * 1024 };

typedef struct {
    struct stream_chunk *first;
    struct stream_chunk *last;
    size_t queued;
    bool readable;   /* the source may have more; its events are edge-triggered */
    bool hung_up;    /* the source's close has arrived, perhaps behind unread bytes */
    bool ended;      /* nothing more will be queued */
    bool broken;     /* pass the end on as a reset */
    bool end_passed; /* the destination was told */
    bool unwritable; /* the destination is gone */
} stream;

/* Returns 0 when there is nothing to read, or too much is queued already. */
size_t stream_read(stream *self, int source, char buffer[STREAM_READ_SIZE]);
void stream_queue(stream *self, const char *bytes, size_t size, int64_t due_ns);
/* Writes what is due and fits. Returns whether the queue got shorter. */
bool stream_write(stream *self, int destination, int64_t now_ns);
/* When the next bytes fall due, or INT64_MAX if that is not after `now_ns`. */
int64_t stream_next_due(const stream *self, int64_t now_ns);
void stream_clear(stream *self);

#endif
