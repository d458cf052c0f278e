#include "pool/dial.h"

#include "base/fork_guard.h"
#include "session/watch.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <string.h>

/* A host that was silent last time is not given as long to prove it again. */
#define STALL_AGAIN_AFTER (500 * MILLISECOND)
#define SECOND_THOUGHTS (100 * MILLISECOND)

enum { MOST_ADDRESSES = 16, ADDRESS_SIZE = 64 };

typedef struct {
    char texts[MOST_ADDRESSES][ADDRESS_SIZE];
    size_t count;
} address_list;

/* The try at one host. */
typedef struct {
    dialer *dialer;
    const route_stop *stop;
    host_outcome known; /* from earlier tries */
    bool patient;       /* this address gets its whole connect_timeout */
    bool alternatives;  /* there are more hosts or addresses after this one */
    host_outcome outcome;
    pqpool_error cause;
} visit;

static bool note_progress(dialer *self, attempt_phase phase, socket_id socket) {
    pqpool *const pool = self->job.pool;
    pool_lock(pool);
    self->socket = socket;
    self->dismissed = !growth_progress(&pool->core, &self->attempt, phase, clock_now());
    pool_unlock(pool);
    return !self->dismissed;
}

bool dial_progress(dialer *self, attempt_phase phase) {
    return note_progress(self, phase, (socket_id){0});
}

