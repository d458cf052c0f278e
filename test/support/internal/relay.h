/* What the proxy does to its connections. Nothing here blocks or locks; proxy.c does both. */
#ifndef SUPPORT_INTERNAL_RELAY_H
#define SUPPORT_INTERNAL_RELAY_H

#include "../proxy.h"
#include "stream.h"

#include <sys/epoll.h>
#include <sys/socket.h>

enum { RELAY_MARKER_LIMIT = 256 };

typedef struct relay_session relay_session;

typedef struct {
    int epoll_fd;
    int listener;
    int timer_fd;
    int64_t timer_due_ns; /* INT64_MAX when the timer is not set */
    struct sockaddr_storage server_address;
    socklen_t server_address_size;
    relay_session *sessions; /* newest first */
    bool has_closed_sessions;
    proxy_counts counts;

    int64_t reply_delay_ns;
    int64_t connect_delay_ns;
    bool stalled;
    int stall_next;
    bool refusing;
    char cut_marker[RELAY_MARKER_LIMIT]; /* empty when no cut is pending */
    size_t cut_reply_bytes;

    char buffer[STREAM_READ_SIZE];
} relay;

/* The caller has set the server's address. Returns the port that it listens on. */
int relay_open(relay *self);
/* Acts on events from `epoll_fd`. One thread only: it frees sessions that events may name. */
void relay_handle(relay *self, const struct epoll_event *events, int count);
/* Deals with all that has arrived, whether or not its event has been seen. */
void relay_catch_up(relay *self);
/* Makes `epoll_fd` report an event by then. */
void relay_wake_at(relay *self, int64_t due_ns);
void relay_hold_oldest(relay *self);
void relay_release_held(relay *self);
void relay_reset_all(relay *self);
void relay_close(relay *self);

#endif
