/* The record of finished requests. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "daemon/core/listener.h"

#define MAX_ROUTES 15             /* rows of the route table; the last three places are these: */
#define ROUTE_S3 (MAX_ROUTES - 3) /* --s3-listen */
#define ROUTE_SHARE (MAX_ROUTES - 2)
#define ROUTE_UNKNOWN (MAX_ROUTES - 1)
#define MAX_STATUS 600
#define LATENCY_BUCKETS 12

extern const double latency_bounds[LATENCY_BUCKETS]; /* seconds; the last is infinite */

struct metrics {
    struct route_metrics {
        _Atomic uint64_t by_status[MAX_STATUS], by_latency[LATENCY_BUCKETS];
        _Atomic uint64_t nanoseconds, sent_bytes, aborted;
    } routes[MAX_ROUTES];
};

struct outcome {
    unsigned route;
    struct address_text peer;
    const char *method, *target; /* as the client sent them */
    const char *range;           /* the Range header; NULL or empty for none */
    unsigned status;             /* 0 if the request got no reply */
    uint64_t sent_bytes;
    bool complete;
    double started;
};

struct server;

/* Counts the request, whose bytes are counted already, and logs it if the options say so. */
void metrics_record(struct server *server, const struct outcome *outcome);
