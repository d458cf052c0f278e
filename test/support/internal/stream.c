#include "stream.h"

#include "basics.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

/* Beyond this the sender feels back-pressure, as it would from a network. */
enum { QUEUE_LIMIT = 4 * STREAM_READ_SIZE };

typedef struct stream_chunk {
    struct stream_chunk *next;
    int64_t due_ns;
    size_t size;
    size_t written;
    char bytes[];
} chunk;

size_t stream_read(stream *self, int source, char buffer[STREAM_READ_SIZE]) {
    if (!self->readable || self->ended || self->queued >= QUEUE_LIMIT) {
        return 0;
    }
    const ssize_t size = recv(source, buffer, STREAM_READ_SIZE, 0);
    if (size > 0) {
        self->readable = size == STREAM_READ_SIZE || self->hung_up;
        return (size_t)size;
    }
    self->readable = false;
    if (size == 0 || errno != EAGAIN) {
        self->ended = true;
        self->broken |= size < 0;
    }
    return 0;
}

void stream_queue(stream *self, const char *bytes, size_t size, int64_t due_ns) {
    chunk *const fresh = malloc(sizeof *fresh + size);
    support_require(fresh != NULL, "malloc");
    *fresh = (chunk){.due_ns = due_ns, .size = size};
    memcpy(fresh->bytes, bytes, size);
    *(self->first == NULL ? &self->first : &self->last->next) = fresh;
    self->last = fresh;
    self->queued += size;
}

static void drop_first(stream *self) {
    chunk *const done = self->first;
    self->first = done->next;
    self->queued -= done->size;
    free(done);
}

bool stream_write(stream *self, int destination, int64_t now_ns) {
    bool progressed = false;
    while (self->first != NULL && self->first->due_ns <= now_ns) {
        chunk *const head = self->first;
        const ssize_t size = send(destination, head->bytes + head->written,
                                  head->size - head->written, MSG_NOSIGNAL);
        if (size < 0 && errno == EAGAIN) {
            break;
        }
        progressed = true;
        self->unwritable |= size < 0;
        head->written = size < 0 ? head->size : head->written + (size_t)size;
        if (head->written == head->size) {
            drop_first(self);
        }
    }
    return progressed;
}

int64_t stream_next_due(const stream *self, int64_t now_ns) {
    return self->first != NULL && self->first->due_ns > now_ns ? self->first->due_ns : INT64_MAX;
}

void stream_clear(stream *self) {
    while (self->first != NULL) {
        drop_first(self);
    }
}
