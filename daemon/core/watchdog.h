/* systemd's watchdog. For the main thread only. */
#pragma once

#include "daemon/core/server.h"

struct watchdog {
    double period_s; /* 0 if nobody watches */
    double next_ping;
    struct progress at_last_ping[1 + MAX_GPUS]; /* of each device */
};

void watchdog_init(struct watchdog *watchdog);
/* Pings systemd if it is time, and no device hangs. */
void watchdog_tick(struct watchdog *watchdog, const struct server *server, double now);