/* libpq would look the name up too, but then one silent address would hide all the others. */
static void resolve(visit *trip, address_list *addresses) {
    const route_stop *const stop = trip->stop;
    if (*stop->hostaddr || !*stop->host || *stop->host == '/' || *stop->host == '@') {
        text_append(addresses->texts[addresses->count++], ADDRESS_SIZE, "%s", stop->hostaddr);
        return;
    }
    struct addrinfo *found = NULL;
    fork_hold_off();
    const int failure =
        getaddrinfo(stop->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    fork_allow();
    /* This stands only if no address is usable. */
    error_set(&trip->cause, PQPOOL_EUNAVAILABLE, "%s: cannot look up the host: %s", stop->name,
              gai_strerror(failure ? failure : EAI_NONAME));
    if (failure) {
        return;
    }
    for (const struct addrinfo *each = found; each && addresses->count < MOST_ADDRESSES;
         each = each->ai_next) {
        addresses->count +=
            getnameinfo(each->ai_addr, each->ai_addrlen, addresses->texts[addresses->count],
                        ADDRESS_SIZE, NULL, 0, NI_NUMERICHOST) == 0;
    }
    freeaddrinfo(found);
}

static void report_stall(visit *trip, const PGconn *conn) {
    dialer *const self = trip->dialer;
    pqpool *const pool = self->job.pool;
    pool_lock(pool);
    const nanos now = clock_now();
    pool->stalls++;
    growth_stall(&pool->core, &self->attempt, now);
    /* An unanswered SYN is no sign of a slow server, and a new one gets through sooner. */
    trip->patient =
        trip->patient || ((trip->known == HOST_SILENT || trip->known == HOST_ANSWERED_SLOWLY) &&
                          PQstatus(conn) != CONNECTION_STARTED &&
                          hosts_claim_patience(&pool->core.hosts, trip->stop->name, now));
    self->attempt.set_aside = trip->patient && self->route.count > 1;
    core_consider_growth(&pool->core);
    pool_unlock(pool);
}

/* Otherwise a silent try is kept up only while it stands in no other's way. */
static bool worth_waiting_for(const visit *trip) {
    pqpool *const pool = trip->dialer->job.pool;
    pool_lock(pool);
    const bool room = growth_has_room(&pool->core);
    const bool others_got_through =
        hosts_outcome(&pool->core.hosts, trip->stop->name, clock_now()) == HOST_ANSWERED;
    pool_unlock(pool);
    return (trip->patient && !others_got_through) || (room && !trip->alternatives);
}

static bool await_socket(visit *trip, const PGconn *conn, short events) {
    const nanos deadline = trip->dialer->deadline;
    const nanos began = clock_now();
    const nanos allowance = trip->known == HOST_SILENT ? STALL_AGAIN_AFTER : STALL_AFTER;
    if (socket_wait(PQsocket(conn), events, min_of(began + allowance, deadline))) {
        return true;
    }
    report_stall(trip, conn);
    while (clock_now() < deadline && worth_waiting_for(trip)) {
        if (socket_wait(PQsocket(conn), events, min_of(clock_now() + SECOND_THOUGHTS, deadline))) {
            trip->outcome = HOST_ANSWERED_SLOWLY;
            return true;
        }
    }
    trip->outcome = HOST_SILENT;
    error_set(&trip->cause, PQPOOL_EUNAVAILABLE, "%s: no answer from the server in %s%s",
              trip->stop->name, format_duration(clock_now() - began).text,
              clock_now() < deadline ? "" : " (connect_timeout)");
    return false;
}

static void on_login_message(void *argument, const PGresult *notice) {
    const visit *const trip = argument;
    log_server_message(&trip->dialer->job.pool->context.log, trip->stop->name, notice);
}

static PGconn *handshake(visit *trip, const char *address) {
    dialer *const self = trip->dialer;
    const nanos timeout =
        self->route.timeout ? self->route.timeout : self->job.pool->config.options.connect_timeout;
    self->deadline = clock_now() + timeout;
    trip->outcome = HOST_ANSWERED;
    trip->patient = false;
    PGconn *conn = NULL;
    PQnoticeReceiver libpq_receiver = NULL;
    int dial_errno = 0;
    PostgresPollingStatusType step = PGRES_POLLING_WRITING;
    do {
        /* libpq and OpenSSL take global locks here, and may replace the socket. */
        fork_hold_off();
        if (conn) {
            step = PQconnectPoll(conn);
        } else {
            conn = route_dial(&self->route, trip->stop, address);
            dial_errno = errno;
            libpq_receiver = PQsetNoticeReceiver(conn, on_login_message, trip);
        }
        note_progress(self, PHASE_DIALING, socket_identify(PQsocket(conn)));
        fork_allow();
        if (PQstatus(conn) == CONNECTION_BAD) {
            trip->outcome = HOST_FAILED;
            route_explain(conn, trip->stop, dial_errno, &trip->cause);
            break;
        }
        if (step == PGRES_POLLING_OK && !self->dismissed) {
            PQsetErrorVerbosity(conn, PQERRORS_DEFAULT);
            PQsetNoticeReceiver(conn, libpq_receiver, NULL);
            return conn;
        }
    } while (!self->dismissed &&
             await_socket(trip, conn, step == PGRES_POLLING_READING ? POLLIN : POLLOUT));
    PQfinish(conn);
    return NULL;
}

static PGconn *visit_stop(visit *trip, bool more_stops) {
    dialer *const self = trip->dialer;
    pqpool *const pool = self->job.pool;
    const char *const name = trip->stop->name;
    pool_lock(pool);
    self->dismissed = !growth_progress(&pool->core, &self->attempt, PHASE_PREPARING, clock_now());
    memcpy(self->attempt.host, name, HOST_SIZE);
    trip->known = hosts_outcome(&pool->core.hosts, name, clock_now());
    const bool may_dial = !self->dismissed && growth_may_dial(&pool->core, &self->attempt);
    const uint64_t first_address = pool->stalls; /* so that a silent one does not stay first */
    pool_unlock(pool);

    if (!may_dial) {
        error_set(&trip->cause, PQPOOL_EUNAVAILABLE, "%s: no answer from the server", name);
        return NULL;
    }
    address_list addresses = {0};
    resolve(trip, &addresses);
    PGconn *conn = NULL;
    bool try_next = true;
    for (size_t i = 0; i < addresses.count && try_next && dial_progress(self, PHASE_DIALING); i++) {
        trip->alternatives = more_stops || i + 1 < addresses.count;
        conn = handshake(trip, addresses.texts[(first_address + i) % addresses.count]);
        try_next = !conn && trip->cause.status == PQPOOL_EUNAVAILABLE;
    }
    pool_lock(pool);
    /* Silence was noted when it began; by now other tries may know better. */
    if (!self->dismissed && trip->outcome != HOST_SILENT &&
        !(trip->stop->optional_role && trip->outcome == HOST_FAILED)) {
        hosts_note(&pool->core.hosts, name, trip->outcome, clock_now());
    }
    self->attempt.heard_at = clock_now();
    pool_unlock(pool);
    return conn;
}

PGconn *dial(dialer *self) {
    pqpool *const pool = self->job.pool;
    route *const plan = &self->route;
    pool_lock(pool);
    const nanos now = clock_now();
    for (size_t i = 0; i < plan->count; i++) {
        plan->stops[i].penalty = hosts_penalty(&pool->core.hosts, plan->stops[i].name, now);
    }
    pool_unlock(pool);
    route_sort(plan);

    for (size_t i = 0; i < plan->count && !self->dismissed; i++) {
        visit trip = {.dialer = self, .stop = &plan->stops[i], .outcome = HOST_FAILED};
        PGconn *const conn = visit_stop(&trip, i + 1 < plan->count);
        if (conn) {
            return conn;
        }
        /* As in libpq, a refused login is not taken to the other hosts. */
        if (trip.cause.status != PQPOOL_EUNAVAILABLE) {
            self->cause = trip.cause;
            break;
        }
        if (i == 0) {
            self->cause = trip.cause;
        } else {
            error_append(&self->cause, "; %s", trip.cause.message);
        }
    }
    return NULL;
}
