/* Checks one tensor of a file against a spec. */
#include <string.h>

#include "client/verify/check.h"
#include "proto/formats/safetensors.h"
#include "proto/formats/stored.h"
#include "proto/program/log.h"
#include "proto/spec/warnings.h"

static bool adopt_header(struct request *request, const struct stored_tensor *stored,
                         struct error *error)
{
    struct spec *spec = &request->spec;
    spec->column_major = stored->column_major;
    if (spec_is_quantised(spec)) /* the file has only the part's shape and dtype */
        return spec->has_shape || spec_stop_gives_shape(spec) ||
               fail_key(error, "shape", "with quant, give the shape and dtype of the source");
    if (!spec->dtype && !stored->dtype)
        return fail_key(error, "dtype", "the file's type '%s' does not tell it; give dtype=...",
                        stored->type);
    if (!spec->has_shape && stored->rank > MAX_RANK)
        return fail_key(error, "shape", "the file has %d axes, and at most %d can be made",
                        stored->rank, MAX_RANK);
    if (!spec->has_shape && spec->slice_count > 0 && !spec_stop_gives_shape(spec))
        return fail_key(error, "shape",
                        "the file has only the slice's; give that of the whole tensor");
    if (!spec->dtype)
        spec->dtype = stored->dtype;
    const bool stop_gives_shape =
        spec_stop_gives_shape(spec) && (stored->rank == 1 || spec->slice_count > 0);
    if (!spec->has_shape && !stop_gives_shape) {
        spec->has_shape = true;
        spec->rank = stored->rank;
        memcpy(spec->shape, stored->shape, sizeof spec->shape);
    }
    return true;
}

/* The tensor is the input's next bytes. `stored` describes it from the header, or NULL for raw
 * bytes. */
static bool check_one(struct check *check, const struct stored_tensor *stored, struct error *error)
{
    static const struct stored_tensor raw = {0};
    struct plan plan;
    if (stored && !adopt_header(&check->request, stored, error))
        return false;
    if (!request_plan(&check->request, &plan, error))
        return false;
    spec_warnings(&check->request, &plan, &warning_log);
    const struct stored_tensor expected = safetensors_stored(&plan);
    if (stored && !compare_header(&check->findings, stored, &expected))
        return true;
    return compare_tensor(check, stored ? stored : &raw, &plan, error);
}

/* For a file that ends with its one tensor. */
static bool check_lone(struct check *check, const struct stored_tensor *stored, struct error *error)
{
    if (!check_one(check, stored, error))
        return false;
    const bool was_compared = check->findings.tensors > 0;
    return !was_compared || check_length(check, check->input.position, error);
}

static bool check_npy(struct check *check, struct error *error)
{
    struct stored_tensor stored;
    if (!input_read_header(&check->input, FORMAT_NPY, error) ||
        !npy_read(check->input.header, &stored, error))
        return check_note_damage(check, error);
    return check_lone(check, &stored, error);
}

/* The name is not taken from the file. If the user forgot it, nearly every element differs. */
static void hint_at_name(struct check *check, const char *name)
{
    const struct request *request = &check->request;
    if (check->findings.differing > check->findings.elements / 4 && !request->name[0] &&
        !request->spec.has_stream && !request_has(request, KEY_SEED_BYTES) &&
        strcmp(name, "tensor") != 0)
        mismatch(&check->findings, "hint", name, "if it was made with this name, give name= too");
}

/* The tensor is the only one in the list, or the one that the request names. */
static bool check_named(struct check *check, struct error *error)
{
    const struct safetensors_list *list = &check->input.list;
    if (list->count > 1 && !check->request.name[0])
        return fail_key(error, "name", "the file has %zu tensors; name one, or give --manifest",
                        list->count);
    for (size_t k = 0; k < list->count; k++) {
        const struct safetensors_item *item = &list->items[k];
        if (list->count > 1 && strcmp(item->name, check->request.name) != 0)
            continue;
        const struct stored_tensor stored = safetensors_tensor(item);
        if (!check_skip_to(check, item, error) || !check_one(check, &stored, error))
            return false;
        hint_at_name(check, item->name);
        return true;
    }
    mismatch(&check->findings, "missing", request_tensor_name(&check->request),
             "is not in the file");
    return true;
}

static bool check_safetensors(struct check *check, struct error *error)
{
    check->request.name_is_label = true;
    if (!input_read_header(&check->input, FORMAT_SAFETENSORS, error))
        return check_note_damage(check, error);
    return check_named(check, error) &&
           check_length(check, check->input.header.length + check->input.list.data_bytes, error);
}

/* Says so if a file that differs as raw bytes starts like something else. */
static void hint_at_format(struct check *check)
{
    const struct text start = {check->input.prefix, check->input.prefix_length};
    const enum format announced = stored_format(start);
    if (!findings_differ(&check->findings))
        return;
    if (announced != FORMAT_RAW)
        mismatch(&check->findings, "hint", NULL,
                 "it was read as raw bytes, but starts like %s; if it is, give format=%s",
                 formats[announced].name, formats[announced].name);
    else if (start.length >= 4 && memcmp(start.data, "PK\3\4", 4) == 0)
        mismatch(&check->findings, "hint", NULL,
                 "it was read as raw bytes, but starts like a zip archive, as .npz and .pt do; "
                 "check a member, as in unzip -p x.npz arr_0.npy | tensorwell verify -");
}

static bool check_raw(struct check *check, struct error *error)
{
    if (!check_lone(check, NULL, error))
        return false;
    hint_at_format(check);
    return true;
}

static bool check_format(struct check *check, enum format format, struct error *error)
{
    if (format == FORMAT_COUNT)
        format = stored_format((struct text){check->input.prefix, check->input.prefix_length});
    if (format == FORMAT_RAW)
        return check_raw(check, error);
    if (format == FORMAT_NPY)
        return check_npy(check, error);
    if (format == FORMAT_SAFETENSORS)
        return check_safetensors(check, error);
    return fail_key(error, "format",
                    "verify reads raw, npy and safetensors; an index needs --manifest");
}

bool check_spec(struct check *check, const char *path, struct error *error)
{
    const struct request *request = &check->request;
    const enum format format =
        request_has(request, KEY_FORMAT) ? request->format : format_of_path(path);
    if (request->random_seed)
        return fail_key(error, "seed", "must be the one that made the file, not random");
    const bool ok = check_open(check, path, error) && check_format(check, format, error);
    check_close(check);
    return ok;
}
