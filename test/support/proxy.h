/* A loopback TCP proxy that injects faults. Any thread may control it. */
#ifndef SUPPORT_PROXY_H
#define SUPPORT_PROXY_H

#include <stdbool.h>
#include <stddef.h>

typedef struct proxy proxy;

typedef struct {
    int accepted; /* sessions, refused ones included; cancel requests are counted apart */
    int cancels;
    int open; /* sessions whose client has not closed */
    int most_open;
    size_t sent;     /* bytes from clients */
    int round_trips; /* times that a client spoke after hearing from the server */
} proxy_counts;

/* Forwards to the server that `conninfo` names. */
proxy *proxy_create(const char *conninfo);
/* `conninfo` in keyword form, aimed at the proxy, without TLS unless it asked for it. */
const char *proxy_conninfo(const proxy *link);
int proxy_port(const proxy *link);
proxy_counts proxy_count(proxy *link);

/* Each control has taken effect when it returns. */
void proxy_delay_replies(proxy *link, int delay_us);
void proxy_delay_connects(proxy *link, int delay_ms);
/* Holds all bytes and closes, both ways, on present and future connections. */
void proxy_stall(proxy *link, bool stalled);
/* Holds only the next `count` new connections, or only the oldest open one, until unstalled. */
void proxy_stall_next(proxy *link, int count);
void proxy_stall_oldest(proxy *link);
/* Resets new connections as soon as they are accepted. */
void proxy_refuse(proxy *link, bool refusing);
void proxy_reset_all(proxy *link);
/* Once: passes on a request holding `marker`, then `reply_bytes` of its reply, and resets. */
void proxy_cut_reply(proxy *link, const char *marker, size_t reply_bytes);
void proxy_destroy(proxy *link);

#endif
