/* An HTTP request from its first line to the end of its reply: admission, the body, and the route.
 */
#include <stdlib.h>
#include <string.h>

#include "daemon/catalogue/manifest_cache.h"
#include "daemon/core/overload.h"
#include "daemon/http/cross_origin.h"
#include "daemon/http/framing.h"
#include "daemon/http/http.h"
#include "daemon/http/mhd_internals.h"
#include "kernels/base/clock.h"
#include "proto/spec/form.h"
#include "proto/wire/json.h"

/* How much of a refused body is read and dropped, so that a client that sends it all before
 * reading gets to see the refusal. */
#define MAX_DISCARDED_BYTES ((size_t)512 << 20) /* above the largest body that is taken */

struct transaction {
    struct exchange exchange;
    struct connections *connections;
    struct connection *connection;
    const struct route *route; /* the fallback, until a route is found */
    bool has_headers;
    bool within_limit; /* of connections */
    bool refused;      /* with `error`; the rest of its body is read and dropped */
    struct error error;
    char *body;
    size_t body_length, body_capacity, discarded;
    double started;
    struct address_text peer; /* only for the log */
    char method[16], range[128];
    /* The target as sent, since libmicrohttpd's decoding stops at a %00; then the decoded path. */
    char target[];
};

/* What a body counts against MAX_UPLOAD_BYTES. A spec is small enough to be free, and spare
 * capacity takes no memory until it is written. */
static size_t upload_charge(size_t body_length)
{
    return body_length > MAX_BODY_BYTES ? body_length : 0;
}

static void drop_body(struct transaction *t)
{
    t->exchange.server->upload_bytes -= upload_charge(t->body_length);
    t->exchange.body = text_of("");
    free(t->body);
    t->body = NULL;
    t->body_length = t->body_capacity = 0;
}

/* For a request that has not fully arrived, and will not be read to its end. */
static void refuse_early(struct transaction *t)
{
    if (!connection_reply(t->connections, t->connection))
        return;
    t->exchange.pending_bytes =
        mhd_reply_early(t->exchange.connection, t->route->error_form, &t->error);
    t->exchange.status = t->error.status;
    t->exchange.was_sent = true;
}

static bool is_wanted(void *context, struct error *error)
{
    struct exchange *exchange = context;
    if (!server_wants_work(exchange->server, error))
        return false;
    return !disconnect_detect(&exchange->disconnect, exchange->connection) ||
           fail(error, STATUS_BUSY, "the client has left");
}

static void split_target(struct exchange *exchange, const char *target)
{
    struct text rest = text_of(target), path;
    text_split(&rest, "?", &path);
    exchange->query = rest.data ? rest : text_of("");
    if (text_take_prefix(&path, "http://") || text_take_prefix(&path, "https://")) {
        struct text after_host = path, host; /* a proxy's form of the target */
        text_split(&after_host, "/", &host);
        path = (struct text){path.data + host.length, path.length - host.length};
    }
    exchange->sent_path = path;
}

static struct address_text peer_of(struct MHD_Connection *connection)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS);
    const struct sockaddr *address = info ? info->client_addr : NULL;
    return peer_text(mhd_socket(connection), address);
}

void *transaction_begin(void *context, const char *target, struct MHD_Connection *connection)
{
    const struct endpoint *endpoint = context;
    struct server *server = endpoint->connections->server;
    struct connection *own =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (!own || !target)
        return NULL;
    const size_t length = strlen(target);
    struct transaction *t = malloc(sizeof *t + 2 * (length + 1));
    if (!t)
        return NULL;
    *t = (struct transaction){
        .exchange = {.server = server,
                     .endpoint = endpoint,
                     .metrics_route = ROUTE_UNKNOWN,
                     .connection = connection,
                     .clock = own,
                     .body = text_of("")},
        .connections = endpoint->connections,
        .connection = own,
        .started = seconds_now(),
    };
    t->exchange.job = (struct job){
        .scheduler = &server->scheduler,
        .is_wanted = is_wanted,
        .context = &t->exchange,
    };
    if (server->options.log_requests)
        t->peer = peer_of(connection);
    memcpy(t->target, target, length + 1);
    split_target(&t->exchange, t->target);
    t->route = route_fallback(endpoint->routes, t->exchange.sent_path);
    t->within_limit = connection_begin(t->connections, own, t, t->route->error_form);
    server->in_flight++;
    if (!framing_target_fits(target, &t->error))
        refuse_early(t);
    return t;
}

