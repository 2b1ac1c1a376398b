#include "client/lib/table.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const tw_entry *)left)->name, ((const tw_entry *)right)->name);
}

static tw_status list_entries(struct table *table)
{
    table->entries = calloc(table->message->n_tensors + 1, sizeof *table->entries);
    if (!table->entries)
        return out_of_memory();
    for (; table->count < table->message->n_tensors; table->count++) {
        const Tensorwell__V1__CheckpointTensor *row = table->message->tensors[table->count];
        table->entries[table->count] = (tw_entry){
            .name = row->name,
            .dtype = row->dtype,
            .shape = row->shape,
            .offset = row->offset,
            .bytes = row->bytes,
            .rank = (uint32_t)row->n_shape,
        };
    }
    qsort(table->entries, table->count, sizeof *table->entries, compare_names);
    return TW_OK;
}

tw_status table_read(struct table *table, int fd, const Tensorwell__V1__BufferReply *reply)
{
    const size_t length = reply->table_bytes;
    if (length == 0)
        return TW_OK;
    if (fd < 0) /* the kernel drops a descriptor that does not fit in the process's table */
        return failure(TW_ERROR_SYSTEM, "cannot map the buffer: %s", strerror(EMFILE));
    uint8_t *bytes = malloc(length);
    if (!bytes)
        return out_of_memory();
    if (pread(fd, bytes, length, (off_t)reply->table_offset) == (ssize_t)length)
        table->message = tensorwell__v1__checkpoint_table__unpack(NULL, length, bytes);
    free(bytes);
    if (!table->message)
        return failure(TW_ERROR_SYSTEM, "cannot read the checkpoint's table of tensors");
    return list_entries(table);
}

const tw_entry *table_find(const struct table *table, const char *name)
{
    if (table->count == 0)
        return NULL;
    const tw_entry key = {.name = name};
    return bsearch(&key, table->entries, table->count, sizeof key, compare_names);
}

void table_free(struct table *table)
{
    protobuf_c_message_free_unpacked((ProtobufCMessage *)table->message, NULL);
    free(table->entries);
}
