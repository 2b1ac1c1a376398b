/* /metrics, as Prometheus text. No label takes its value from a client. */
#include <inttypes.h>

#include "daemon/http/reply_output.h"
#include "daemon/routes/routes.h"

/* NULL for a place that no route has. */
static const char *route_label(size_t k)
{
    if (k == ROUTE_SHARE)
        return "share";
    if (k == ROUTE_UNKNOWN)
        return "unknown";
    const struct route *route = routes;
    while (route->path && route < routes + k)
        route++;
    return route->path;
}

static void declare(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP tensorwell_%s %s\n# TYPE tensorwell_%s %s\n", name, help, name, type);
}

static void write_statuses(FILE *out, const char *label, const struct route_metrics *route)
{
    for (unsigned status = 0; status < MAX_STATUS; status++)
        if (route->by_status[status] > 0)
            fprintf(out, "tensorwell_requests_total{route=\"%s\",status=\"%u\"} %" PRIu64 "\n",
                    label, status, route->by_status[status]);
}

static void write_latencies(FILE *out, const char *label, const struct route_metrics *route)
{
    const char *name = "tensorwell_request_duration_seconds";
    uint64_t count = 0;
    for (size_t k = 0; k < LATENCY_BUCKETS; k++) {
        count += route->by_latency[k];
        fprintf(out, "%s_bucket{route=\"%s\",le=\"%s\"} %" PRIu64 "\n", name, label,
                k + 1 < LATENCY_BUCKETS ? real_digits(latency_bounds[k]).text : "+Inf", count);
    }
    fprintf(out, "%s_sum{route=\"%s\"} %.9f\n", name, label, (double)route->nanoseconds * 1e-9);
    fprintf(out, "%s_count{route=\"%s\"} %" PRIu64 "\n", name, label, count);
}

static void write_sent(FILE *out, const char *label, const struct route_metrics *route)
{
    fprintf(out, "tensorwell_sent_bytes_total{route=\"%s\"} %" PRIu64 "\n", label,
            route->sent_bytes);
}

static void write_aborted(FILE *out, const char *label, const struct route_metrics *route)
{
    fprintf(out, "tensorwell_aborted_requests_total{route=\"%s\"} %" PRIu64 "\n", label,
            route->aborted);
}

static void write_by_route(FILE *out, const struct metrics *metrics,
                           void (*write)(FILE *, const char *, const struct route_metrics *))
{
    for (size_t k = 0; k < MAX_ROUTES; k++)
        if (route_label(k))
            write(out, route_label(k), &metrics->routes[k]);
}

static void write_routes(FILE *out, const struct metrics *metrics)
{
    declare(out, "requests_total", "counter", "Requests; status 0 got no reply.");
    write_by_route(out, metrics, write_statuses);
    declare(out, "request_duration_seconds", "histogram", "First line to last byte.");
    write_by_route(out, metrics, write_latencies);
    declare(out, "sent_bytes_total", "counter", "Bytes of reply bodies.");
    write_by_route(out, metrics, write_sent);
    declare(out, "aborted_requests_total", "counter", "Requests that did not finish.");
    write_by_route(out, metrics, write_aborted);
}

static uint64_t is_up(struct server *server, const struct device *device)
{
    (void)server;
    return device->lost ? 0 : 1;
}

static uint64_t generated_bytes(struct server *server, const struct device *device)
{
    (void)server;
    return device->generated_bytes;
}

static uint64_t queue_depth(struct server *server, const struct device *device)
{
    const struct progress progress = server_progress(server, device);
    return progress.begun - progress.ended;
}

static uint64_t shared_bytes(struct server *server, const struct device *device)
{
    return *server_shared_bytes(server, device);
}

static uint64_t max_shared_bytes(struct server *server, const struct device *device)
{
    return server_budget(server, device);
}

static void write_by_device(FILE *out, struct server *server, const char *name, const char *type,
                            const char *help,
                            uint64_t (*value)(struct server *, const struct device *))
{
    declare(out, name, type, help);
    for (size_t k = 0; k < server->engine.device_count; k++) {
        const struct device *device = server->engine.devices[k];
        fprintf(out, "tensorwell_%s{device=\"%s\"} %" PRIu64 "\n", name, device->name,
                value(server, device));
    }
}

static void write_devices(FILE *out, struct server *server)
{
    write_by_device(out, server, "device_up", "gauge", "0 once the device needs a restart.", is_up);
    write_by_device(out, server, "generated_bytes_total", "counter",
                    "Bytes made for replies and buffers.", generated_bytes);
    write_by_device(out, server, "queue_depth", "gauge",
                    "Fills and other work, running or waiting their turn.", queue_depth);
    write_by_device(out, server, "shared_bytes", "gauge", "Memory in shared buffers.",
                    shared_bytes);
    write_by_device(out, server, "max_shared_bytes", "gauge", "The budget for shared buffers.",
                    max_shared_bytes);
}

static void write_gauge(FILE *out, const char *name, const char *help, size_t value)
{
    declare(out, name, "gauge", help);
    fprintf(out, "tensorwell_%s %zu\n", name, value);
}

bool route_metrics(struct exchange *exchange, struct error *error)
{
    struct server *server = exchange->server;
    struct buffer text;
    if (!buffer_open(&text, error))
        return false;
    write_routes(text.file, &server->metrics);
    write_devices(text.file, server);
    write_gauge(text.file, "http_connections", "Open HTTP connections.", server->http_connections);
    write_gauge(text.file, "requests_in_flight", "Requests begun, not ended.", server->in_flight);
    write_gauge(text.file, "shared_buffers", "Shared buffers.", server->buffer_count);
    write_gauge(text.file, "working_bytes", "Memory that requests are charged for.",
                server->scheduler.memory_used);
    declare(text.file, "build_info", "gauge", "The version.");
    fputs("tensorwell_build_info{version=\"" TENSORWELL_VERSION "\"} 1\n", text.file);
    return buffer_finish(&text, error) &&
           reply_text(exchange, "text/plain; version=0.0.4", text.data, text.length, error);
}
