#include "daemon/routes/s3/listing.h"

#include <inttypes.h>
#include <string.h>

#include "daemon/http/conditions.h"
#include "daemon/routes/s3/s3.h"
#include "kernels/base/job.h"

struct listing {
    FILE *out;
    const struct folder *folder;
    struct engine *engine;

    /* What is asked for. */
    bool is_v2, is_encoded;
    struct text prefix, delimiter;
    struct text marker, token; /* in V2, the marker is start-after */
    unsigned max_keys;

    /* What has been listed: keys and common prefixes. */
    unsigned count;
    struct file_path last;
    bool is_truncated;
};

static bool starts_with(struct text text, struct text start)
{
    return text.length >= start.length &&
           text_order((struct text){text.data, start.length}, start) == 0;
}

/* A continuation token is the last name of the page before, in hex. */
static void write_token(FILE *out, const char *tag, const char *name)
{
    fprintf(out, "<%s>", tag);
    for (const char *c = name; *c; c++)
        fprintf(out, "%02x", (unsigned char)*c);
    fprintf(out, "</%s>", tag);
}

static bool read_token(struct text token, struct file_path *name, struct error *error)
{
    const size_t length = token.length / 2;
    bool is_valid = token.length % 2 == 0 && length < sizeof name->text;
    *name = (struct file_path){""};
    for (size_t at = 0; is_valid && at < length; at++) {
        const int byte = hex_byte(token.data + 2 * at);
        is_valid = byte > 0;
        name->text[at] = (char)byte;
    }
    return is_valid ||
           fail_key(error, "continuation-token", QUOTED " is not from a listing", QUOTE(token));
}

static void write_date(FILE *out, const char *tag, time_t moment)
{
    fprintf(out, "<%s>%s</%s>", tag, iso_date(not_after_now(moment)).text, tag);
}

bool s3_list_buckets(FILE *out, const struct catalogue *catalogue, const struct s3_query *query,
                     struct error *error)
{
    struct text prefix, token;
    struct file_path after;
    unsigned left = UINT32_MAX;
    if (!s3_query_text(query, "prefix", &prefix, error) ||
        !s3_query_text(query, "continuation-token", &token, error) ||
        !read_token(token, &after, error) ||
        !s3_query_number(query, "max-buckets", S3_MAX_BUCKETS, &left, error))
        return false;
    if (left == 0)
        return fail_key(error, "max-buckets", "must be at least 1");
    xml_begin(out, "ListAllMyBucketsResult");
    fputs("<Owner><ID>tensorwell</ID><DisplayName>tensorwell</DisplayName></Owner><Buckets>", out);
    const char *last = after.text;
    bool is_truncated = false;
    for (size_t k = 0; k < catalogue->count; k++) {
        const char *name = catalogue->names[k];
        if (strcmp(name, last) <= 0 || !starts_with(text_of(name), prefix))
            continue;
        if (left == 0) {
            is_truncated = true;
            break;
        }
        const time_t changed = catalogue_changed(catalogue, name);
        if (!job_poll(error) || !catalogue_await(changed, error))
            return false;
        fputs("<Bucket>", out);
        xml_element(out, "Name", text_of(name));
        write_date(out, "CreationDate", changed);
        fputs("</Bucket>", out);
        last = name;
        left--;
    }
    fputs("</Buckets>", out);
    if (is_truncated)
        write_token(out, "ContinuationToken", last);
    if (prefix.length > 0)
        xml_element(out, "Prefix", prefix);
    xml_end(out, "ListAllMyBucketsResult");
    return true;
}

static bool read_request(struct listing *listing, const struct s3_query *query, struct error *error)
{
    struct text type, encoding;
    if (!s3_query_text(query, "list-type", &type, error) ||
        !s3_query_text(query, "encoding-type", &encoding, error))
        return false;
    listing->is_v2 = text_equals(type, "2");
    listing->is_encoded = text_is(encoding, "url");
    if (type.length > 0 && !listing->is_v2 && !text_equals(type, "1"))
        return fail_key(error, "list-type", "must be 1 or 2, not " QUOTED, QUOTE(type));
    if (encoding.length > 0 && !listing->is_encoded)
        return fail_key(error, "encoding-type", "can only be url, not " QUOTED, QUOTE(encoding));
    if (listing->is_v2 && !s3_query_text(query, "continuation-token", &listing->token, error))
        return false;
    listing->max_keys = S3_MAX_KEYS;
    const char *marker = listing->is_v2 ? "start-after" : "marker";
    return s3_query_text(query, "prefix", &listing->prefix, error) &&
           s3_query_text(query, "delimiter", &listing->delimiter, error) &&
           s3_query_text(query, marker, &listing->marker, error) &&
           s3_query_number(query, "max-keys", S3_MAX_KEYS, &listing->max_keys, error);
}

