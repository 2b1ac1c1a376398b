#include "proto/folders/shard.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/base/job.h"
#include "proto/folders/folder.h"
#include "proto/formats/safetensors.h"
#include "proto/formats/tensor_file.h"

/* An entry at its longest: a name of escapes, and the rest. */
#define MAX_ENTRY_BYTES ((size_t)8 * MAX_NAME_BYTES)
/* A stream doubles its buffer, and has the old one too while it copies. */
#define HEADER_SWELLING 3

static bool hold(struct shard *shard, size_t bytes, struct error *error)
{
    if (!job_charge(bytes, error))
        return false;
    shard->held_bytes += bytes;
    return true;
}

static bool write_entries(struct shard *shard, struct error *error)
{
    size_t length = 0, charged_length = 0;
    for (size_t k = 0; k < shard->count; k++) {
        const struct manifest_tensor *tensor = &shard->tensors[k];
        const struct stored_tensor declared = manifest_declared(tensor);
        if (!job_poll(error) ||
            !hold(shard, HEADER_SWELLING * (length + MAX_ENTRY_BYTES - charged_length), error))
            return false;
        charged_length = length + MAX_ENTRY_BYTES;
        if (!safetensors_declare(&shard->header, tensor->name, &declared, shard->offsets[k],
                                 tensor->bytes, error))
            return error_add_tensor(error, tensor->name);
        shard->offsets[k + 1] = shard->offsets[k] + tensor->bytes;
        identity_mix(&shard->identity, xxh3_128(tensor->query, strlen(tensor->query)));
        length = buffer_length(&shard->header);
        if (ferror(shard->header.file))
            return fail_memory(error);
        if (length >= MAX_STORED_HEADER_BYTES - 64)
            return fail_key(error, "tensors", "the header would pass safetensors' limit of 100 MB");
    }
    return true;
}

static bool lay_out(struct shard *shard, const char *metadata, struct error *error)
{
    struct buffer *header = &shard->header;
    const size_t table_bytes = (shard->count + 1) * sizeof *shard->offsets;
    if (!hold(shard,
              table_bytes + MAX_ENTRY_BYTES + HEADER_SWELLING * (metadata ? strlen(metadata) : 0),
              error))
        return false;
    shard->offsets = calloc(1, table_bytes);
    shard->on_devices = calloc(1, sizeof *shard->on_devices);
    if (!shard->offsets || !shard->on_devices)
        return fail_memory(error);
    if (!safetensors_begin(header, metadata, error) ||
        !safetensors_finish(header, write_entries(shard, error), error))
        return false;
    job_refund(shard->held_bytes - table_bytes - header->length);
    shard->held_bytes = table_bytes + header->length;
    for (size_t k = 0; k <= shard->count; k++)
        shard->offsets[k] += header->length;
    identity_mix(&shard->identity, xxh3_128(header->data, header->length));
    return true;
}

bool shard_create(struct shard *shard, const struct manifest_tensor *tensors, size_t count,
                  const char *metadata, struct error *error)
{
    *shard = (struct shard){.tensors = tensors, .count = count};
    if (lay_out(shard, metadata, error))
        return true;
    shard_free(shard);
    return false;
}

void shard_free(struct shard *shard)
{
    free(shard->header.data);
    free(shard->offsets);
    if (shard->on_devices)
        free(*shard->on_devices);
    free((void *)shard->on_devices);
    *shard = (struct shard){0};
}

static bool add_devices(const struct shard *shard, struct engine *engine, struct hash128 *identity,
                        struct error *error)
{
    for (size_t k = 0; k < shard->count; k++) {
        if (!shard->tensors[k].needs_device)
            continue;
        if (!job_poll(error))
            return false;
        struct tensor *tensor = manifest_open(&shard->tensors[k], engine, error);
        if (!tensor)
            return false;
        identity_mix(identity, tensor_identity("", tensor));
        tensor_close(tensor);
    }
    return true;
}

static bool identify(const struct shard *shard, struct engine *engine, struct hash128 *identity,
                     struct error *error)
{
    struct hash128 *known = *shard->on_devices;
    if (known) {
        *identity = *known;
        return true;
    }
    *identity = shard->identity;
    if (!add_devices(shard, engine, identity, error))
        return false;
    struct hash128 *found = malloc(sizeof *found);
    if (!found)
        return fail_memory(error);
    *found = *identity;
    if (!atomic_compare_exchange_strong(shard->on_devices, &known, found))
        free(found); /* another output was sooner */
    return true;
}

struct shard_output {
    struct file output;
    const struct shard *shard;
    struct engine *engine;
    struct tensor *tensor; /* the one being read */
    struct reader reader;
};

/* Opens the tensor at the output's position, if that is in one. */
static bool open_tensor(struct file *output, struct error *error)
{
    struct shard_output *own = (struct shard_output *)output;
    const struct shard *shard = own->shard;
    if (output->position < shard->header.length || output->position == output->end)
        return true;
    /* The last one that starts by here, so never an empty one. */
    const size_t k = offset_at_or_before(shard->offsets, shard->count, output->position);
    const uint64_t offset = output->position - shard->offsets[k];
    reader_close(&own->reader);
    tensor_close(own->tensor);
    own->tensor = NULL;
    if (job_poll(error))
        own->tensor = manifest_open(&shard->tensors[k], own->engine, error);
    if (!own->tensor || !tensor_can_start(own->tensor, offset, error))
        return false;
    const uint64_t end = min_u64(output->end, shard->offsets[k + 1]);
    reader_continue(&own->reader, own->tensor, offset, end - output->position, output->end - end);
    return true;
}

static bool shard_next(struct file *output, uint8_t *scratch, size_t wanted, struct span *span,
                       struct error *error)
{
    struct shard_output *own = (struct shard_output *)output;
    if (header_span(&own->shard->header, output->position, wanted, span))
        return true;
    if (own->reader.position == own->reader.end && !open_tensor(output, error))
        return false;
    return reader_next(&own->reader, scratch, wanted, span, error);
}

static void shard_output_destroy(struct file *output)
{
    struct shard_output *own = (struct shard_output *)output;
    reader_close(&own->reader);
    tensor_close(own->tensor);
    free(own);
}

static const struct file_kind shard_kind = {
    .next = shard_next,
    .can_start = open_tensor,
    .destroy = shard_output_destroy,
};

struct file *shard_output(const struct shard *shard, struct engine *engine, struct error *error)
{
    struct file output = output_of(&shard_kind, shard->offsets[shard->count]);
    output.media_type = formats[FORMAT_SAFETENSORS].media_type;
    output.seekable = true;
    if (!identify(shard, engine, &output.identity, error))
        return NULL;
    struct shard_output *own = malloc(sizeof *own);
    if (!own) {
        fail_memory(error);
        return NULL;
    }
    *own = (struct shard_output){.output = output, .shard = shard, .engine = engine};
    return &own->output;
}
