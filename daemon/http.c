#include "daemon/http.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/routes.h"
#include "proto/decode.h"

#define IDLE_SECONDS 60U
#define THREAD_STACK_BYTES ((size_t)1 << 20)
/* How much of a refused body is read and dropped, so that a client that sends it all before
 * reading gets to see the refusal. */
#define MAX_DISCARDED_BYTES ((size_t)16 << 20)

/* A request from its first line to the end of its reply. */
struct transaction {
    struct exchange exchange;
    const struct route *route;
    bool begun, refused;
    struct error error;
    char *body;
    size_t body_capacity, discarded;
    char target[]; /* as sent: libmicrohttpd's own decoding drops what follows a %00 */
};

static void *on_target(void *server, const char *target, struct MHD_Connection *connection)
{
    const size_t size = strlen(target) + 1;
    struct transaction *t = malloc(sizeof *t + size);
    if (!t)
        return NULL;
    *t = (struct transaction){.exchange = {server, connection, .body = {"", 0}}};
    memcpy(t->target, target, size);
    return t;
}

static void on_end(void *server, struct MHD_Connection *connection, void **context,
                   enum MHD_RequestTerminationCode reason)
{
    (void)server;
    (void)connection;
    (void)reason;
    struct transaction *t = *context;
    if (t)
        free(t->body);
    free(t);
    *context = NULL;
}

static enum method method_of(const char *name)
{
    if (strcmp(name, "GET") == 0)
        return METHOD_GET;
    if (strcmp(name, "HEAD") == 0)
        return METHOD_HEAD;
    return strcmp(name, "POST") == 0 ? METHOD_POST : METHOD_OTHER;
}

static bool split_target(struct transaction *t)
{
    struct exchange *exchange = &t->exchange;
    struct text rest = text_of(t->target), path;
    text_split(&rest, "?", &path);
    exchange->query = rest.data ? rest : text_of("");
    if (text_take_prefix(&path, "http://") || text_take_prefix(&path, "https://"))
        for (; path.length > 0 && path.data[0] != '/'; path.length--)
            path.data++;
    exchange->path.data = t->target;
    return percent_decode(path, false, t->target, &exchange->path.length, &t->error);
}

static bool fail_too_large(struct transaction *t)
{
    return fail(&t->error, STATUS_TOO_LARGE, "a body for %s may have at most %zu bytes",
                t->route->path, t->route->max_body_bytes);
}

static size_t declared_length(const struct exchange *exchange)
{
    const struct text length = exchange_header(exchange, "Content-Length");
    return length.data ? strtoull(length.data, NULL, 10) : 0;
}

/* All that can be decided from the headers. */
static bool admit(struct transaction *t, const char *method)
{
    struct exchange *exchange = &t->exchange;
    exchange->method = method_of(method);
    exchange->is_protobuf = exchange->method == METHOD_POST &&
                            (exchange_has_type(exchange, "application/x-protobuf") ||
                             exchange_has_type(exchange, "application/protobuf"));
    if (!split_target(t))
        return false;
    t->route = route_find(exchange->path, &t->error);
    if (!t->route)
        return false;
    if (!(t->route->methods & exchange->method))
        return fail(&t->error, STATUS_BAD_METHOD, "%s takes %s", t->route->path,
                    route_allows(t->route));
    return declared_length(exchange) <= t->route->max_body_bytes || fail_too_large(t);
}

static bool take_body(struct transaction *t, const char *data, size_t length)
{
    struct text *body = &t->exchange.body;
    if (length > t->route->max_body_bytes - body->length)
        return fail_too_large(t);
    if (body->length + length > t->body_capacity) {
        t->body_capacity = 2 * (body->length + length);
        char *grown = realloc(t->body, t->body_capacity);
        if (!grown)
            return fail_memory(&t->error);
        body->data = t->body = grown;
    }
    memcpy(t->body + body->length, data, length);
    body->length += length;
    return true;
}

static enum MHD_Result answer(struct transaction *t)
{
    struct exchange *exchange = &t->exchange;
    exchange->is_protobuf &= !looks_like_json(exchange->body, true);
    if (t->refused || !t->route->handle(exchange, &t->error))
        reply_problem(exchange, &t->error);
    if (exchange->status == STATUS_BAD_METHOD)
        reply_header(exchange, "Allow", route_allows(t->route));
    reply_header(exchange, "Vary", "Accept");
    if (!exchange->response)
        return MHD_NO;
    enum MHD_Result queued =
        exchange->incomplete
            ? MHD_NO
            : MHD_queue_response(exchange->connection, exchange->status, exchange->response);
    MHD_destroy_response(exchange->response);
    return queued;
}

/* Called with the headers, then with each part of the body, then once more. A reply from the first
 * call closes the connection, and none can be given while the body arrives. */
static enum MHD_Result on_request(void *server, struct MHD_Connection *connection, const char *url,
                                  const char *method, const char *version, const char *data,
                                  size_t *length, void **context)
{
    (void)server;
    (void)connection;
    (void)url;
    (void)version;
    struct transaction *t = *context;
    if (!t)
        return MHD_NO;
    if (!t->begun) {
        t->begun = true;
        t->refused = !admit(t, method);
        bool spare_the_body = exchange_header(&t->exchange, "Expect").data ||
                              declared_length(&t->exchange) > MAX_DISCARDED_BYTES;
        return t->refused && spare_the_body ? answer(t) : MHD_YES;
    }
    if (*length == 0)
        return answer(t);
    if (t->refused)
        t->discarded += *length;
    else
        t->refused = !take_body(t, data, *length);
    *length = 0;
    return t->discarded <= MAX_DISCARDED_BYTES ? MHD_YES : MHD_NO;
}

struct MHD_Daemon *http_start(struct server *server, struct listener *listener, struct error *error)
{
    const unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC;
    /* clang-format off */
    struct MHD_Daemon *daemon = MHD_start_daemon(flags, 0, NULL, NULL, on_request, server,
        MHD_OPTION_LISTEN_SOCKET, listener->fd,
        MHD_OPTION_URI_LOG_CALLBACK, on_target, server,
        MHD_OPTION_NOTIFY_COMPLETED, on_end, server,
        MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS,
        MHD_OPTION_THREAD_STACK_SIZE, THREAD_STACK_BYTES,
        MHD_OPTION_END);
    /* clang-format on */
    listener->fd = -1;
    if (!daemon)
        fail(error, STATUS_INTERNAL, "cannot serve HTTP on %s", listener->url);
    return daemon;
}

void http_stop(struct MHD_Daemon *daemon)
{
    if (daemon)
        MHD_stop_daemon(daemon);
}
