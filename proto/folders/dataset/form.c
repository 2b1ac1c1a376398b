/* A field's "encode", "bytes" and "min_length". */
#include "proto/folders/dataset/fields.h"
#include "proto/manifest/sections.h"

/* The keys that mean something for a JPEG. */
#define JPEG_KEYS                                                                                  \
    (KEY_BIT(KEY_SHAPE) | KEY_BIT(KEY_DTYPE) | KEY_BIT(KEY_SEED) | KEY_BIT(KEY_STREAM) |           \
     KEY_BIT(KEY_NAME) | KEY_BIT(KEY_SEED_BYTES) | KEY_BIT(KEY_DEVICE))

static bool check_format(const struct dataset *dataset, const char *key, struct error *error)
{
    return dataset->format->lay_out ||
           fail_key(error, key, "needs the format tar or parquet, and the format here is %s",
                    dataset->format->info->name);
}

static bool check_jpeg_keys(const json_t *encode, key_set own_keys, const struct spec *spec,
                            struct error *error)
{
    const char *name = json_is_string(encode) ? json_string_value(encode) : "";
    if (!text_names(text_trim(text_of(name)), "jpeg", "jpg"))
        return fail_key(error, "encode", "must be \"jpeg\", which is the only encoding");
    if (spec->rank != 3 || spec->shape[2] != 3)
        return fail_key(error, "shape",
                        "must be [height, width, 3] for a JPEG, as in [375, 500, 3]");
    if ((own_keys & KEY_BIT(KEY_DTYPE)) && dtype_id(spec->dtype) != DTYPE_UINT8)
        return fail_key(error, "dtype", "must be uint8 for a JPEG");
    for (enum key key = 0; key < KEY_COUNT; key++)
        if (own_keys & ~JPEG_KEYS & KEY_BIT(key))
            return fail_key(error, key_info(key)->name,
                            "would do nothing, since a JPEG's pixels follow from its seed, shape "
                            "and bytes alone");
    return true;
}

/* Of all that a JPEG inherits, it keeps only the seed and the device. */
static void request_scan(struct request *request, uint64_t scan_bytes)
{
    const struct spec *old = &request->spec;
    request->spec = (struct spec){
        .has_shape = true,
        .rank = 1,
        .shape = {scan_bytes},
        .dtype = &dtypes[DTYPE_UINT8],
        .dist = DIST_BITS,
        .has_seed = old->has_seed,
        .seed = old->seed,
        .has_stream = old->has_stream,
        .stream = old->stream,
        .device = old->device,
    };
    request->given = (request->given & JPEG_KEYS) | KEY_BIT(KEY_DTYPE) | KEY_BIT(KEY_DIST);
    request->randint = false;
}

static bool read_jpeg(struct dataset *dataset, json_t *keys, key_set own_keys,
                      struct request *request, struct sample_form *form, struct error *error)
{
    const json_t *encode = rules_member(keys, "encode"), *size = rules_member(keys, "bytes");
    const struct spec *spec = &request->spec;
    if (!encode)
        return !size || fail_key(error, "bytes", "is only for a field with \"encode\": \"jpeg\"");
    uint64_t bytes = JPEG_LIKE_PHOTOGRAPH;
    if (!check_format(dataset, "encode", error) ||
        !check_jpeg_keys(encode, own_keys, spec, error) ||
        (size && !read_size(size, "bytes", &bytes, error)))
        return false;
    struct jpeg *jpeg = arena_alloc(&dataset->folder.arena, sizeof *jpeg, error);
    if (!jpeg || !jpeg_plan(jpeg, spec->shape[0], spec->shape[1], bytes, error))
        return false;
    form->jpeg = jpeg;
    request_scan(request, jpeg_scan_bytes(jpeg, spec->shape[0]));
    return true;
}

static bool has_elements(const struct spec *spec)
{
    for (int axis = 0; axis < spec->rank; axis++)
        if (spec->shape[axis] == 0)
            return false;
    return true;
}

static bool read_min_length(struct dataset *dataset, const json_t *value, const struct spec *spec,
                            struct sample_form *form, struct error *error)
{
    static const char key[] = "min_length";
    if (!check_format(dataset, key, error))
        return false;
    if (spec->rank == 0 || !has_elements(spec))
        return fail_key(error, key, "needs a shape with an axis and with elements, as in [2048]");
    if (!read_count(value, key, form->jpeg ? 1 : 0, form->max_length, &form->min_length, error))
        return false;
    if (!is_ragged(form))
        return true;
    if (dataset->per_file == 1 && dataset->samples > 1)
        return fail_key(error, key,
                        "would do nothing with a per_file of 1, since all files have one size");
    return ++dataset->ragged_count <= MAX_RAGGED_FIELDS ||
           fail_key(error, key, "at most %d fields may have it", MAX_RAGGED_FIELDS);
}

bool read_form(struct dataset *dataset, json_t *keys, key_set own_keys, struct request *request,
               struct sample_form *form, struct error *error)
{
    const struct spec *spec = &request->spec;
    const uint64_t length = spec->rank > 0 ? spec->shape[0] : 1;
    *form = (struct sample_form){.min_length = length, .max_length = length, .seed = spec->seed};
    if (request_has(request, KEY_SEED_BYTES))
        form->seed = request->seed_bytes.seed;
    const json_t *min_length = rules_member(keys, "min_length");
    return read_jpeg(dataset, keys, own_keys, request, form, error) &&
           (!min_length || read_min_length(dataset, min_length, spec, form, error));
}

void identify_form(const struct sample_form *form, struct hash128 *identity)
{
    const struct jpeg *jpeg = form->jpeg;
    if (jpeg) {
        const uint64_t numbers[] = {form->max_length, jpeg->width, jpeg->mcu_side, jpeg->mcu_bytes};
        identity_mix(identity, xxh3_128(numbers, sizeof numbers));
    }
    if (is_ragged(form)) {
        const uint64_t numbers[] = {form->min_length, form->seed};
        identity_mix(identity, xxh3_128(numbers, sizeof numbers));
    }
}
