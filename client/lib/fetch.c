/* Downloads that count their bytes, and resume. */
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "client/lib/client.h"
#include "kernels/base/clock.h"

#define FIRST_PAUSE_S 0.05
#define LONGEST_PAUSE_S 0.5
/* A server that accepts the range and sends none of it is not restarting. */
#define MAX_EMPTY_REPLIES 4

struct download {
    tw_client *client;
    char *query;
    bool head_only;
    uint64_t position, end; /* what the callback still needs; `end` may be TW_TO_END at first */
    uint64_t capacity;
    tw_callback callback;
    void *context;
    tw_info *exported;

    /* From the first good reply. */
    char *location, *etag;

    /* About the current reply. */
    bool accepted;
    uint64_t arriving; /* the offset of its next byte */
    tw_status verdict; /* why this client stopped the reply */
    char headers[16384], problem[4096];
    size_t headers_length, problem_length;
};

/* Keeps the lines as strings, one after another. curl_easy_header needs curl 7.83. */
static size_t on_header(char *line, size_t one, size_t length, void *context)
{
    (void)one;
    struct download *d = context;
    size_t kept = length;
    if (length >= 5 && memcmp(line, "HTTP/", 5) == 0)
        d->headers_length = 0;
    while (kept > 0 && (unsigned char)line[kept - 1] <= ' ')
        kept--;
    if (kept < sizeof d->headers - d->headers_length) {
        *(char *)mempcpy(d->headers + d->headers_length, line, kept) = '\0';
        d->headers_length += kept + 1;
    }
    return length;
}

static const char *header(const struct download *d, const char *name)
{
    const size_t length = strlen(name);
    for (const char *line = d->headers; line < d->headers + d->headers_length;
         line += strlen(line) + 1)
        if (strncasecmp(line, name, length) == 0 && line[length] == ':')
            return line + length + 1 + strspn(line + length + 1, " \t");
    return NULL;
}