/* An element that encoding-type applies to. */
static void write_name(const struct listing *listing, const char *tag, struct text name)
{
    if (!listing->is_encoded) {
        xml_element(listing->out, tag, name);
        return;
    }
    fprintf(listing->out, "<%s>", tag);
    write_percent_encoded(listing->out, name, "/");
    fprintf(listing->out, "</%s>", tag);
}

static bool write_file(const struct listing *listing, uint64_t number, const char *key,
                       struct error *error)
{
    FILE *out = listing->out;
    struct file *file = folder_open(listing->folder, number, listing->engine, error);
    if (!file)
        return false;
    fputs("<Contents>", out);
    write_name(listing, "Key", text_of(key));
    write_date(out, "LastModified", folder_file_changed(listing->folder, number));
    fprintf(out, "<ETag>%s</ETag><Size>%" PRIu64 "</Size>", s3_etag(file).text, file->size);
    fputs("<StorageClass>STANDARD</StorageClass></Contents>", out);
    file_close(file);
    return true;
}

/* Lists the keys and common prefixes that sort after `after`. */
static bool write_entries(struct listing *listing, struct text after, struct error *error)
{
    struct folder_listing entries =
        folder_list(listing->folder, listing->prefix, listing->delimiter, after);
    struct listed_entry entry;
    while (listing->count < listing->max_keys && folder_list_next(&entries, &entry)) {
        if (entry.is_prefix) {
            fputs("<CommonPrefixes>", listing->out);
            write_name(listing, "Prefix", text_of(entry.path.text));
            fputs("</CommonPrefixes>", listing->out);
        } else if (!write_file(listing, entry.first, entry.path.text, error)) {
            return false;
        }
        listing->last = entry.path;
        listing->count++;
        if (!job_poll(error))
            return false;
    }
    listing->is_truncated = listing->count > 0 && entries.first < entries.end;
    return true;
}

static void write_echoes(const struct listing *listing, struct text bucket)
{
    xml_element(listing->out, "Name", bucket);
    write_name(listing, "Prefix", listing->prefix);
    if (!listing->is_v2)
        write_name(listing, "Marker", listing->marker);
    else if (listing->marker.length > 0)
        write_name(listing, "StartAfter", listing->marker);
    if (listing->token.length > 0)
        xml_element(listing->out, "ContinuationToken", listing->token);
    fprintf(listing->out, "<MaxKeys>%u</MaxKeys>", listing->max_keys);
    if (listing->delimiter.length > 0)
        write_name(listing, "Delimiter", listing->delimiter);
    if (listing->is_encoded)
        fputs("<EncodingType>url</EncodingType>", listing->out);
}

static bool write_continuation(const struct listing *listing, struct error *error)
{
    const struct text last = text_of(listing->last.text);
    if (listing->is_v2)
        fprintf(listing->out, "<KeyCount>%u</KeyCount>", listing->count);
    fprintf(listing->out, "<IsTruncated>%s</IsTruncated>",
            listing->is_truncated ? "true" : "false");
    if (!listing->is_truncated)
        return true;
    if (listing->is_v2) {
        write_token(listing->out, "NextContinuationToken", listing->last.text);
        return true;
    }
    /* From a marker that was altered, a client would skip keys or list them for ever. */
    if (!listing->is_encoded && !xml_can_hold(last))
        return fail(error, STATUS_INVALID,
                    "XML cannot hold the next marker, " QUOTED "; add encoding-type=url",
                    QUOTE(last));
    write_name(listing, "NextMarker", last);
    return true;
}

bool s3_list_objects(FILE *out, struct text bucket, const struct folder *folder,
                     struct engine *engine, const struct s3_query *query, struct error *error)
{
    struct listing listing = {.out = out, .folder = folder, .engine = engine};
    struct file_path resumed;
    if (!read_request(&listing, query, error) || !read_token(listing.token, &resumed, error))
        return false;
    const struct text after = listing.token.length > 0 ? text_of(resumed.text) : listing.marker;
    xml_begin(out, "ListBucketResult");
    write_echoes(&listing, bucket);
    if (!write_entries(&listing, after, error) || !write_continuation(&listing, error))
        return false;
    xml_end(out, "ListBucketResult");
    return true;
}
