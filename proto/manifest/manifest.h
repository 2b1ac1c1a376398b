/* A manifest names many tensors: docs/models.md. resolver.h makes one from its text. */
#pragma once

#include "kernels/base/arena.h"
#include "kernels/engine/tensor.h"
#include "proto/formats/safetensors.h"
#include "proto/spec/request.h"

#define MAX_MANIFEST_BYTES ((size_t)256 << 20)
#define MAX_MANIFEST_TENSORS 2000000

/* A plan takes kilobytes, so a tensor is kept as its query and planned again when it is read. */
struct manifest_tensor {
    char *name, *query;
    /* As the header declares them. With "stored", they may differ from the query's: */
    const struct dtype *dtype;
    uint64_t *shape;
    int rank;
    bool is_transposed; /* the query's last two axes are swapped */
    bool needs_device;  /* the spec names a device, or the bytes depend on the device */
    uint64_t bytes;
};

/* The tensors are in the order of their data: wider types first, then by name. */
struct manifest {
    struct manifest_tensor *tensors;
    size_t count;
    uint64_t bytes;
    uint64_t shard_bytes; /* its "shard_size", or 0 */
    char *metadata;       /* the JSON text of each header's __metadata__, or NULL for the usual */
    struct arena arena;   /* holds all but the array of tensors */
    size_t held_bytes;    /* of memory, for which the resolving job was charged */
};

void manifest_free(struct manifest *manifest);

struct stored_tensor manifest_declared(const struct manifest_tensor *tensor);
bool manifest_plan(const struct manifest_tensor *tensor, struct plan *plan, struct error *error);
/* Lets an open tensor use the scales that other parts of its source find, and they its own. */
bool manifest_share_scales(struct tensor *tensor, struct engine *engine, struct error *error);
/* Plans the tensor, opens it for streaming, and shares its scales. An error names the tensor. */
struct tensor *manifest_open(const struct manifest_tensor *tensor, struct engine *engine,
                             struct error *error);
/* Whether every tensor has its device and its generator here. */
bool manifest_check_devices(const struct manifest *manifest, struct engine *engine,
                            struct error *error);
