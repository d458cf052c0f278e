/* What the pool does to a connection's socket behind libpq's back. */
#ifndef PQPOOL_SESSION_SOCKET_H
#define PQPOOL_SESSION_SOCKET_H

#include "base/nanos.h"

#include <stdbool.h>

/* A number is not enough: libpq may close the descriptor at any time, and another reuse it. */
typedef struct {
    int fd;
    uint64_t inode; /* 0: no socket */
} socket_id;

socket_id socket_identify(int fd);
bool socket_is_open(socket_id socket);

/* poll() for one descriptor, undisturbed by signals. Returns 0 at the deadline; 0 only looks. */
int socket_wait(int fd, short events, nanos deadline);

/* Ends all traffic, which wakes a thread that is blocked in libpq. */
void socket_cut(socket_id socket);

/* Whether sent data has gone unanswered for as long as keepalives would allow silence. */
bool socket_is_black_holed(socket_id socket);

/* Bytes sent; 0 unless it is TCP. */
uint64_t socket_bytes_sent(socket_id socket);

#endif
