/* /metrics, as Prometheus text. No label takes its value from a client. */
#include <inttypes.h>

#include "daemon/http/reply_file.h"
#include "daemon/routes/routes.h"

/* NULL for an index that no route has. */
static const char *route_label(size_t k)
{
    if (k == ROUTE_S3)
        return "s3";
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
    declare(out, "sent_bytes_total", "counter", "Bytes of reply bodies, as they leave.");
    write_by_route(out, metrics, write_sent);
    declare(out, "aborted_requests_total", "counter", "Requests that did not finish.");
    write_by_route(out, metrics, write_aborted);
}

struct device_metric {
    const char *name, *type, *help;
    uint64_t value;
};

/* The metric in that row of the table, for one device. After the last row, all zeros. */
static struct device_metric device_metric(struct server *server, const struct device *device,
                                          size_t row)
{
    const struct progress progress = server_progress(server, device);
    const struct device_metric table[] = {
        {"device_up", "gauge", "0 once the device needs a restart.", device->lost ? 0 : 1},
        {"generated_bytes_total", "counter", "Bytes made for replies and buffers.",
         device->generated_bytes},
        {"queue_depth", "gauge", "Fills and other work, running or waiting their turn.",
         progress.begun - progress.ended},
        {"shared_bytes", "gauge", "Memory in shared buffers.",
         *server_shared_bytes(server, device)},
        {"max_shared_bytes", "gauge", "The budget for shared buffers.",
         server_budget(server, device)},
        {0},
    };
    return table[row];
}

static void write_devices(FILE *out, struct server *server)
{
    for (size_t row = 0;; row++) {
        for (size_t k = 0; k < server->engine.device_count; k++) {
            const struct device *device = server->engine.devices[k];
            const struct device_metric metric = device_metric(server, device, row);
            if (!metric.name)
                return;
            if (k == 0)
                declare(out, metric.name, metric.type, metric.help);
            fprintf(out, "tensorwell_%s{device=\"%s\"} %" PRIu64 "\n", metric.name, device->name,
                    metric.value);
        }
    }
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
