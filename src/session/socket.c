#include "session/socket.h"

#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

socket_id socket_identify(int fd) {
    /* Not fstat: ThreadSanitizer would report the race with libpq's close that this exists to
     * detect. */
    struct statx about;
    const bool found = fd >= 0 &&
                       statx(fd, "", AT_EMPTY_PATH, STATX_TYPE | STATX_INO, &about) == 0 &&
                       S_ISSOCK(about.stx_mode);
    return (socket_id){fd, found ? about.stx_ino : 0};
}

bool socket_is_open(socket_id socket) {
    return socket.inode != 0 && socket_identify(socket.fd).inode == socket.inode;
}

int socket_wait(int fd, short events, nanos deadline) {
    struct pollfd watched = {.fd = fd, .events = events};
    int ready;
    do {
        const struct timespec left = to_timespec(deadline ? max_of(deadline - clock_now(), 0) : 0);
        ready = ppoll(&watched, 1, &left, NULL);
    } while (ready < 0 && errno == EINTR);
    return ready < 0 ? POLLERR : watched.revents;
}

void socket_cut(socket_id socket) {
    /* Looked at first too, as closing a duplicate of someone's file would drop their locks. */
    if (!socket_is_open(socket)) {
        return;
    }
    const int copy = fcntl(socket.fd, F_DUPFD_CLOEXEC, 0);
    /* With no descriptor to spare, a promise of a deadline outweighs a microsecond's race. */
    const socket_id target = {copy >= 0 ? copy : socket.fd, socket.inode};
    if (socket_is_open(target)) {
        shutdown(target.fd, SHUT_RDWR);
    }
    if (copy >= 0) {
        close(copy);
    }
}

static struct tcp_info tcp_info_of(socket_id socket) {
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    getsockopt(socket.fd, IPPROTO_TCP, TCP_INFO, &info, &size);
    return info;
}

static int64_t tcp_setting(socket_id socket, int name) {
    int value = 0;
    socklen_t size = sizeof value;
    getsockopt(socket.fd, IPPROTO_TCP, name, &value, &size);
    return value;
}

bool socket_is_black_holed(socket_id socket) {
    /* A server that is merely busy still acknowledges, which keeps both of these at 0 or 1. */
    const struct tcp_info info = tcp_info_of(socket);
    if (info.tcpi_retransmits < 2 && info.tcpi_probes < 2) {
        return false;
    }
    const int64_t allowed_s = tcp_setting(socket, TCP_KEEPIDLE) +
                              tcp_setting(socket, TCP_KEEPINTVL) * tcp_setting(socket, TCP_KEEPCNT);
    return info.tcpi_last_ack_recv >= allowed_s * 1000 && socket_is_open(socket);
}

uint64_t socket_bytes_sent(socket_id socket) {
    return tcp_info_of(socket).tcpi_bytes_acked;
}
