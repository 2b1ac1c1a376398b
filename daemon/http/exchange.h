/* One HTTP request and its reply, as the routes see them. */
#pragma once

#include <jansson.h>

#include "daemon/core/server.h"
#include "daemon/http/disconnect.h"
#include "proto/formats/file.h"
#include "proto/spec/request.h"

struct MHD_Connection;
struct MHD_Daemon;
struct MHD_Response;
struct cache_entry;
struct connection;
struct connections;
struct folder;
struct route;

enum method {
    METHOD_OTHER = 0,
    METHOD_GET = 1,
    METHOD_HEAD = 2,
    METHOD_POST = 4,
    METHOD_OPTIONS = 8
};

#define ERROR_BODY_BYTES (6 * sizeof(struct error) + 256) /* an escape has up to six bytes */

/* The form of an error's body, for routes whose clients cannot read a problem. */
struct error_form {
    const char *media_type;
    /* Writes terminated text. Any thread may call it, and it works with no memory left. */
    void (*write)(const struct error *error, char body[ERROR_BODY_BYTES]);
};

/* An address, and what is served there. */
struct endpoint {
    struct listener listener;
    const struct route *routes;
    /* For an S3 client's request whose path is the root or no route's. May be NULL. */
    const struct route *stray_s3_route;
    unsigned metrics_route; /* the place of all its routes in the metrics; 0 if each has its own */
    struct connections *connections; /* of every endpoint */
    struct MHD_Daemon *daemon;
};

struct exchange {
    struct server *server;
    const struct endpoint *endpoint;
    unsigned metrics_route;
    struct MHD_Connection *connection;
    struct connection *clock; /* holds the deadline for the client */
    enum method method;
    struct text path;             /* percent-decoded */
    struct text sent_path, query; /* as sent */
    struct text body;
    bool is_protobuf; /* the body is protobuf, so errors are too */

    /* The route's way to answer a failure. */
    void (*reply_error)(struct exchange *exchange, const struct error *error);

    /* The route runs inside this job, and so does the reading of its file. */
    struct job job;
    struct disconnect disconnect;

    /* The reply, which a route sets through the functions below. */
    unsigned status;
    struct MHD_Response *response;
    bool incomplete;                /* memory ran out for a header */
    struct file *file;              /* closed when the reply ends */
    uint64_t file_offset, file_end; /* the range that is still to be sent */
    /* What the file reads from. Each is released after the file is closed. */
    struct cache_entry *cached;
    struct folder *own_folder; /* made for this request alone */
    bool was_sent;             /* already, directly on the socket */
    /* Bytes of the body that the kernel has taken, and those that libmicrohttpd still holds. */
    uint64_t sent_bytes, pending_bytes;
};

/* Call once the kernel has taken the pending bytes. */
void exchange_count_sent(struct exchange *exchange);

/* The value of a request header, trimmed; `data` is NULL if it is absent. */
struct text exchange_header(const struct exchange *exchange, const char *name);
bool exchange_has_type(const struct exchange *exchange, const char *media_type);
/* By its signature's headers. AWS's SDKs name themselves even in an unsigned request. */
bool exchange_is_from_s3_client(const struct exchange *exchange);

/* Takes the bytes, even when it fails. NULL stands for a failed allocation. */
bool reply_bytes(struct exchange *exchange, const char *media_type, void *bytes, size_t length,
                 struct error *error);

/* Each replaces the reply with an error. The second puts its detail in the status line too, and
 * closes the connection. */
void reply_problem(struct exchange *exchange, const struct error *error);
void reply_problem_with_cause(struct exchange *exchange, const struct error *error);
void reply_error_in(struct exchange *exchange, const struct error_form *form,
                    const struct error *error);

/* Adds a header to the reply that is set. */
void reply_header(struct exchange *exchange, const char *name, const char *value);
/* The same, in place of a header of that name. */
void reply_replace_header(struct exchange *exchange, const char *name, const char *value);