static void finish(struct transaction *t, bool complete)
{
    struct exchange *exchange = &t->exchange;
    if (exchange->status == 0 && connection_expired(t->connections, t->connection))
        exchange->status = STATUS_TIMEOUT;
    if (complete || exchange->was_sent)
        exchange_count_sent(exchange);
    const struct outcome outcome = {
        .route = exchange->metrics_route,
        .peer = t->peer,
        .method = t->method,
        .target = t->target,
        .range = t->range,
        .status = exchange->status,
        .sent_bytes = exchange->sent_bytes,
        .complete = complete || exchange->was_sent,
        .started = t->started,
    };
    metrics_record(exchange->server, &outcome);
    file_close(exchange->file);
    manifest_cache_release(exchange->cached);
    folder_destroy(exchange->own_folder);
    job_finish(&exchange->job);
    connection_rest(t->connections, t->connection);
    drop_body(t);
    exchange->server->in_flight--;
    free(t);
}

void transaction_end(void *unused, struct MHD_Connection *connection, void **context,
                     enum MHD_RequestTerminationCode reason)
{
    (void)unused;
    (void)connection;
    if (*context)
        finish(*context, reason == MHD_REQUEST_TERMINATED_COMPLETED_OK);
    *context = NULL;
}

void transaction_abandon(struct connection *connection)
{
    struct transaction *t = connection_transaction(connection);
    if (t)
        finish(t, false);
}

static enum method method_of(const char *name)
{
    if (strcmp(name, "GET") == 0)
        return METHOD_GET;
    if (strcmp(name, "HEAD") == 0)
        return METHOD_HEAD;
    if (strcmp(name, "POST") == 0)
        return METHOD_POST;
    if (strcmp(name, "OPTIONS") == 0)
        return METHOD_OPTIONS;
    return METHOD_OTHER;
}

static bool find_route(struct transaction *t)
{
    struct exchange *exchange = &t->exchange;
    const struct endpoint *endpoint = exchange->endpoint;
    char *decoded = t->target + strlen(t->target) + 1;
    exchange->path.data = decoded;
    const struct route *found = NULL;
    if (percent_decode(exchange->sent_path, false, decoded, &exchange->path.length, &t->error))
        found = route_find(endpoint->routes, exchange->path, &t->error);
    if (found)
        exchange->metrics_route = endpoint->metrics_route ? endpoint->metrics_route
                                                          : (unsigned)(found - endpoint->routes);
    if (endpoint->stray_s3_route && (!found || text_equals(exchange->path, "/")) &&
        exchange_is_from_s3_client(exchange))
        found = endpoint->stray_s3_route;
    if (cross_origin_is_preflight(exchange))
        found = &preflight_route;
    if (found)
        t->route = found;
    return found != NULL;
}

static size_t max_body_bytes(const struct route *route)
{
    return route->max_body_bytes ? route->max_body_bytes : MAX_BODY_BYTES;
}

static bool fail_too_large(struct transaction *t)
{
    return fail(&t->error, STATUS_TOO_LARGE, "a body for %s may have at most %zu bytes",
                t->route->path, max_body_bytes(t->route));
}

static size_t declared_length(const struct exchange *exchange)
{
    const struct text length = exchange_header(exchange, "Content-Length");
    return length.data ? strtoull(length.data, NULL, 10) : 0;
}

/* All that can be decided from the headers. */
static bool admit(struct transaction *t)
{
    struct exchange *exchange = &t->exchange;
    const bool found = find_route(t);
    if (!t->route->takes_any_host && !cross_origin_check(exchange, &t->error))
        return false;
    const bool is_authorized = t->route->authorize ? t->route->authorize(exchange, &t->error)
                                                   : require_token(exchange, &t->error);
    if (!is_authorized || !found)
        return false;
    if (!t->within_limit && !t->route->never_busy)
        return fail(&t->error, STATUS_BUSY, "this server has its --max-connections of %u",
                    exchange->server->options.max_connections);
    if (!(t->route->methods & exchange->method))
        return fail(&t->error, STATUS_BAD_METHOD, "%s takes %s", t->route->path,
                    route_allows(t->route));
    return declared_length(exchange) <= max_body_bytes(t->route) || fail_too_large(t);
}

static bool take_body(struct transaction *t, const char *data, size_t length)
{
    struct server *server = t->exchange.server;
    const size_t most = max_body_bytes(t->route), total = t->body_length + length;
    if (total > most)
        return fail_too_large(t);
    if (total > t->body_capacity) {
        const size_t capacity = min_u64(2 * total, most);
        char *grown = realloc(t->body, capacity);
        if (!grown)
            return fail_memory(&t->error);
        t->body = grown;
        t->body_capacity = capacity;
    }
    const size_t more = upload_charge(total) - upload_charge(t->body_length);
    if (more > 0 && atomic_fetch_add(&server->upload_bytes, more) + more > MAX_UPLOAD_BYTES) {
        server->upload_bytes -= more;
        return fail(&t->error, STATUS_BUSY, "too many large manifests are arriving at once");
    }
    memcpy(t->body + t->body_length, data, length);
    t->body_length = total;
    return true;
}

