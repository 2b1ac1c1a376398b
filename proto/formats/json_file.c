/* format=json. The text is written twice, a chunk at a time: first only to learn its length. That
 * keeps a reply's memory small, where the whole text could be 50 MiB. */
#include <inttypes.h>
#include <string.h>

#include "kernels/base/job.h"
#include "proto/formats/element.h"
#include "proto/formats/segment.h"
#include "proto/formats/tensor_file.h"

#define CHUNK_ELEMENTS 2048
#define CHUNK_WORTH_BYTES ((uint64_t)2 << 20) /* a costly tensor has fewer elements in a chunk */

struct json_text {
    struct file file;
    uint64_t written;    /* elements, to the end of the chunk */
    uint64_t start, end; /* of the chunk, in the file */
    char chunk[];
};

static size_t chunk_capacity(uint64_t elements)
{
    return sizeof(struct shape_text) + 64 +
           min_u64(elements, CHUNK_ELEMENTS) * sizeof(struct element_text);
}

static bool write_next_chunk(struct json_text *json, struct error *error)
{
    uint8_t elements[CHUNK_ELEMENTS * MAX_ELEMENT_BYTES];
    const struct plan *plan = &json->file.tensor->plan;
    const struct dtype *dtype = plan->dtype;
    const size_t most = min_u64(CHUNK_ELEMENTS, plan_elements_worth(plan, CHUNK_WORTH_BYTES));
    const size_t count = min_u64(plan->count - json->written, most);
    if (!job_poll(error) || !tensor_read(json->file.tensor, json->written * dtype->size,
                                         count * dtype->size, elements, error))
        return false;
    char *out = json->chunk;
    if (json->written == 0)
        out += snprintf(out, chunk_capacity(0), "{\"shape\":[%s],\"dtype\":\"%s\",\"data\":[",
                        shape_text(plan->shape, plan->rank, ",").text, dtype->name);
    for (size_t k = 0; k < count; k++) {
        if (json->written++ > 0)
            *out++ = ',';
        out = stpcpy(out, element_text(dtype, elements + k * dtype->size).text);
    }
    if (json->written == plan->count)
        out = stpcpy(out, "]}\n");
    json->start = json->end;
    json->end += (size_t)(out - json->chunk);
    return true;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): a file_kind's span_at */
static bool json_span_at(struct file *file, uint64_t offset, uint8_t *scratch, size_t capacity,
                         struct span *span, struct error *error)
{
    (void)scratch;
    struct json_text *json = (struct json_text *)file;
    if (offset < json->start) /* text can only be found from its beginning */
        json->written = json->start = json->end = 0;
    while (offset >= json->end)
        if (!write_next_chunk(json, error))
            return false;
    span->data = (const uint8_t *)json->chunk + (offset - json->start);
    span->length = min_u64(capacity, json->end - offset);
    return true;
}

static bool measure(struct json_text *json, struct error *error)
{
    const uint64_t count = json->file.tensor->plan.count;
    if (count > MAX_JSON_ELEMENTS)
        return fail_key(error, "format",
                        "json is for at most %d elements, not %" PRIu64 "; use raw, npy or a slice",
                        MAX_JSON_ELEMENTS, count);
    do {
        if (!write_next_chunk(json, error))
            return false;
    } while (json->written < count);
    json->file.size = json->end;
    return true;
}

struct file *json_file(const struct request *request, const struct plan *plan,
                       struct engine *engine, struct error *error)
{
    static const struct file_kind kind = {.span_at = json_span_at};
    const size_t bytes = sizeof(struct json_text) + chunk_capacity(plan->count);
    struct json_text *json = job_charge(bytes, error) ? file_create(&kind, bytes, error) : NULL;
    if (!json)
        return NULL;
    if (file_open_tensor(&json->file, request, plan, engine, error) && measure(json, error))
        return &json->file;
    file_close(&json->file);
    return NULL;
}