static long http_status(const struct download *d)
{
    long status = 0;
    curl_easy_getinfo(d->client->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

/* `text` is numbers with commas between them. */
static void read_shape(tw_info *info, const char *text)
{
    while (*text >= '0' && info->rank < INFO_MAX_RANK) {
        char *end = NULL;
        info->shape[info->rank++] = strtoull(text, &end, 10);
        if (*end == '\0')
            break;
        text = end + 1;
    }
}

static tw_status describe(struct download *d, uint64_t size)
{
    const char *shape = header(d, "Tensor-Shape"), *dtype = header(d, "Tensor-Dtype");
    const char *device = header(d, "Tensor-Device"), *location = header(d, "Content-Location");
    const char *etag = header(d, "ETag");
    if (!dtype || !device || !location || !etag || location[0] != '/')
        return failure(TW_ERROR_CONNECTION, "%s did not answer as a Tensorwell daemon does",
                       d->client->address);
    tw_info info = TW_INFO_INIT;
    if (shape)
        read_shape(&info, shape);
    info.bytes = size;
    snprintf(info.dtype, sizeof info.dtype, "%s", dtype);
    snprintf(info.device, sizeof info.device, "%s", device);
    info_from_url(&info, location);
    info_export(d->exported, &info);
    if (d->end == TW_TO_END)
        d->end = size;
    if (d->position > d->end || d->end > size)
        return failure(TW_ERROR_ARGUMENT, "the range ends past the tensor's %" PRIu64 " bytes",
                       size);
    if (size > d->capacity)
        return failure(TW_ERROR_ARGUMENT, "the tensor has %" PRIu64 " bytes, the buffer %" PRIu64,
                       size, d->capacity);
    d->location = strdup(location);
    d->etag = strdup(etag);
    return d->location && d->etag ? TW_OK : out_of_memory();
}

/* Checks the headers of a 200 or 206. */
static tw_status accept_reply(struct download *d)
{
    const char *range = header(d, "Content-Range"), *etag = header(d, "ETag");
    const char *size = header(d, "Content-Length");
    d->accepted = true;
    d->arriving = 0;
    if (range) { /* "bytes FIRST-LAST/SIZE" */
        const char *slash = strchr(range, '/');
        size = slash ? slash + 1 : NULL;
        d->arriving = strtoull(range + strcspn(range, " "), NULL, 10);
    }
    if (!size || d->arriving > d->position)
        return failure(TW_ERROR_CONNECTION, "%s sent no length, or the wrong range",
                       d->client->address);
    if (!d->etag)
        return describe(d, strtoull(size, NULL, 10));
    if (!etag || strcmp(etag, d->etag) != 0)
        return failure(TW_ERROR_CONNECTION, "the stream was cut, and %s now has other bytes for it",
                       d->client->address);
    return TW_OK;
}

static bool is_tensor(long status)
{
    return status == 200 || status == 206;
}

static size_t on_data(char *data, size_t one, size_t length, void *context)
{
    (void)one;
    struct download *d = context;
    if (!d->accepted && !is_tensor(http_status(d))) {
        if (length > sizeof d->problem - d->problem_length)
            return 0;
        memcpy(d->problem + d->problem_length, data, length);
        d->problem_length += length;
        return length;
    }
    if (!d->accepted) {
        d->verdict = accept_reply(d);
        if (d->verdict != TW_OK)
            return 0;
    }
    /* A server that ignored the range sends bytes before it and after it. */
    const uint64_t start = d->arriving;
    d->arriving += length;
    const uint64_t stop = d->arriving < d->end ? d->arriving : d->end;
    if (stop > d->position) {
        if (d->callback(d->context, data + (d->position - start), stop - d->position) != 0) {
            d->verdict = failure(TW_ERROR_CANCELLED, "the callback stopped the stream");
            return 0;
        }
        d->position = stop;
    }
    return d->arriving > d->end ? 0 : length;
}

static tw_status refused(const struct download *d)
{
    json_t *problem = json_loadb(d->problem, d->problem_length, 0, NULL);
    tw_status status =
        refusal(http_status(d), json_string_value(json_object_get(problem, "detail")),
                json_string_value(json_object_get(problem, "field")));
    json_decref(problem);
    return status;
}

/* The spec's own escapes stay; what a URL cannot hold is escaped. */
static char *first_url(const struct download *d, bool with_query)
{
    const char *route = with_query ? "/v1/tensor?" : "/v1/tensor";
    char *url = malloc(strlen(d->client->base) + strlen(route) + 3 * strlen(d->query) + 1);
    if (!url)
        return NULL;
    char *end = stpcpy(stpcpy(url, d->client->base), route);
    for (const unsigned char *c = (const unsigned char *)d->query; with_query && *c; c++) {
        if (*c <= ' ' || *c > '~' || *c == '#')
            end += snprintf(end, sizeof "%00", "%%%02X", *c);
        else
            *end++ = (char)*c;
    }
    *end = '\0';
    return url;
}

static bool prepare(struct download *d, struct curl_slist **headers)
{
    CURL *curl = d->client->curl;
    const bool whole = d->position == 0 && d->end == TW_TO_END;
    /* seed=random needs a POST. */
    const bool post = whole && !d->head_only && strcasestr(d->query, "random");
    char range[48], *url = NULL, *condition = NULL;
    if (!d->etag)
        url = first_url(d, !post);
    else if (asprintf(&url, "%s%s", d->client->base, d->location) < 0)
        url = NULL;
    if (d->etag && asprintf(&condition, "If-Range: %s", d->etag) >= 0) {
        *headers = curl_slist_append(NULL, condition);
        free(condition);
    }
    if (d->end == TW_TO_END)
        snprintf(range, sizeof range, "%" PRIu64 "-", d->position);
    else
        snprintf(range, sizeof range, "%" PRIu64 "-%" PRIu64, d->position, d->end - 1);
    curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)d->head_only);
    if (post)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, d->query);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, *headers);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, d);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, d);
    const bool ranged = !whole && !d->head_only;
    const bool ok = url && curl_easy_setopt(curl, CURLOPT_URL, url) == CURLE_OK &&
                    curl_easy_setopt(curl, CURLOPT_RANGE, ranged ? range : NULL) == CURLE_OK;
    free(url);
    return ok;
}

static tw_status fail_cut(const struct download *d, const char *cause)
{
    return failure(TW_ERROR_CONNECTION,
                   "the stream from %s was cut at byte %" PRIu64 " of %" PRIu64 ": %s",
                   d->client->address, d->position, d->end, cause);
}

