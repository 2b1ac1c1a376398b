/* The text is written twice, a chunk at a time: first only to learn its length. That
 * keeps a reply's memory small, where the whole text could be 50 MiB. */
#include "proto/formats/tensor_file.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "proto/formats/element.h"

#define CHUNK_ELEMENTS 2048
#define CHUNK_WORTH_BYTES ((uint64_t)2 << 20) /* a costly tensor has fewer */

struct json_text {
    struct file output; /* first */
    struct tensor *tensor;
    uint64_t written;     /* elements */
    size_t start, length; /* chunk[start..length) is still to be read */
    uint8_t elements[CHUNK_ELEMENTS * 16];
    char chunk[sizeof(struct shape_text) + 64 + CHUNK_ELEMENTS * sizeof(struct element_text)];
};

static bool write_chunk(struct json_text *json, struct error *error)
{
    const struct plan *plan = &json->tensor->plan;
    const struct dtype *dtype = plan->dtype;
    const size_t most = min_u64(CHUNK_ELEMENTS, plan_elements_worth(plan, CHUNK_WORTH_BYTES));
    const size_t count = min_u64(plan->count - json->written, most);
    if (!job_poll(error) || !tensor_read(json->tensor, json->written * dtype->size,
                                         count * dtype->size, json->elements, error))
        return false;
    char *out = json->chunk;
    if (json->written == 0)
        out += snprintf(out, sizeof json->chunk, "{\"shape\":[%s],\"dtype\":\"%s\",\"data\":[",
                        shape_text(plan->shape, plan->rank, ",").text, dtype->name);
    for (size_t k = 0; k < count; k++) {
        if (json->written++ > 0)
            *out++ = ',';
        out = stpcpy(out, element_text(dtype, json->elements + k * dtype->size).text);
    }
    if (json->written == plan->count)
        out = stpcpy(out, "]}\n");
    json->start = 0;
    json->length = (size_t)(out - json->chunk);
    return true;
}

static bool json_next(struct file *output, uint8_t *scratch, size_t wanted, struct span *span,
                      struct error *error)
{
    (void)scratch;
    struct json_text *json = (struct json_text *)output;
    if (json->start == json->length && !write_chunk(json, error))
        return false;
    span->data = (const uint8_t *)json->chunk + json->start;
    span->length = min_u64(wanted, json->length - json->start);
    json->start += span->length;
    return true;
}

static void json_destroy(struct file *output)
{
    tensor_close(((struct json_text *)output)->tensor);
    free(output);
}

static bool measure(struct json_text *json, uint64_t *size, struct error *error)
{
    const uint64_t count = json->tensor->plan.count;
    if (count > MAX_JSON_ELEMENTS)
        return fail_key(error, "format",
                        "json is for at most %d elements, not %" PRIu64 "; use raw, npy or a slice",
                        MAX_JSON_ELEMENTS, count);
    json->written = 0;
    do {
        if (!write_chunk(json, error))
            return false;
        *size += json->length;
    } while (json->written < count);
    /* Go back to the start, unless the whole text is the one chunk that is already written. */
    if (*size > json->length) {
        json->written = 0;
        json->length = 0;
    }
    return true;
}

struct file *json_file(struct tensor *tensor, struct error *error)
{
    static const struct file_kind kind = {.next = json_next, .destroy = json_destroy};
    if (!job_charge(sizeof(struct json_text), error)) {
        tensor_close(tensor);
        return NULL;
    }
    struct json_text *json = malloc(sizeof *json);
    if (!json) {
        tensor_close(tensor);
        fail_memory(error);
        return NULL;
    }
    json->tensor = tensor;
    uint64_t size = 0;
    if (!measure(json, &size, error)) {
        json_destroy(&json->output);
        return NULL;
    }
    json->output = output_of(&kind, size);
    return &json->output;
}
