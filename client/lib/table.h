/* A shared checkpoint's table of tensors. */
#pragma once

#include "client/lib/common.h"
#include "tensorwell.pb-c.h"

/* Starts as all zeros. */
struct table {
    Tensorwell__V1__CheckpointTable *message; /* which the entries point into */
    tw_entry *entries;                        /* by name */
    size_t count;
};

/* From the memfd that came with the reply. Free the table even after a failure. */
tw_status table_read(struct table *table, int fd, const Tensorwell__V1__BufferReply *reply);
const tw_entry *table_find(const struct table *table, const char *name);
void table_free(struct table *table);
