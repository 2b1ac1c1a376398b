/* Who may use the S3 endpoint. */
#include <microhttpd.h>

#include "daemon/http/framing.h"
#include "daemon/routes/s3/signature.h"

struct header_lines {
    struct header_line lines[MAX_HEAD_BYTES / HEAD_ENTRY_BYTES]; /* no request has more */
    size_t count;
};

static enum MHD_Result collect(void *context, enum MHD_ValueKind kind, const char *name,
                               const char *value)
{
    (void)kind;
    struct header_lines *all = context;
    all->lines[all->count++] = (struct header_line){.name = text_of(name), .value = text_of(value)};
    return all->count < COUNT_OF(all->lines) ? MHD_YES : MHD_NO;
}

static bool require_signature(const struct exchange *exchange, struct error *error)
{
    struct header_lines headers = {.count = 0};
    MHD_get_connection_values(exchange->connection, MHD_HEADER_KIND, collect, &headers);
    const struct signed_request request = {
        .method = exchange->method == METHOD_HEAD ? "HEAD" : "GET",
        .path = exchange->sent_path,
        .query = exchange->query,
        .bucket_path = s3_bucket_path(exchange, exchange->sent_path),
        .headers = headers.lines,
        .header_count = headers.count,
    };
    pthread_mutex_lock(&exchange->server->token_lock);
    const struct token secret = exchange->server->token;
    pthread_mutex_unlock(&exchange->server->token_lock);
    return s3_signature_check(&request, &secret, time(NULL), error);
}

bool authorize_s3(const struct exchange *exchange, struct error *error)
{
    if (exchange->method != METHOD_GET && exchange->method != METHOD_HEAD)
        return fail(error, STATUS_FORBIDDEN, "this endpoint is read-only: it takes GET and HEAD");
    return require_token(exchange, error) || require_signature(exchange, error);
}
