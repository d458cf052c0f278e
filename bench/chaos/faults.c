#include "faults.h"

#include "basics.h"
#include "tellers.h"

#include <err.h>
#include <stdio.h>

enum { VOLLEY = 6, VOLLEY_GAP_MS = 60 };

static void kill_backends(victim *target) {
    for (int shot = 0; shot < VOLLEY; shot++) {
        cluster_sql(target->servers->primary.server,
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                    "WHERE application_name = '" SITE_APPLICATION "' AND random() < 0.5");
        pause_ms(VOLLEY_GAP_MS);
    }
}

static void reset_links(victim *target) {
    for (int shot = 0; shot < VOLLEY; shot++) {
        proxy_reset_all(target->servers->primary.link);
        pause_ms(VOLLEY_GAP_MS);
    }
}

static void cut_commit_replies(victim *target) {
    for (int shot = 0; shot < 2 * VOLLEY; shot++) {
        proxy_cut_reply(target->servers->primary.link, "COMMIT", (size_t)roll(&target->luck, 40));
        pause_ms(VOLLEY_GAP_MS);
    }
}

/* Longer than the tellers' deadline, so that leases are revoked with requests still in flight. */
static void stall_network(victim *target) {
    proxy_stall(target->servers->primary.link, true);
    pause_ms(TELLER_DEADLINE_MS + 200 + roll(&target->luck, 1500));
    proxy_stall(target->servers->primary.link, false);
}

static void refuse_connections(victim *target) {
    proxy_refuse(target->servers->primary.link, true);
    proxy_reset_all(target->servers->primary.link);
    pause_ms(200 + roll(&target->luck, 1500));
    proxy_refuse(target->servers->primary.link, false);
}

static void restart_server(victim *target) {
    cluster_stop(target->servers->primary.server, STOP_FAST);
    cluster_start(target->servers->primary.server);
}

static void crash_server(victim *target) {
    cluster_stop(target->servers->primary.server, STOP_IMMEDIATE);
    cluster_start(target->servers->primary.server);
}

static void crash_and_promote(victim *target) {
    site_synchronise(target->servers);
    cluster_stop(target->servers->primary.server, STOP_IMMEDIATE);
    site_promote(target->servers);
}

static void rebuild_standby(victim *target) {
    cluster_follow(target->servers->standby.server, target->servers->primary.server);
}

/* The old primary stays up and keeps its connections: only the pool can end them. */
static void demote_and_promote(victim *target) {
    site_synchronise(target->servers);
    cluster *old = target->servers->primary.server;
    cluster_sql(old, "ALTER SYSTEM SET default_transaction_read_only = on");
    cluster_sql(old, "SELECT pg_reload_conf()");
    site_promote(target->servers);
}

static void stop_and_rebuild_standby(victim *target) {
    cluster_stop(target->servers->standby.server, STOP_IMMEDIATE);
    rebuild_standby(target);
}

static void resize(pqpool *pool, int max_size) {
    char value[16];
    snprintf(value, sizeof value, "%d", max_size);
    pqpool_error error;
    if (pqpool_set(pool, "max_size", value, &error) != PQPOOL_OK) {
        errx(EXIT_FAILURE, "%s", error.message);
    }
}

static void operate_pool(victim *target) {
    resize(target->pool, 1);
    pause_ms(150);
    pqpool_suspend(target->pool);
    resize(target->pool, target->max_size);
    pause_ms(150);
    pqpool_resume(target->pool);
    pqpool_recycle(target->pool);
}

static const fault FAULTS[FAULT_KINDS] = {
    {"kill backends", kill_backends, NULL},
    {"reset links", reset_links, NULL},
    {"cut commit replies", cut_commit_replies, NULL},
    {"stall network", stall_network, NULL},
    {"refuse connections", refuse_connections, NULL},
    {"restart server", restart_server, NULL},
    {"crash server", crash_server, NULL},
    {"crash, fail over", crash_and_promote, rebuild_standby},
    {"demote, fail over", demote_and_promote, stop_and_rebuild_standby},
    {"resize and recycle", operate_pool, NULL},
};

void faults_shuffle(fault deck[FAULT_KINDS], dice *luck) {
    for (int dealt = 0; dealt < FAULT_KINDS; dealt++) {
        const int place = roll(luck, dealt + 1);
        if (place != dealt) {
            deck[dealt] = deck[place];
        }
        deck[place] = FAULTS[dealt];
    }
}
