#include "relay.h"

#include "basics.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* A connection counts once its first bytes have told a session from a cancel request. */
typedef enum { KIND_UNKNOWN, KIND_CANCEL, KIND_OPEN, KIND_LEFT } session_kind;

typedef struct {
    relay_session *session;
    int fd;
    stream input; /* what this side has sent */
} side;

struct relay_session {
    relay_session *next;
    side client;
    side server; /* its descriptor is -1 until `connect_due_ns` */
    int64_t connect_due_ns;
    session_kind kind;
    bool held;
    bool closed;
    bool heard; /* the server spoke last */
    bool cutting;
    size_t bytes_before_cut;
    char tail[RELAY_MARKER_LIMIT]; /* the client's last bytes: a marker may span two reads */
};

static void watch(const relay *self, int fd, uint32_t events, side *subject) {
    struct epoll_event event = {.events = events | EPOLLET, .data.ptr = subject};
    support_require(epoll_ctl(self->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0, "epoll_ctl");
}

static void attach(const relay *self, side *end, int fd) {
    const int on = 1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    end->fd = fd;
    watch(self, fd, EPOLLIN | EPOLLOUT | EPOLLRDHUP, end);
}

/* Ends the connection itself: close() alone does nothing while a forked child holds a copy. */
static void hang_up(const relay *self, int fd, bool reset) {
    if (fd < 0) {
        return;
    }
    epoll_ctl(self->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
    const struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
    if (!reset || connect(fd, &nowhere, sizeof nowhere) != 0) {
        shutdown(fd, SHUT_RDWR);
    }
    close(fd);
}

static void count_departure(relay *self, relay_session *session) {
    self->counts.accepted += session->kind == KIND_UNKNOWN;
    self->counts.open -= session->kind == KIND_OPEN;
    if (session->kind != KIND_CANCEL) {
        session->kind = KIND_LEFT;
    }
}

static void notice_departures(relay *self) {
    for (relay_session *session = self->sessions; session != NULL; session = session->next) {
        struct pollfd probe = {.fd = session->client.fd, .events = POLLRDHUP};
        if (session->kind == KIND_OPEN && poll(&probe, 1, 0) > 0) {
            count_departure(self, session);
        }
    }
}

static void classify(relay *self, relay_session *session, size_t size) {
    static const unsigned char cancel_code[] = {0x04, 0xd2, 0x16, 0x2e}; /* after the length */
    if (size >= 8 && memcmp(self->buffer + 4, cancel_code, sizeof cancel_code) == 0) {
        session->kind = KIND_CANCEL;
        self->counts.cancels++;
        return;
    }
    if (self->counts.open == self->counts.most_open) {
        notice_departures(self); /* a close that came first may not have been handled yet */
    }
    session->kind = KIND_OPEN;
    self->counts.accepted++;
    if (++self->counts.open > self->counts.most_open) {
        self->counts.most_open = self->counts.open;
    }
}

static void close_session(relay *self, relay_session *session, bool reset) {
    count_departure(self, session);
    hang_up(self, session->client.fd, reset);
    hang_up(self, session->server.fd, reset);
    stream_clear(&session->client.input);
    stream_clear(&session->server.input);
    session->closed = true;
    self->has_closed_sessions = true;
}

static bool finds_marker(const relay *self, relay_session *session, size_t size) {
    const size_t length = strlen(self->cut_marker);
    const size_t overlap = size < RELAY_MARKER_LIMIT ? size : RELAY_MARKER_LIMIT;
    char seam[2 * RELAY_MARKER_LIMIT];
    memcpy(seam, session->tail, RELAY_MARKER_LIMIT);
    memcpy(seam + RELAY_MARKER_LIMIT, self->buffer, overlap);
    memcpy(session->tail, seam + overlap, RELAY_MARKER_LIMIT - overlap);
    memcpy(session->tail + RELAY_MARKER_LIMIT - overlap, self->buffer + size - overlap, overlap);
    return memmem(seam, RELAY_MARKER_LIMIT + overlap, self->cut_marker, length) != NULL ||
           memmem(self->buffer, size, self->cut_marker, length) != NULL;
}

static void read_requests(relay *self, relay_session *session) {
    stream *const requests = &session->client.input;
    size_t size = 0;
    while ((size = stream_read(requests, session->client.fd, self->buffer)) > 0) {
        if (session->kind == KIND_UNKNOWN) {
            classify(self, session, size);
        }
        if (session->kind != KIND_CANCEL) {
            self->counts.sent += size;
            self->counts.round_trips += session->heard;
            session->heard = false;
        }
        if (self->cut_marker[0] != '\0' && finds_marker(self, session, size)) {
            self->cut_marker[0] = '\0';
            session->cutting = true;
            session->bytes_before_cut = self->cut_reply_bytes;
        }
        stream_queue(requests, self->buffer, size, 0);
    }
    if (requests->ended || requests->hung_up) {
        count_departure(self, session);
    }
}

static void read_replies(relay *self, relay_session *session, int64_t moment_ns) {
    stream *const replies = &session->server.input;
    size_t size = 0;
    while ((size = stream_read(replies, session->server.fd, self->buffer)) > 0) {
        if (session->cutting && size >= session->bytes_before_cut) {
            size = session->bytes_before_cut;
            replies->ended = true;
            replies->broken = true;
        } else if (session->cutting) {
            session->bytes_before_cut -= size;
        }
        stream_queue(replies, self->buffer, size, moment_ns + self->reply_delay_ns);
    }
}

static void connect_to_server(relay *self, relay_session *session) {
    const int fd =
        socket(self->server_address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    support_require(fd >= 0, "the proxy's socket");
    const bool under_way =
        connect(fd, (struct sockaddr *)&self->server_address, self->server_address_size) == 0 ||
        errno == EINPROGRESS;
    attach(self, &session->server, fd);
    if (!under_way) {
        close_session(self, session, true);
    }
}

static void pass_end(relay *self, side *from, const side *to) {
    stream *const flow = &from->input;
    if (from->session->closed || !flow->ended || flow->first != NULL) {
        return;
    }
    if (flow->broken || to->input.unwritable) {
        close_session(self, from->session, true);
    } else if (to->input.end_passed) {
        close_session(self, from->session, false);
    } else if (!flow->end_passed) {
        shutdown(to->fd, SHUT_WR);
        flow->end_passed = true;
    }
}

/* Moves whatever can move. Calling it needlessly does no harm. */
static void pump(relay *self, relay_session *session) {
    if (session->closed) {
        return;
    }
    read_requests(self, session);
    if (self->stalled || session->held) {
        return;
    }
    const int64_t moment_ns = now_ns();
    if (moment_ns < session->connect_due_ns) {
        relay_wake_at(self, session->connect_due_ns);
        return;
    }
    if (session->server.fd < 0) {
        connect_to_server(self, session);
    }
    for (bool moved = !session->closed; moved;) {
        read_requests(self, session);
        moved = stream_write(&session->client.input, session->server.fd, moment_ns);
        read_replies(self, session, moment_ns);
        if (stream_write(&session->server.input, session->client.fd, moment_ns)) {
            session->heard = true;
            moved = true;
        }
    }
    relay_wake_at(self, stream_next_due(&session->server.input, moment_ns));
    pass_end(self, &session->client, &session->server);
    pass_end(self, &session->server, &session->client);
}

static void accept_all(relay *self) {
    int fd = -1;
    while ((fd = accept4(self->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0) {
        if (self->refusing) {
            self->counts.accepted++;
            hang_up(self, fd, true);
            continue;
        }
        relay_session *const session = malloc(sizeof *session);
        support_require(session != NULL, "malloc");
        *session = (relay_session){.next = self->sessions,
                                   .client = {.session = session},
                                   .server = {.session = session, .fd = -1},
                                   .connect_due_ns = now_ns() + self->connect_delay_ns,
                                   .held = self->stall_next > 0};
        self->stall_next -= session->held;
        self->sessions = session;
        attach(self, &session->client, fd);
    }
}

static void free_closed(relay *self) {
    for (relay_session **link = &self->sessions; self->has_closed_sessions && *link != NULL;) {
        relay_session *const session = *link;
        if (session->closed) {
            *link = session->next;
            free(session);
        } else {
            link = &session->next;
        }
    }
    self->has_closed_sessions = false;
}

int relay_open(relay *self) {
    int port = 0;
    self->listener = support_bind_loopback(&port);
    self->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    self->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC); /* unlike a timeout, no slack */
    self->timer_due_ns = INT64_MAX;
    support_require(self->epoll_fd >= 0 && self->timer_fd >= 0 &&
                        listen(self->listener, SOMAXCONN) == 0,
                    "opening the proxy");
    watch(self, self->listener, EPOLLIN, NULL);
    watch(self, self->timer_fd, EPOLLIN, NULL);
    return port;
}

void relay_wake_at(relay *self, int64_t due_ns) {
    if (due_ns < self->timer_due_ns) {
        self->timer_due_ns = due_ns;
        const struct itimerspec when = {.it_value = {due_ns / NS_PER_S, due_ns % NS_PER_S}};
        timerfd_settime(self->timer_fd, TFD_TIMER_ABSTIME, &when, NULL);
    }
}

void relay_handle(relay *self, const struct epoll_event *events, int count) {
    if (now_ns() >= self->timer_due_ns) {
        self->timer_due_ns = INT64_MAX;
        for (relay_session *session = self->sessions; session != NULL; session = session->next) {
            pump(self, session);
        }
    }
    for (int i = 0; i < count; i++) {
        side *const end = events[i].data.ptr;
        if (end == NULL) {
            accept_all(self);
            continue;
        }
        end->input.readable |= (events[i].events & ~EPOLLOUT) != 0;
        end->input.hung_up |= (events[i].events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
        pump(self, end->session);
    }
    free_closed(self);
}

void relay_catch_up(relay *self) {
    accept_all(self);
    notice_departures(self);
    for (relay_session *session = self->sessions; session != NULL; session = session->next) {
        session->client.input.readable = true;
        session->server.input.readable = true;
        pump(self, session);
    }
}

void relay_hold_oldest(relay *self) {
    relay_session *oldest = NULL;
    for (relay_session *session = self->sessions; session != NULL; session = session->next) {
        oldest = session->kind == KIND_OPEN ? session : oldest;
    }
    if (oldest == NULL) {
        support_fail("the proxy has no open connection to stall");
    }
    oldest->held = true;
}

void relay_release_held(relay *self) {
    self->stall_next = 0;
    for (relay_session *session = self->sessions; session != NULL; session = session->next) {
        session->held = false;
        pump(self, session);
    }
}

void relay_reset_all(relay *self) {
    for (relay_session *session = self->sessions; session != NULL; session = session->next) {
        if (!session->closed) {
            close_session(self, session, true);
        }
    }
}

void relay_close(relay *self) {
    hang_up(self, self->listener, false);
    relay_reset_all(self);
    free_closed(self);
    close(self->timer_fd);
    close(self->epoll_fd);
}
