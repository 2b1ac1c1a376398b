#include "proto/manifest/manifest.h"

#include <stdlib.h>
#include <string.h>

#include "proto/spec/canonical.h"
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

bool manifest_share_scales(struct tensor *tensor, struct engine *engine, struct error *error)
{
    if (tensor->device->gpu || !scale_table_suits(&tensor->plan))
        return true;
    struct plan matrices = tensor->plan; /* with no part, and no slice of the last two axes */
    matrices.spec.params[PARAM_PART].form = NUMBER_ABSENT;
    matrices.whole_rank = matrices.whole_rank > 2 ? matrices.whole_rank - 2 : 0;
    char *source = canonical_url(&(struct request){.spec = matrices.spec}, &matrices, NULL, error);
    if (!source)
        return false;
    tensor->plan.quant.table = scale_table_acquire(&engine->scales, &tensor->plan, source);
    free(source);
    return true;
}

struct tensor *manifest_open(const struct manifest_tensor *tensor, struct engine *engine,
                             struct error *error)
{
    struct plan plan;
    struct tensor *opened = NULL;
    if (manifest_plan(tensor, &plan, error))
        opened = tensor_open(engine, &plan, FOR_STREAMING, error);
    if (opened && manifest_share_scales(opened, engine, error))
        return opened;
    tensor_close(opened);
    error_add_tensor(error, tensor->name);
    return NULL;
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
