#include "daemon/http/framing.h"

#include <ctype.h>
#include <microhttpd.h>
#include <string.h>

#include "daemon/http/mhd_internals.h"

static bool check_head_cost(size_t cost, struct error *error)
{
    if (cost <= MAX_HEAD_BYTES)
        return true;
    return fail(error, STATUS_HEAD_TOO_LARGE,
                "the request line and headers may have %zu bytes, counting %d more for each "
                "header, cookie and query key",
                MAX_HEAD_BYTES, HEAD_ENTRY_BYTES);
}

bool framing_target_fits(const char *target, struct error *error)
{
    size_t cost = strlen(target);
    for (const char *c = strchr(target, '&'); c; c = strchr(c + 1, '&'))
        cost += HEAD_ENTRY_BYTES;
    return check_head_cost(cost, error);
}

bool framing_head_fits(struct MHD_Connection *connection, struct error *error)
{
    const size_t bytes =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)->header_size;
    const int entries = MHD_get_connection_values(
        connection, MHD_HEADER_KIND | MHD_COOKIE_KIND | MHD_GET_ARGUMENT_KIND, NULL, NULL);
    return check_head_cost(bytes + (size_t)entries * HEAD_ENTRY_BYTES, error);
}

struct header_counts {
    unsigned lengths, encodings;
    const char *fault;
};

static enum MHD_Result inspect(void *context, enum MHD_ValueKind kind, const char *name,
                               const char *value)
{
    (void)kind;
    struct header_counts *counts = context;
    for (const char *c = name; *c; c++)
        if (!isgraph((unsigned char)*c))
            counts->fault = "a header's name holds a space or a control character";
    if (strchr(value, '\r'))
        counts->fault = "a header holds a carriage return";
    if (text_is(text_of(name), "Content-Length"))
        counts->lengths++;
    if (text_is(text_of(name), "Transfer-Encoding")) {
        counts->encodings++;
        if (!text_is(text_of(value), "chunked"))
            counts->fault = "Transfer-Encoding can only be chunked";
    }
    return MHD_YES;
}

bool framing_check(struct MHD_Connection *connection, const char *method, size_t target_length,
                   const char *version, struct error *error)
{
    struct header_counts counts = {0};
    MHD_get_connection_values(connection, MHD_HEADER_KIND, inspect, &counts);
    const char *fault = counts.fault;
    if (counts.lengths + counts.encodings > 1)
        fault = "a request may have one Content-Length or one Transfer-Encoding, not more";
    else if (counts.encodings > 0 && strcmp(version, MHD_HTTP_VERSION_1_0) == 0)
        fault = "HTTP/1.0 has no Transfer-Encoding";
    else if (mhd_has_dropped_text(connection, method, target_length, version))
        fault = "the request holds a NUL, a folded header or a stray space";
    return !fault || fail(error, STATUS_INVALID, "%s", fault);
}
