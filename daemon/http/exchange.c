#include "daemon/http/exchange.h"

#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/http/mhd_internals.h"
#include "proto/wire/json_build.h"
#include "proto/wire/problem.h"
#include "proto/wire/protobuf.h"

struct text exchange_header(const struct exchange *exchange, const char *name)
{
    const char *value = MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
    return value ? text_trim(text_of(value)) : (struct text){NULL, 0};
}

bool exchange_has_type(const struct exchange *exchange, const char *media_type)
{
    struct text value = exchange_header(exchange, "Content-Type"), type;
    return text_split(&value, ";", &type) && text_is(text_trim(type), media_type);
}

bool exchange_is_from_s3_client(const struct exchange *exchange)
{
    struct text credentials = exchange_header(exchange, "Authorization");
    return text_take_prefix(&credentials, "AWS") || exchange_header(exchange, "X-Amz-Date").data ||
           exchange_header(exchange, "amz-sdk-request").data;
}

void exchange_count_sent(struct exchange *exchange)
{
    exchange->server->metrics.routes[exchange->metrics_route].sent_bytes += exchange->pending_bytes;
    exchange->sent_bytes += exchange->pending_bytes;
    exchange->pending_bytes = 0;
}

void reply_header(struct exchange *exchange, const char *name, const char *value)
{
    /* libmicrohttpd 0.9 refuses an empty value. Clients trim a space to nothing. */
    if (!exchange->response ||
        MHD_add_response_header(exchange->response, name, *value ? value : " ") != MHD_YES)
        exchange->incomplete = true;
}

void reply_replace_header(struct exchange *exchange, const char *name, const char *value)
{
    const char *old = MHD_get_response_header(exchange->response, name);
    if (old)
        MHD_del_response_header(exchange->response, name, old);
    reply_header(exchange, name, value);
}

bool reply_bytes(struct exchange *exchange, const char *media_type, void *bytes, size_t length,
                 struct error *error)
{
    exchange->status = MHD_HTTP_OK;
    if (bytes)
        exchange->response =
            MHD_create_response_from_buffer_with_free_callback(length, bytes, free);
    if (!exchange->response) {
        free(bytes);
        return fail_memory(error);
    }
    exchange->pending_bytes = exchange->method == METHOD_HEAD ? 0 : length;
    reply_header(exchange, "Content-Type", media_type);
    return true;
}

static void drop_reply(struct exchange *exchange)
{
    if (exchange->response)
        MHD_destroy_response(exchange->response);
    exchange->response = NULL;
    exchange->incomplete = false;
    exchange->pending_bytes = 0;
}

static void set_error_status(struct exchange *exchange, const struct error *error)
{
    exchange->status = error->status;
    if (error->status == STATUS_UNAUTHORIZED)
        reply_header(exchange, "WWW-Authenticate", "Bearer");
    if (error->status == STATUS_BUSY)
        reply_header(exchange, "Retry-After", "1");
}

void reply_problem(struct exchange *exchange, const struct error *error)
{
    struct problem problem;
    struct error ignored; /* with no reply set, the connection closes */
    drop_reply(exchange);
    if (problem_from(&problem, error) && exchange->is_protobuf) {
        size_t length = 0;
        void *bytes = protobuf_pack(&problem.message.base, &length);
        reply_bytes(exchange, formats[FORMAT_PROTOBUF].media_type, bytes, length, &ignored);
    } else {
        size_t length = 0;
        char *text = json_line(problem.json, JSON_INDENT(2), &length);
        reply_bytes(exchange, "application/problem+json", text, length, &ignored);
    }
    json_decref(problem.json);
    set_error_status(exchange, error);
}

void reply_error_in(struct exchange *exchange, const struct error_form *form,
                    const struct error *error)
{
    char body[ERROR_BODY_BYTES];
    struct error ignored; /* with no reply set, the connection closes */
    drop_reply(exchange);
    form->write(error, body);
    reply_bytes(exchange, form->media_type, strdup(body), strlen(body), &ignored);
    set_error_status(exchange, error);
}

void reply_problem_with_cause(struct exchange *exchange, const struct error *error)
{
    drop_reply(exchange);
    exchange->pending_bytes =
        mhd_reply_with_cause(exchange->connection, error, exchange->method != METHOD_HEAD);
    exchange->status = error->status;
    exchange->was_sent = true;
}
