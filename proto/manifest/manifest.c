#include "proto/manifest/manifest.h"

#include <stdlib.h>
#include <string.h>

#include "proto/spec/form.h"

void manifest_free(struct manifest *manifest)
{
    free(manifest->tensors);
    arena_free(&manifest->arena);
    *manifest = (struct manifest){0};
}

struct stored_tensor manifest_declared(const struct manifest_tensor *tensor)
{
    struct stored_tensor declared = {
        .name = tensor->name, .dtype = tensor->dtype, .rank = tensor->rank};
    memcpy(declared.shape, tensor->shape, (size_t)tensor->rank * sizeof *tensor->shape);
    return declared;
}

bool manifest_plan(const struct manifest_tensor *tensor, struct plan *plan, struct error *error)
{
    struct request request = {0};
    return decode_form(&request, text_of(tensor->query), error) &&
           request_plan(&request, plan, error) &&
           (!tensor->is_transposed || plan_transpose(plan, error));
}

struct tensor *manifest_open(const struct manifest_tensor *tensor, struct engine *engine,
                             struct error *error)
{
    struct plan plan;
    struct tensor *opened = NULL;
    if (manifest_plan(tensor, &plan, error))
        opened = tensor_open(engine, &plan, FOR_STREAMING, error);
    if (!opened)
        error_add_tensor(error, tensor->name);
    return opened;
}

bool manifest_check_devices(const struct manifest *manifest, struct engine *engine,
                            struct error *error)
{
    for (size_t k = 0; k < manifest->count; k++) {
        if (!manifest->tensors[k].needs_device)
            continue;
        struct tensor *tensor = manifest_open(&manifest->tensors[k], engine, error);
        if (!tensor)
            return false;
        tensor_close(tensor);
    }
    return true;
}
