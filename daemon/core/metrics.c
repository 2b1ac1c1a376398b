#include "daemon/core/metrics.h"

#include <math.h>

#include "daemon/core/request_log.h"
#include "daemon/core/server.h"
#include "kernels/base/clock.h"

const double latency_bounds[LATENCY_BUCKETS] = {0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025,
                                                0.1,    0.25,    1,     10,     100,  INFINITY};

void metrics_record(struct server *server, const struct outcome *outcome)
{
    struct route_metrics *route = &server->metrics.routes[outcome->route];
    const double seconds = seconds_now() - outcome->started;
    size_t bucket = 0;
    while (seconds > latency_bounds[bucket])
        bucket++;
    route->by_status[outcome->status]++;
    route->by_latency[bucket]++;
    route->nanoseconds += (uint64_t)(seconds * 1e9);
    if (!outcome->complete)
        route->aborted++;
    if (server->options.log_requests)
        request_log(outcome, seconds);
}
