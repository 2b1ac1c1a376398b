#include "daemon/http/reply_file.h"

#include <inttypes.h>
#include <microhttpd.h>
#include <stdlib.h>

#include "daemon/http/conditions.h"
#include "daemon/http/connections.h"
#include "proto/program/log.h"
#include "proto/wire/json_build.h"

/* A body up to this size is made before its status is chosen, and leaves with its headers in one
 * write. A longer one is made a chunk at a time, as the client takes it. */
#define CHUNK_BYTES ((size_t)256 << 10)

static ssize_t read_chunk(void *context, uint64_t position, char *out, size_t capacity)
{
    (void)position; /* always where the last chunk ended */
    struct exchange *exchange = context;
    const size_t length = min_u64(exchange->file_end - exchange->file_offset, capacity);
    struct error error;
    exchange_count_sent(exchange); /* libmicrohttpd asks only once the last chunk has left */
    connection_stop_clock(exchange->clock);
    job_enter(&exchange->job);
    const bool ok = file_read_at(exchange->file, exchange->file_offset, length, out, &error);
    job_leave();
    disconnect_note_sending(&exchange->disconnect);
    connection_await_reader(exchange->clock, exchange->server);
    if (!ok) {
        if (!exchange->job.stopped)
            log_message(&standard_error_log, "a reply was cut short: %s", error.detail);
        return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    exchange->file_offset += length;
    exchange->pending_bytes = length;
    return (ssize_t)length;
}

static bool set_body(struct exchange *exchange, uint64_t length, bool is_sent, struct error *error)
{
    const char *media_type = exchange->file->media_type;
    if (is_sent && length <= CHUNK_BYTES) {
        uint8_t *bytes = malloc(length + 1);
        if (!bytes || file_read_at(exchange->file, exchange->file_offset, length, bytes, error))
            return reply_bytes(exchange, media_type, bytes, length, error);
        free(bytes);
        return false;
    }
    exchange->response = MHD_create_response_from_callback(length, is_sent ? CHUNK_BYTES : 1,
                                                           read_chunk, exchange, NULL);
    reply_header(exchange, "Content-Type", media_type);
    return exchange->response || fail_memory(error);
}

/* A header that may be spread over several lines. */
struct tag_search {
    const char *header, *etag;
    enum comparison comparison;
    bool is_present, is_listed;
};

static enum MHD_Result search_line(void *context, enum MHD_ValueKind kind, const char *name,
                                   const char *value)
{
    (void)kind;
    struct tag_search *search = context;
    if (text_is(text_of(name), search->header)) {
        search->is_present = true;
        if (etag_listed(text_of(value), search->etag, search->comparison))
            search->is_listed = true;
    }
    return MHD_YES;
}

static struct tag_search search_tags(const struct exchange *exchange, const char *header,
                                     const char *etag, enum comparison comparison)
{
    struct tag_search search = {.header = header, .etag = etag, .comparison = comparison};
    MHD_get_connection_values(exchange->connection, MHD_HEADER_KIND, search_line, &search);
    return search;
}

/* False if the header is absent or no date, or if there is no date to compare it with. */
static bool read_date(const struct exchange *exchange, const char *header,
                      const struct validators *validators, time_t *date)
{
    return validators->modified != 0 && http_date_parse(exchange_header(exchange, header), date);
}

static bool has_own_date(const struct exchange *exchange, const char *header,
                         const struct validators *validators)
{
    time_t date = 0;
    return read_date(exchange, header, validators, &date) && date == validators->modified;
}

static bool is_as_required(const struct exchange *exchange, const struct validators *validators)
{
    const struct tag_search tags =
        search_tags(exchange, "If-Match", validators->etag.text, COMPARE_STRONG);
    if (tags.is_present)
        return tags.is_listed;
    time_t date = 0;
    return !read_date(exchange, "If-Unmodified-Since", validators, &date) ||
           validators->modified <= date;
}

static bool is_known_to_client(const struct exchange *exchange, const struct validators *validators)
{
    const struct tag_search tags =
        search_tags(exchange, "If-None-Match", validators->etag.text, COMPARE_WEAK);
    if (tags.is_present)
        return tags.is_listed;
    time_t date = 0;
    return read_date(exchange, "If-Modified-Since", validators, &date) &&
           validators->modified <= date;
}

/* The status that the request's headers ask for, in the order of RFC 9110, 13.2.2. For a 206 it
 * sets the range too. */
static unsigned choose_status(const struct exchange *exchange, const struct validators *validators,
                              uint64_t *offset, uint64_t *length)
{
    if (!is_as_required(exchange, validators))
        return MHD_HTTP_PRECONDITION_FAILED;
    if (is_known_to_client(exchange, validators))
        return exchange->method == METHOD_POST ? MHD_HTTP_PRECONDITION_FAILED
                                               : MHD_HTTP_NOT_MODIFIED;
    if (!validators->range.data || !exchange->file->seekable)
        return MHD_HTTP_OK;
    const struct text condition = exchange_header(exchange, "If-Range");
    if (condition.data && !etag_equals(condition, validators->etag.text) &&
        !has_own_date(exchange, "If-Range", validators))
        return MHD_HTTP_OK;
    switch (range_parse(validators->range, exchange->file->size, offset, length)) {
    case RANGE_SELECTED:
        return MHD_HTTP_PARTIAL_CONTENT;
    case RANGE_UNSATISFIABLE:
        return MHD_HTTP_RANGE_NOT_SATISFIABLE;
    default:
        return MHD_HTTP_OK;
    }
}

static void name_device(struct exchange *exchange)
{
    if (exchange->file->device)
        reply_header(exchange, "Tensor-Device", exchange->file->device->name);
}

static bool refuse_range(struct exchange *exchange, uint64_t size, struct error *error)
{
    char range[32];
    snprintf(range, sizeof range, "bytes */%" PRIu64, size);
    fail(error, STATUS_BAD_RANGE, "the range selects none of the %" PRIu64 " bytes", size);
    exchange->reply_error(exchange, error);
    reply_header(exchange, "Content-Range", range);
    name_device(exchange);
    return true;
}

struct etag etag_of(struct hash128 identity, const char *suffix)
{
    struct etag etag;
    snprintf(etag.text, sizeof etag.text, "\"%016" PRIx64 "%016" PRIx64 "%s\"", identity.high,
             identity.low, suffix);
    return etag;
}

bool reply_file_with(struct exchange *exchange, struct file *file,
                     const struct validators *validators, struct error *error)
{
    exchange->file = file;
    const char *etag = validators->etag.text;
    uint64_t first = 0, length = file->size;
    const unsigned status = choose_status(exchange, validators, &first, &length);
    const uint64_t size = file->size, limit = exchange->server->options.max_response_bytes;
    const bool is_sent = exchange->method != METHOD_HEAD && status != MHD_HTTP_NOT_MODIFIED;
    if (status == MHD_HTTP_PRECONDITION_FAILED)
        return fail(
            error, STATUS_PRECONDITION_FAILED, "the request's %s does not hold: the ETag is %s",
            validators->modified ? "If-Match or If-Unmodified-Since" : "If-Match or If-None-Match",
            etag);
    if (status == MHD_HTTP_RANGE_NOT_SATISFIABLE)
        return refuse_range(exchange, size, error);
    if (is_sent && length > limit && !file->is_in_memory)
        return fail(error, STATUS_INVALID,
                    "the reply would have %s, over this server's --max-response-bytes of %" PRIu64
                    "; ask for a slice or a Range",
                    bytes_digits(length).text, limit);
    exchange->file_offset = first;
    exchange->file_end = first + length;
    if (!file_prepare(file, first, is_sent ? length : 0, error) ||
        !set_body(exchange, length, is_sent, error))
        return false;
    exchange->status = status;
    reply_header(exchange, "ETag", etag);
    if (validators->modified != 0)
        reply_header(exchange, "Last-Modified",
                     http_date(not_after_now(validators->modified)).text);
    reply_header(exchange, "Accept-Ranges", file->seekable ? "bytes" : "none");
    name_device(exchange);
    if (status == MHD_HTTP_PARTIAL_CONTENT) {
        char range[72];
        snprintf(range, sizeof range, "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, first,
                 first + length - 1, size);
        reply_header(exchange, "Content-Range", range);
    }
    return true;
}

bool reply_file(struct exchange *exchange, struct file *file, struct error *error)
{
    if (!file)
        return false;
    struct validators validators = {.etag = etag_of(file->identity, "")};
    if (exchange->method == METHOD_GET)
        validators.range = exchange_header(exchange, "Range");
    return reply_file_with(exchange, file, &validators, error);
}

bool reply_text(struct exchange *exchange, const char *media_type, char *text, size_t length,
                struct error *error)
{
    return reply_file(exchange, memory_file(media_type, text, length, error), error);
}

bool reply_json(struct exchange *exchange, json_t *json, struct error *error)
{
    size_t length = 0;
    char *text = json_line(json, JSON_INDENT(2), &length);
    json_decref(json);
    return reply_text(exchange, "application/json", text, length, error);
}
