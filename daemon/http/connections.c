#include "daemon/http/connections.h"

#include <math.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "daemon/http/mhd_internals.h"
#include "kernels/base/clock.h"

#define EXCESS_SECONDS 1 /* for a connection over the limit to ask, and get its 503 */

struct connection {
    int fd;
    enum {
        READING,
        REPLYING,
        RESTING,
        EXPIRED
    } phase;
    bool counted; /* within the limit */
    bool was_used;
    _Atomic double deadline;
    struct transaction *transaction;
    const struct error_form *error_form; /* of the transaction's route */
    LIST_ENTRY(connection) link;
};

static bool try_count(struct server *server, struct connection *connection)
{
    if (!connection->counted && server->http_connections < server->options.max_connections) {
        connection->counted = true;
        server->http_connections++;
    }
    return connection->counted;
}

static void start_clock(const struct server *server, struct connection *connection)
{
    connection->deadline =
        seconds_now() + (connection->counted ? server->options.request_timeout_s : EXCESS_SECONDS);
}

struct connection *connection_add(struct connections *connections, int fd)
{
    struct connection *connection = malloc(sizeof *connection);
    if (!connection)
        return NULL;
    /* With megabytes queued in the kernel, a slow reader would seem to have stalled. */
    setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){512 << 10}, sizeof(int));
    *connection = (struct connection){.fd = fd, .phase = READING};
    pthread_mutex_lock(&connections->lock);
    try_count(connections->server, connection);
    start_clock(connections->server, connection);
    connections->count++;
    LIST_INSERT_HEAD(&connections->all, connection, link);
    pthread_mutex_unlock(&connections->lock);
    return connection;
}

void connection_remove(struct connections *connections, struct connection *connection)
{
    pthread_mutex_lock(&connections->lock);
    if (connection->counted)
        connections->server->http_connections--;
    connections->count--;
    LIST_REMOVE(connection, link);
    pthread_mutex_unlock(&connections->lock);
    free(connection);
}

bool connection_begin(struct connections *connections, struct connection *connection,
                      struct transaction *transaction, const struct error_form *form)
{
    pthread_mutex_lock(&connections->lock);
    connection->transaction = transaction;
    connection->error_form = form;
    connection->was_used = true;
    const bool was_counted = connection->counted;
    const bool counted = try_count(connections->server, connection);
    if (connection->phase == RESTING || counted != was_counted)
        start_clock(connections->server, connection);
    if (connection->phase == RESTING)
        connection->phase = READING;
    pthread_mutex_unlock(&connections->lock);
    return counted;
}

struct transaction *connection_transaction(const struct connection *connection)
{
    return connection->transaction;
}

bool connection_reply(struct connections *connections, struct connection *connection)
{
    pthread_mutex_lock(&connections->lock);
    const bool in_time = connection->phase != EXPIRED;
    if (in_time) {
        connection->phase = REPLYING;
        connection_stop_clock(connection);
    }
    pthread_mutex_unlock(&connections->lock);
    return in_time;
}

void connection_await_reader(struct connection *connection, const struct server *server)
{
    connection->deadline = seconds_now() + server->options.stall_timeout_s;
}

void connection_stop_clock(struct connection *connection)
{
    connection->deadline = INFINITY;
}

bool connection_was_used(const struct connection *connection)
{
    return connection->was_used;
}

bool connection_expired(struct connections *connections, const struct connection *connection)
{
    pthread_mutex_lock(&connections->lock);
    const bool expired = connection->phase == EXPIRED;
    pthread_mutex_unlock(&connections->lock);
    return expired;
}

void connection_rest(struct connections *connections, struct connection *connection)
{
    pthread_mutex_lock(&connections->lock);
    if (connection->phase != EXPIRED)
        connection->phase = RESTING;
    connection->transaction = NULL;
    connection->error_form = NULL;
    start_clock(connections->server, connection);
    pthread_mutex_unlock(&connections->lock);
}

/* No reply can start meanwhile, since connection_reply needs the lock. */
static void send_timeout(const struct connection *connection)
{
    struct error error;
    fail(&error, STATUS_TIMEOUT, "the request did not arrive within --request-timeout");
    mhd_reply_on_socket(connection->fd, connection->error_form, &error);
}

void connections_expire(struct connections *connections)
{
    const double now = seconds_now();
    pthread_mutex_lock(&connections->lock);
    for (struct connection *c = LIST_FIRST(&connections->all); c; c = LIST_NEXT(c, link)) {
        if (c->phase == EXPIRED || now < c->deadline)
            continue;
        if (c->phase == READING && c->counted && !connections->server->options.tls_cert)
            send_timeout(c);
        shutdown(c->fd, SHUT_RDWR);
        c->phase = EXPIRED;
    }
    pthread_mutex_unlock(&connections->lock);
}
