#include "daemon/core/metrics.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/core/server.h"
#include "kernels/base/clock.h"
#include "proto/wire/json_build.h"

const double latency_bounds[LATENCY_BUCKETS] = {0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025,
                                                0.1,    0.25,    1,     10,     100,  INFINITY};

/* In one write, and with an escape for DEL, the one control character that JSON lets through. */
static void write_line(const char *line)
{
    char *escaped = malloc(strlen(line) * strlen("\\u007F") + 1), *end = escaped;
    if (!escaped)
        return;
    for (const char *c = line; *c; c++) {
        if (*c == '\x7f')
            end = stpcpy(end, "\\u007F");
        else
            *end++ = *c;
    }
    fwrite(escaped, 1, (size_t)(end - escaped), stderr);
    free(escaped);
}

static void log_line(const struct outcome *outcome, double seconds)
{
    json_t *entry = json_pack(
        "{s:o, s:o, s:i, s:I, s:f, s:b}", "method", text_json(outcome->method), "target",
        text_json(outcome->target), "status", (int)outcome->status, "bytes",
        (json_int_t)outcome->sent_bytes, "seconds", seconds, "complete", outcome->complete);
    size_t length = 0;
    char *line =
        json_line(entry, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(4), &length);
    if (line)
        write_line(line);
    free(line);
    json_decref(entry);
}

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
    route->sent_bytes += outcome->sent_bytes;
    if (!outcome->complete)
        route->aborted++;
    if (server->options.log_requests)
        log_line(outcome, seconds);
}
