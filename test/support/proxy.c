#include "proxy.h"

#include "basics.h"
#include "count_of.h"
#include "internal/client.h"
#include "internal/relay.h"

#include <errno.h>
#include <netdb.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

enum { EVENT_BATCH = 64 };

struct proxy {
    pid_t owner;
    int port;
    const char *conninfo;
    sem_t stopped;
    pthread_mutex_t lock; /* guards what follows */
    bool stopping;
    relay traffic;
};

static const char *first_of(const char *conninfo, const char *keyword) {
    const char *const list = support_conninfo_value(conninfo, keyword);
    return format("%.*s", (int)strcspn(list, ","), list);
}

static void find_server(relay *traffic, const char *conninfo) {
    const char *const hostaddr = first_of(conninfo, "hostaddr");
    const char *const host = hostaddr[0] != '\0' ? hostaddr : first_of(conninfo, "host");
    const char *const port = first_of(conninfo, "port");
    if (host[0] == '/') {
        struct sockaddr_un address = {.sun_family = AF_UNIX};
        snprintf(address.sun_path, sizeof address.sun_path, "%s/.s.PGSQL.%s", host, port);
        traffic->server_address_size = sizeof address;
        memcpy(&traffic->server_address, &address, sizeof address);
        return;
    }
    struct addrinfo *found = NULL;
    const int error =
        getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (error != 0 || found == NULL) {
        support_fail("the proxy cannot find \"%s\": %s", host, gai_strerror(error));
    }
    /* "localhost" may give ::1 first, where throwaway servers do not listen. */
    const struct addrinfo *chosen = found;
    for (const struct addrinfo *entry = found; entry != NULL; entry = entry->ai_next) {
        chosen = chosen->ai_family != AF_INET && entry->ai_family == AF_INET ? entry : chosen;
    }
    traffic->server_address_size = chosen->ai_addrlen;
    memcpy(&traffic->server_address, chosen->ai_addr, chosen->ai_addrlen);
    freeaddrinfo(found);
}

static const char *redirect(const char *conninfo, int port) {
    const char *const sslmode = support_conninfo_value(conninfo, "sslmode");
    const bool wants_tls = strcmp(sslmode, "require") == 0 || strstr(sslmode, "verify") != NULL;
    const char *const changes[][2] = {{"host", "127.0.0.1"},
                                      {"hostaddr", ""},
                                      {"port", format("%d", port)},
                                      {"gssencmode", "disable"},
                                      {"sslmode", wants_tls ? sslmode : "disable"}};
    for (int i = 0; i < COUNT_OF(changes); i++) {
        conninfo = support_conninfo_with(conninfo, changes[i][0], changes[i][1]);
    }
    return conninfo;
}

static void *forward(void *argument) {
    proxy *const link = argument;
    for (bool stopping = false; !stopping;) {
        struct epoll_event events[EVENT_BATCH];
        const int count = epoll_wait(link->traffic.epoll_fd, events, EVENT_BATCH, -1);
        pthread_mutex_lock(&link->lock);
        relay_handle(&link->traffic, events, count);
        stopping = link->stopping;
        pthread_mutex_unlock(&link->lock);
    }
    sem_post(&link->stopped);
    return NULL;
}

proxy *proxy_create(const char *conninfo) {
    proxy *const link = support_lasting(sizeof *link);
    link->owner = getpid();
    find_server(&link->traffic, conninfo);
    link->port = relay_open(&link->traffic);
    link->conninfo = redirect(conninfo, link->port);
    pthread_mutex_init(&link->lock, NULL);
    sem_init(&link->stopped, 0, 0);

    /* Signals are for the code under test. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    errno = pthread_create(&thread, NULL, forward, link);
    support_require(errno == 0, "the proxy's thread");
    pthread_detach(thread); /* TSan kills a forked child that reuses a joinable thread's id */
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return link;
}

const char *proxy_conninfo(const proxy *link) {
    return link->conninfo;
}

int proxy_port(const proxy *link) {
    return link->port;
}

/* What reached the proxy before a control is treated by the rules that held before it. */
static relay *enter(proxy *link) {
    if (getpid() != link->owner) {
        support_fail("only the process that created a proxy can control it");
    }
    pthread_mutex_lock(&link->lock);
    relay_catch_up(&link->traffic);
    return &link->traffic;
}

static void leave(proxy *link) {
    pthread_mutex_unlock(&link->lock);
}

proxy_counts proxy_count(proxy *link) {
    const proxy_counts counts = enter(link)->counts;
    leave(link);
    return counts;
}

void proxy_delay_replies(proxy *link, int delay_us) {
    enter(link)->reply_delay_ns = (int64_t)delay_us * NS_PER_US;
    leave(link);
}

void proxy_delay_connects(proxy *link, int delay_ms) {
    enter(link)->connect_delay_ns = (int64_t)delay_ms * NS_PER_MS;
    leave(link);
}

void proxy_stall(proxy *link, bool stalled) {
    relay *const traffic = enter(link);
    traffic->stalled = stalled;
    if (!stalled) {
        relay_release_held(traffic);
    }
    leave(link);
}

void proxy_stall_next(proxy *link, int count) {
    enter(link)->stall_next = count;
    leave(link);
}

void proxy_stall_oldest(proxy *link) {
    relay_hold_oldest(enter(link));
    leave(link);
}

void proxy_refuse(proxy *link, bool refusing) {
    enter(link)->refusing = refusing;
    leave(link);
}

void proxy_reset_all(proxy *link) {
    relay_reset_all(enter(link));
    leave(link);
}

void proxy_cut_reply(proxy *link, const char *marker, size_t reply_bytes) {
    relay *const traffic = enter(link);
    if (snprintf(traffic->cut_marker, RELAY_MARKER_LIMIT, "%s", marker) >= RELAY_MARKER_LIMIT) {
        support_fail("too long for a marker: %s", marker);
    }
    traffic->cut_reply_bytes = reply_bytes;
    leave(link);
}

void proxy_destroy(proxy *link) {
    relay_wake_at(enter(link), now_ns());
    link->stopping = true;
    leave(link);
    TEMP_FAILURE_RETRY(sem_wait(&link->stopped));
    relay_close(&link->traffic);
    pthread_mutex_destroy(&link->lock);
}
