#include "daemon/http/http.h"

#include <limits.h>
#include <string.h>
#include <sys/socket.h>

#include "daemon/core/overload.h"
#include "daemon/http/certificate.h"
#include "daemon/http/mhd_internals.h"

#define THREAD_STACK_BYTES ((size_t)1 << 20)
/* Connections over the limit get one request each. Past this many, clients wait in the backlog. */
#define EXCESS_CONNECTIONS 256U

/* Under TLS a refusal would take a handshake, so the client only sees the connection close. */
static void refuse(const struct server *server, int fd, const struct error *error)
{
    overload_log(error);
    if (!server->options.tls_cert)
        mhd_reply_on_socket(fd, NULL, error);
    overload_hang_up(fd);
}

static void on_connection(void *context, struct MHD_Connection *connection, void **own,
                          enum MHD_ConnectionNotificationCode event)
{
    struct connections *connections = context;
    const int fd = mhd_socket(connection);
    struct error error;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *own = connection_add(connections, fd);
        if (!*own) {
            fail_memory(&error);
            refuse(connections->server, fd, &error);
        }
    } else if (*own) {
        const bool was_used = connection_was_used(*own);
        transaction_abandon(*own);
        connection_remove(connections, *own);
        if (!was_used && mhd_was_never_served(fd)) {
            fail(&error, STATUS_BUSY, "the server cannot start a thread for the connection");
            refuse(connections->server, fd, &error);
        }
    }
}

/* The target is decoded from the copy that transaction_begin takes. Otherwise some versions of
 * libmicrohttpd would refuse a %00 before we have checked the token or named the fault. */
static size_t leave_escaped(void *unused, struct MHD_Connection *connection, char *text)
{
    (void)unused;
    (void)connection;
    return strlen(text);
}

static bool start_endpoint(struct endpoint *endpoint, bool has_tls, struct error *error)
{
    const struct MHD_OptionItem tls[] = {
        {.option = MHD_OPTION_HTTPS_CERT_CALLBACK,
         .ptr_value = __extension__(void *) certificate_retrieve},
        {.option = MHD_OPTION_HTTPS_PRIORITIES, .ptr_value = "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"},
        {.option = MHD_OPTION_END},
    };
    const struct MHD_OptionItem none[] = {{.option = MHD_OPTION_END}};
    const unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD |
                           MHD_USE_ITC | MHD_USE_NO_LISTEN_SOCKET | (has_tls ? MHD_USE_TLS : 0);
    /* clang-format off */
    endpoint->daemon = MHD_start_daemon(flags, 0, NULL, NULL, transaction_step, NULL,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, endpoint->connections,
        MHD_OPTION_URI_LOG_CALLBACK, transaction_begin, endpoint,
        MHD_OPTION_NOTIFY_COMPLETED, transaction_end, NULL,
        MHD_OPTION_UNESCAPE_CALLBACK, leave_escaped, NULL,
        MHD_OPTION_CONNECTION_LIMIT, UINT_MAX,
        MHD_OPTION_THREAD_STACK_SIZE, THREAD_STACK_BYTES,
        MHD_OPTION_ARRAY, has_tls ? tls : none,
        MHD_OPTION_END);
    /* clang-format on */
    return endpoint->daemon || fail(error, STATUS_INTERNAL, "cannot start the HTTP server");
}

bool http_start(struct http *http, struct server *server, struct error *error)
{
    const struct options *options = &server->options;
    http->connections = (struct connections){.server = server, .lock = PTHREAD_MUTEX_INITIALIZER};
    const bool has_tls = options->tls_cert != NULL;
    if (has_tls && !certificate_load(options->tls_cert, options->tls_key, error))
        return false;
    for (size_t k = 0; k < ENDPOINT_COUNT; k++) {
        struct endpoint *endpoint = &http->endpoints[k];
        endpoint->connections = &http->connections;
        if (endpoint->listener.fd >= 0 && !start_endpoint(endpoint, has_tls, error))
            return false;
    }
    return true;
}

bool http_can_accept(const struct http *http)
{
    const struct connections *connections = &http->connections;
    return connections->count < connections->server->options.max_connections + EXCESS_CONNECTIONS;
}

void http_accept(const struct endpoint *endpoint)
{
    struct sockaddr_storage peer;
    socklen_t length = sizeof peer;
    const int fd = accept4(endpoint->listener.fd, (struct sockaddr *)&peer, &length,
                           SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd >= 0) /* libmicrohttpd closes it, even on failure */
        MHD_add_connection(endpoint->daemon, fd, (struct sockaddr *)&peer, length);
    else
        overload_back_off();
}

void http_stop_listening(struct http *http)
{
    for (size_t k = 0; k < ENDPOINT_COUNT; k++)
        listener_close(&http->endpoints[k].listener);
}

void http_stop(struct http *http)
{
    http_stop_listening(http);
    for (size_t k = 0; k < ENDPOINT_COUNT; k++)
        if (http->endpoints[k].daemon)
            MHD_stop_daemon(http->endpoints[k].daemon);
    certificates_free();
}