static bool run_route(struct transaction *t)
{
    struct exchange *exchange = &t->exchange;
    job_enter(&exchange->job);
    const bool ok = t->route->handle(exchange, &t->error);
    job_leave();
    exchange->job.is_replying = true;
    disconnect_note_sending(&exchange->disconnect);
    return ok;
}

static void set_reply(struct transaction *t)
{
    struct exchange *exchange = &t->exchange;
    exchange->reply_error = t->route->reply_error ? t->route->reply_error : reply_problem;
    if (t->body_length > 0)
        exchange->body = (struct text){t->body, t->body_length};
    if (looks_like_json(exchange->body, true))
        exchange->is_protobuf = false;
    const bool handled = !t->refused && run_route(t);
    if (!handled && exchange->disconnect.has_left)
        exchange->status = 0;
    else if (!handled)
        exchange->reply_error(exchange, &t->error);
    if (!handled && t->error.status == STATUS_BUSY && !exchange->job.stopped)
        overload_log(&t->error);
    drop_body(t);
    if (exchange->status == STATUS_BAD_METHOD)
        reply_header(exchange, "Allow", route_allows(t->route));
    if (exchange->server->draining || !t->within_limit)
        reply_header(exchange, "Connection", "close");
    reply_header(exchange, "X-Content-Type-Options", "nosniff");
    cross_origin_add_headers(exchange);
}

static enum MHD_Result answer(struct transaction *t)
{
    struct exchange *exchange = &t->exchange;
    if (!connection_reply(t->connections, t->connection))
        return MHD_NO;
    set_reply(t);
    if (!exchange->response)
        return MHD_NO;
    connection_await_reader(t->connection, exchange->server);
    enum MHD_Result queued = MHD_NO;
    if (!exchange->incomplete)
        queued = MHD_queue_response(exchange->connection, exchange->status, exchange->response);
    MHD_destroy_response(exchange->response);
    return queued;
}

/* A reply from here closes the connection, with the body unread. */
static enum MHD_Result on_headers(struct transaction *t, const char *method, const char *version)
{
    struct exchange *exchange = &t->exchange;
    t->has_headers = true;
    exchange->disconnect.may_be_probed = strcmp(version, MHD_HTTP_VERSION_1_0) != 0;
    snprintf(t->method, sizeof t->method, "%s", method);
    const struct text range = exchange_header(exchange, "Range");
    if (range.data)
        snprintf(t->range, sizeof t->range, "%.*s", (int)range.length, range.data);
    if (!framing_head_fits(exchange->connection, &t->error)) {
        refuse_early(t);
        return MHD_NO;
    }
    exchange->method = method_of(method);
    exchange->is_protobuf =
        exchange->method == METHOD_POST && (exchange_has_type(exchange, "application/x-protobuf") ||
                                            exchange_has_type(exchange, "application/protobuf"));
    const bool framed =
        framing_check(exchange->connection, method, strlen(t->target), version, &t->error);
    t->refused = !framed || !admit(t);
    if (!t->refused)
        return MHD_YES;
    const bool should_read_body = framed && !exchange_header(exchange, "Expect").data &&
                                  declared_length(exchange) <= MAX_DISCARDED_BYTES;
    return should_read_body ? MHD_YES : answer(t);
}

/* Called with the headers, then with each part of the body, when no reply can be given, and then
 * once more. */
enum MHD_Result transaction_step(void *unused, struct MHD_Connection *connection, const char *url,
                                 const char *method, const char *version, const char *data,
                                 size_t *length, void **context)
{
    (void)unused;
    (void)connection;
    (void)url;
    struct transaction *t = *context;
    if (!t || t->exchange.was_sent)
        return MHD_NO;
    if (!t->has_headers)
        return on_headers(t, method, version);
    if (*length == 0)
        return answer(t);
    if (t->refused) {
        t->discarded += *length;
    } else if (!take_body(t, data, *length)) {
        t->refused = true;
        /* At once, or its charge against MAX_UPLOAD_BYTES would get other uploads refused too. */
        drop_body(t);
    }
    *length = 0;
    if (t->discarded <= MAX_DISCARDED_BYTES)
        return MHD_YES;
    refuse_early(t);
    return MHD_NO;
}
