/* Presigned URLs of Signature Version 2, which boto3 makes by default in the older regions. */
#include "daemon/routes/s3/signature.h"

#include <gnutls/crypto.h>
#include <stdlib.h>
#include <string.h>

#define SHA1_BYTES 20

static bool has_prefix(struct text text, const char *prefix)
{
    return text_take_prefix(&text, prefix);
}

/* A listing's parameters are not signed, so the URL of one listing gives any of that bucket. */
static bool is_signed(struct s3_parameter *parameter)
{
    const struct s3_query alone = {.parameters = parameter, .count = 1};
    return has_prefix(parameter->name, "response-") || text_equals(parameter->name, "partNumber") ||
           text_equals(parameter->name, "versionId") || s3_subresource_find(&alone);
}

/* boto3 signs /BUCKET/KEY or /BUCKET/, without the endpoint's own path. */
static void write_resource(FILE *out, const struct signed_request *request)
{
    const struct text path = request->bucket_path;
    if (path.length == 0)
        fprintf(out, "%.*s", (int)request->path.length, request->path.data);
    else
        fprintf(out, "/%.*s%s", (int)path.length, path.data, text_has(path, "/") ? "" : "/");
}

/* The query is sorted. Its x-amz- parameters stand for the headers that the client signed. */
static void write_string_to_sign(FILE *out, const struct signed_request *request,
                                 const struct s3_query *query, struct text expires)
{
    fprintf(out, "%s\n\n\n%.*s\n", request->method, (int)expires.length, expires.data);
    for (size_t k = 0; k < query->count; k++) {
        const struct s3_parameter *p = &query->parameters[k];
        if (has_prefix(p->name, "x-amz-"))
            fprintf(out, "%.*s:%.*s\n", (int)p->name.length, p->name.data, (int)p->value.length,
                    p->value.data);
    }
    write_resource(out, request);
    char separator = '?';
    for (size_t k = 0; k < query->count; k++) {
        struct s3_parameter *p = &query->parameters[k];
        if (!is_signed(p))
            continue;
        fprintf(out, "%c%.*s", separator, (int)p->name.length, p->name.data);
        if (p->value.length > 0)
            fprintf(out, "=%.*s", (int)p->value.length, p->value.data);
        separator = '&';
    }
}

static bool compare(struct text message, const struct token *secret, struct text signature,
                    struct error *error)
{
    uint8_t digest[SHA1_BYTES];
    const gnutls_datum_t bytes = {.data = digest, .size = sizeof digest};
    gnutls_datum_t right = {0};
    if (!s3_check_gnutls(gnutls_hmac_fast(GNUTLS_MAC_SHA1, secret->text, strlen(secret->text),
                                          message.data, message.length, digest),
                         error) ||
        !s3_check_gnutls(gnutls_base64_encode2(&bytes, &right), error))
        return false;
    const bool matches = right.size == signature.length &&
                         gnutls_memcmp(right.data, signature.data, right.size) == 0;
    gnutls_free(right.data);
    return matches || s3_fail_mismatch(error);
}

bool s3_signature_v2_check(const struct signed_request *request, struct s3_query *query,
                           const struct token *secret, time_t now, struct error *error)
{
    struct text signature, expires;
    unsigned deadline = 0;
    struct buffer text;
    if (!s3_query_text(query, "Signature", &signature, error) ||
        !s3_query_text(query, "Expires", &expires, error) ||
        !s3_query_number(query, "Expires", UINT32_MAX, &deadline, error))
        return false;
    if (expires.length == 0)
        return s3_fail_malformed(error, "a URL with Signature needs Expires");
    if (!s3_check_expiry(deadline, now, error) || !buffer_open(&text, error))
        return false;
    s3_query_sort(query);
    write_string_to_sign(text.file, request, query, expires);
    const bool ok = buffer_finish(&text, error) &&
                    compare((struct text){text.data, text.length}, secret, signature, error);
    free(text.data);
    return ok;
}
