/* The open HTTP connections: their number, and each one's deadline for sending a request or taking
 * its reply. libmicrohttpd's own timeout will not do. It measures only silence, so a slow drip
 * would outlive it, and from 1.0 it cannot be set for one connection that has its own thread. */
#pragma once

#include <sys/queue.h>

#include "daemon/core/server.h"

struct connection;
struct error_form;
struct transaction;

struct connections {
    struct server *server;
    pthread_mutex_t lock;
    LIST_HEAD(, connection) all;
    atomic_size_t count; /* with those over the limit */
};

/* The descriptor must stay open until connection_remove. */
struct connection *connection_add(struct connections *connections, int fd);
void connection_remove(struct connections *connections, struct connection *connection);

/* A request's first line has arrived. False if the connection is over the limit. `form` is
 * for a timeout, as mhd_reply_early takes it. */
bool connection_begin(struct connections *connections, struct connection *connection,
                      struct transaction *transaction, const struct error_form *form);
/* The transaction in progress, or NULL. Not while the connection's thread runs. */
struct transaction *connection_transaction(const struct connection *connection);
/* Stops the clock for a reply. False if the deadline has passed already. */
bool connection_reply(struct connections *connections, struct connection *connection);
/* During a reply: starts the clock for the client to take the next chunk, and stops it while the
 * server works. */
void connection_await_reader(struct connection *connection, const struct server *server);
void connection_stop_clock(struct connection *connection);
/* Whether a request has ever begun on the connection. */
bool connection_was_used(const struct connection *connection);
/* Whether the deadline has passed. */
bool connection_expired(struct connections *connections, const struct connection *connection);
/* Starts the clock for the next request. */
void connection_rest(struct connections *connections, struct connection *connection);

/* Hangs up on every connection whose deadline has passed. */
void connections_expire(struct connections *connections);
