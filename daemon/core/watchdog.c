#include "daemon/core/watchdog.h"

#include <systemd/sd-daemon.h>

void watchdog_init(struct watchdog *watchdog)
{
    uint64_t timeout_us = 0;
    *watchdog = (struct watchdog){0};
    if (sd_watchdog_enabled(0, &timeout_us) > 0)
        watchdog->period_s = (double)timeout_us * 1e-6 / 4;
}

void watchdog_tick(struct watchdog *watchdog, const struct server *server, double now)
{
    const struct engine *engine = &server->engine;
    if (watchdog->period_s == 0 || now < watchdog->next_ping)
        return;
    /* Skip the ping if a device was busy at the last ping, and has finished nothing since. */
    for (size_t k = 0; k < engine->device_count; k++) {
        const struct progress before = watchdog->at_last_ping[k];
        if (before.begun > before.ended &&
            server_progress(server, engine->devices[k]).ended == before.ended)
            return;
    }
    for (size_t k = 0; k < engine->device_count; k++)
        watchdog->at_last_ping[k] = server_progress(server, engine->devices[k]);
    sd_notify(0, "WATCHDOG=1");
    watchdog->next_ping = now + watchdog->period_s;
}
