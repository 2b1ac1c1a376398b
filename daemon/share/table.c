#include "daemon/share/share.h"

#include <stdlib.h>

#include "tensorwell.pb-c.h"

/* Packs a table of one tensor, or with a NULL `out` only measures it. Such tables, end to end, are
 * the table of all their tensors. */
static size_t pack_row(const struct manifest_tensor *tensor, uint64_t offset, uint8_t *out)
{
    Tensorwell__V1__CheckpointTensor row = TENSORWELL__V1__CHECKPOINT_TENSOR__INIT, *rows = &row;
    row.name = tensor->name;
    row.dtype = (char *)tensor->dtype->name;
    row.n_shape = (size_t)tensor->rank;
    row.shape = tensor->shape;
    row.offset = offset;
    row.bytes = tensor->bytes;
    Tensorwell__V1__CheckpointTable table = TENSORWELL__V1__CHECKPOINT_TABLE__INIT;
    table.n_tensors = 1;
    table.tensors = &rows;
    if (out)
        return protobuf_c_message_pack(&table.base, out);
    return protobuf_c_message_get_packed_size(&table.base);
}

static bool pack(const struct manifest *manifest, uint8_t *out, uint64_t *bytes,
                 uint64_t *table_bytes, struct error *error)
{
    *bytes = *table_bytes = 0;
    for (size_t k = 0; k < manifest->count; k++) {
        if (!job_poll(error))
            return false;
        *table_bytes += pack_row(&manifest->tensors[k], *bytes, out ? out + *table_bytes : NULL);
        *bytes += padded_bytes(&manifest->tensors[k]);
    }
    return true;
}

bool table_measure(const struct manifest *manifest, uint64_t *bytes, uint64_t *table_bytes,
                   struct error *error)
{
    return pack(manifest, NULL, bytes, table_bytes, error);
}

bool table_write(const struct manifest *manifest, uint64_t table_bytes, struct shared *memfd,
                 struct error *error)
{
    if (!job_charge(table_bytes, error))
        return false;
    uint8_t *table = malloc(table_bytes + 1);
    uint64_t bytes = 0, packed = 0;
    bool ok = table ? pack(manifest, table, &bytes, &packed, error) : fail_memory(error);
    ok = ok && shared_write(memfd, memfd->bytes - packed, (struct span){table, packed}, error);
    free(table);
    job_refund(table_bytes);
    return ok;
}