static tw_status attempt(struct download *d)
{
    struct curl_slist *headers = NULL;
    d->accepted = false;
    d->problem_length = 0;
    d->client->cause[0] = '\0';
    CURLcode result =
        prepare(d, &headers) ? curl_easy_perform(d->client->curl) : CURLE_OUT_OF_MEMORY;
    curl_slist_free_all(headers);
    const long status = http_status(d);
    /* The headers of a first reply that broke off before its first byte are enough to resume. */
    const bool check_headers = result == CURLE_OK || (!d->etag && result != CURLE_OUT_OF_MEMORY);
    if (check_headers && is_tensor(status) && !d->accepted)
        d->verdict = accept_reply(d);
    if (d->verdict != TW_OK)
        return d->verdict;
    if (d->accepted && (d->head_only || d->position == d->end))
        return TW_OK;
    if ((result == CURLE_OK || d->problem_length > 0) && !is_tensor(status))
        return refused(d);
    const char *cause = d->client->cause[0] ? d->client->cause : curl_easy_strerror(result);
    if (!d->etag)
        return failure(TW_ERROR_CONNECTION, "cannot reach %s: %s", d->client->address, cause);
    return fail_cut(d, result == CURLE_OK ? "it ended early" : cause);
}

/* Resuming needs the first reply's ETag, and a failure that was not our own decision. */
static bool can_resume(const struct download *d, tw_status status)
{
    return d->etag && d->verdict == TW_OK &&
           (status == TW_ERROR_CONNECTION || status == TW_ERROR_BUSY);
}

static double next_pause(double pause_s)
{
    if (pause_s < FIRST_PAUSE_S)
        return FIRST_PAUSE_S;
    return 2 * pause_s < LONGEST_PAUSE_S ? 2 * pause_s : LONGEST_PAUSE_S;
}

/* Tries until the client's timeout has passed with no new byte. */
static tw_status resume(struct download *d, tw_status status)
{
    double deadline = seconds_now() + d->client->patience_s, pause_s = 0;
    unsigned empty_replies = 0;
    while (can_resume(d, status) && empty_replies < MAX_EMPTY_REPLIES) {
        const double left_s = deadline - seconds_now();
        if (left_s <= 0)
            break;
        const struct timespec pause = timespec_of(pause_s < left_s ? pause_s : left_s);
        nanosleep(&pause, NULL);
        const uint64_t before = d->position;
        status = attempt(d);
        if (d->position > before) {
            deadline = seconds_now() + d->client->patience_s;
            pause_s = 0;
            empty_replies = 0;
        } else {
            pause_s = next_pause(pause_s);
            empty_replies += is_tensor(http_status(d));
        }
    }
    if (status != TW_ERROR_BUSY)
        return status;
    char cause[256];
    snprintf(cause, sizeof cause, "%s", tw_error_message());
    return fail_cut(d, cause);
}

static tw_status download(struct download *d, const char *spec)
{
    tw_status status = query_from_spec(spec, KEEP_URL_FORMAT, &d->query);
    if (status != TW_OK)
        return status;
    status = attempt(d);
    if (can_resume(d, status))
        status = resume(d, status);
    free(d->query);
    free(d->location);
    free(d->etag);
    return status;
}

tw_status tw_stream(tw_client *client, const char *spec, uint64_t offset, uint64_t length,
                    tw_callback callback, void *context, tw_info *info)
{
    if (!client || !spec || !callback || !info_is_valid(info))
        return missing_argument(__func__);
    if (length != TW_TO_END && length >= TW_TO_END - offset)
        return failure(TW_ERROR_ARGUMENT, "offset + length overflows");
    struct download d = {
        .client = client,
        .head_only = length == 0,
        .position = offset,
        .end = length == TW_TO_END ? TW_TO_END : offset + length,
        .capacity = UINT64_MAX,
        .callback = callback,
        .context = context,
        .exported = info,
    };
    return download(&d, spec);
}

static int append(void *context, const void *data, size_t length)
{
    char **end = context;
    *end = mempcpy(*end, data, length);
    return 0;
}

tw_status tw_fetch(tw_client *client, const char *spec, void *out, size_t capacity, tw_info *info)
{
    char *end = out;
    if (!client || !spec || (!out && capacity > 0) || !info_is_valid(info))
        return missing_argument(__func__);
    struct download d = {
        .client = client,
        .end = TW_TO_END,
        .capacity = capacity,
        .callback = append,
        .context = &end,
        .exported = info,
    };
    return download(&d, spec);
}

tw_status tw_describe(tw_client *client, const char *spec, tw_info *info)
{
    char byte = 0, *end = &byte;
    tw_status status = tw_stream(client, spec, 0, 0, append, NULL, info);
    /* A refused HEAD has no body to say why. */
    if (status != TW_OK && status != TW_ERROR_CONNECTION && status != TW_ERROR_ARGUMENT)
        status = tw_stream(client, spec, 0, 1, append, &end, info);
    return status;
}
