/* BUCKET/KEY: the folders of --manifests, as a read-only S3 endpoint. */
#include "daemon/routes/s3/s3.h"

#include <stdlib.h>

#include "daemon/routes/s3/listing.h"

struct s3_request {
    struct exchange *exchange;
    struct text bucket, key; /* either may be empty */
    struct s3_query query;
    const struct s3_subresource *subresource;
    const struct folder *folder; /* the bucket's */
};

void reply_s3_error(struct exchange *exchange, const struct error *error)
{
    reply_error_in(exchange, &s3_error_form, error);
}

static bool write_buckets(FILE *out, const struct s3_request *request, struct error *error)
{
    struct catalogue catalogue;
    if (!catalogue_list(request->exchange->server->options.manifests, &catalogue, error))
        return false;
    const bool ok = s3_list_buckets(out, &catalogue, &request->query, error);
    catalogue_free(&catalogue);
    return ok;
}

static bool write_document(FILE *out, const struct s3_request *request, struct error *error)
{
    if (request->subresource)
        return s3_subresource_write(out, request->subresource, error);
    if (!request->folder)
        return write_buckets(out, request, error);
    if (request->exchange->method == METHOD_HEAD && request->query.count == 0)
        return true; /* only whether the bucket exists */
    return s3_list_objects(out, request->bucket, request->folder,
                           &request->exchange->server->engine, &request->query, error);
}

static bool reply_document(const struct s3_request *request, struct error *error)
{
    struct buffer xml;
    if (!buffer_open(&xml, error))
        return false;
    const bool is_written = write_document(xml.file, request, error);
    return buffer_finish_if(&xml, is_written, error) &&
           reply_bytes(request->exchange, XML_MEDIA_TYPE, xml.data, xml.length, error);
}

static bool check_version(const struct s3_query *query, struct error *error)
{
    struct text version;
    if (!s3_query_text(query, "versionId", &version, error))
        return false;
    if (version.length == 0 || text_equals(version, "null"))
        return true;
    fail(error, STATUS_NOT_FOUND, "there is no version " QUOTED "; none is kept", QUOTE(version));
    return error_set_code(error, "NoSuchVersion");
}

/* A file is its own only part. */
static bool check_part(const struct s3_request *request, struct error *error)
{
    unsigned part = 0;
    if (!s3_query_number(&request->query, "partNumber", 2, &part, error))
        return false;
    if (part == 0)
        return fail_key(error, "partNumber", "must be at least 1");
    if (exchange_header(request->exchange, "Range").data)
        return fail_key(error, "partNumber", "cannot go with a Range");
    if (part == 1)
        return true;
    fail(error, STATUS_BAD_RANGE, "every file has just one part");
    return error_set_code(error, "InvalidPartNumber");
}

static bool reply_object(const struct s3_request *request, uint64_t number, struct error *error)
{
    struct exchange *exchange = request->exchange;
    const bool is_part = s3_query_has(&request->query, "partNumber");
    if (!check_version(&request->query, error) || (is_part && !check_part(request, error)))
        return false;
    struct file *file = folder_open(request->folder, number, &exchange->server->engine, error);
    if (!file)
        return false;
    struct validators validators = {
        .etag = s3_etag(file),
        .modified = folder_file_changed(request->folder, number),
        .range = exchange_header(exchange, "Range"), /* in S3, for a HEAD too */
    };
    if (is_part && file->size > 0)
        validators.range = text_of("bytes=0-");
    if (!reply_file_with(exchange, file, &validators, error))
        return false;
    /* A cache would take an old date for a sign that the file will not change. */
    reply_header(exchange, "Cache-Control", "no-cache");
    if (is_part)
        reply_header(exchange, "x-amz-mp-parts-count", "1");
    return exchange->status == STATUS_BAD_RANGE ||
           s3_override_headers(exchange, &request->query, error);
}

/* A client in virtual-host style puts the bucket in Host. So its requests about a bucket have an
 * empty path, and those about an object have only the key. */

static bool fail_virtual_host(struct error *error)
{
    fail(error, STATUS_INVALID,
         "the path names no bucket: use path-style addressing, as boto3 does with "
         "Config(s3={'addressing_style': 'path'})");
    return error_set_code(error, "InvalidRequest");
}

static bool asks_about_a_bucket(const struct exchange *exchange, const struct s3_query *query)
{
    /* An SDK's HEAD is HeadBucket. Anyone else's may be a probe. */
    if (exchange->method == METHOD_HEAD && exchange_is_from_s3_client(exchange))
        return true;
    static const char *const names[] = {"list-type", "delimiter", "encoding-type", "marker",
                                        "max-keys"};
    for (size_t k = 0; k < COUNT_OF(names); k++)
        if (s3_query_has(query, names[k]))
            return true;
    return s3_subresource_find(query) != NULL;
}

/* Whether Host starts with a bucket's name, and the whole path is a key of that bucket. */
static bool is_key_of_hosts_bucket(struct exchange *exchange)
{
    struct text host = exchange_header(exchange, "Host"), bucket;
    if (!text_split(&host, ".", &bucket) || !host.data)
        return false;
    struct error absent;
    struct cache_entry *held = NULL;
    uint64_t number = 0;
    const struct folder *folder = catalogue_open(exchange->server->options.manifests, bucket,
                                                 AS_MANIFEST_SAYS, &held, &absent);
    const bool is_key =
        folder && folder_find(folder, s3_bucket_path(exchange, exchange->path), &number, &absent);
    manifest_cache_release(held);
    return is_key;
}

static bool answer(struct s3_request *request, struct error *error)
{
    if (request->bucket.length == 0 && asks_about_a_bucket(request->exchange, &request->query))
        return fail_virtual_host(error);
    if (request->bucket.length == 0)
        return reply_document(request, error);
    struct exchange *exchange = request->exchange;
    request->folder = catalogue_open_dated(exchange->server->options.manifests, request->bucket,
                                           &exchange->cached, error);
    if (!request->folder && error->status == STATUS_NOT_FOUND)
        return is_key_of_hosts_bucket(exchange) ? fail_virtual_host(error)
                                                : error_set_code(error, "NoSuchBucket");
    if (!request->folder)
        return false;
    request->subresource = s3_subresource_find(&request->query);
    if (request->key.length == 0)
        return reply_document(request, error);
    uint64_t number = 0;
    if (!folder_find(request->folder, request->key, &number, error))
        return false;
    if (request->subresource)
        return reply_document(request, error);
    return reply_object(request, number, error);
}

struct text s3_bucket_path(const struct exchange *exchange, struct text path)
{
    if (exchange->endpoint->routes != s3_routes)
        text_take_prefix(&path, "/v1/s3");
    /* There are two slashes if the client's endpoint ends in a slash. */
    text_take_prefix(&path, "/");
    text_take_prefix(&path, "/");
    return path;
}

bool route_s3(struct exchange *exchange, struct error *error)
{
    struct s3_request request = {.exchange = exchange,
                                 .key = s3_bucket_path(exchange, exchange->path)};
    text_split(&request.key, "/", &request.bucket);
    if (request.bucket.length == 0 && request.key.length > 0) {
        fail(error, STATUS_NOT_FOUND, "the path must be BUCKET/KEY, below the endpoint");
        return error_set_code(error, "NoSuchBucket");
    }
    if (!s3_query_parse(&request.query, exchange->query, error))
        return false;
    const bool ok = answer(&request, error);
    s3_query_free(&request.query);
    return ok;
}
