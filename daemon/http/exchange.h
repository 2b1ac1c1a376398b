/* One HTTP request and its reply, as the routes see them. */
#pragma once

#include <jansson.h>

#include "daemon/core/server.h"
#include "daemon/http/disconnect.h"
#include "daemon/http/error_form.h"
#include "proto/formats/file.h"
#include "proto/spec/request.h"

struct MHD_Connection;
struct MHD_Response;
struct connection;

enum method {
    METHOD_OTHER = 0,
    METHOD_GET = 1,
    METHOD_HEAD = 2,
    METHOD_POST = 4,
    METHOD_OPTIONS = 8
};

struct exchange {
    struct server *server;
    struct MHD_Connection *connection;
    struct connection *clock; /* that times its client */
    enum method method;
    struct text path;             /* percent-decoded */
    struct text sent_path, query; /* as sent */
    struct text body;
    bool is_protobuf; /* the body is, and so errors will be */

    /* Its route's way to answer a failure. */
    void (*reply_error)(struct exchange *exchange, const struct error *error);

    /* The work for it. Routes run inside the job, and so does the reading of their outputs. */
    struct job job;
    struct presence presence;

    /* The reply, which a route sets through the functions below. */
    unsigned status;
    struct MHD_Response *response;
    bool incomplete;                /* memory ran out for a header */
    struct file *file;              /* closed when the reply ends */
    uint64_t file_offset, file_end; /* the part of it that is still to be sent */
    /* If set, this is called after that, to let go of what the output was reading. */
    void (*release)(void *held);
    void *held;
    bool was_sent; /* already, past libmicrohttpd */
    uint64_t sent_bytes;
};

/* The value of a request header, trimmed; `data` is NULL if it is absent. */
struct text exchange_header(const struct exchange *exchange, const char *name);
bool exchange_has_type(const struct exchange *exchange, const char *media_type);

/* It takes the bytes, even when it fails. NULL stands for a failed allocation. */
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
