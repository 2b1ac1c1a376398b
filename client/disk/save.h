/* Puts one file's bytes where -o says: on a disk through the writer, or into a descriptor, a pipe
 * or a device. */
#pragma once

#include "client/disk/destination.h"
#include "client/disk/job.h"

struct single {
    struct producer producer;
    /* If destination_is_on_disk, it is known from the start. Otherwise the producer may set it. */
    const uint64_t *size;
    uint64_t manifest; /* as in struct write_job */
};

/* A reader that closes its pipe is no error. */
bool save(const struct destination *destination, const struct single *single,
          struct write_options options, struct error *error);
