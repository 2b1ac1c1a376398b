#include "client/python/native/native.h"

#include "client/engine/process.h"
#include "kernels/core/generator.h"

/* NumPy has no type for pairs of float4, and many kernels take them as bytes. */
static bool can_hold_pairs(const struct dtype *dtype)
{
    return dtype->is_pair || dtype_id(dtype) == DTYPE_UINT8;
}

static bool check_fit(const struct plan *plan, const struct shape *shape, const struct dtype *dtype,
                      struct error *error)
{
    const char *note = "";
    if (spec_is_quantised(&plan->spec))
        note = "; with quant, give the source's shape and dtype, and an out that fits the part";
    if (plan->dtype != dtype && !(plan->dtype->is_pair && can_hold_pairs(dtype)))
        return fail_key(error, "out", "has dtype %s, but the spec gives %s%s", dtype->name,
                        plan->dtype->name, note);
    if (plan->rank != shape->rank ||
        memcmp(plan->shape, shape->extents, (size_t)shape->rank * sizeof plan->shape[0]) != 0)
        return fail_key(error, "out", "has shape (%s), but the spec gives (%s)%s",
                        shape_text(shape->extents, shape->rank, ", ").text,
                        shape_text(plan->shape, plan->rank, ", ").text, note);
    return true;
}

/* Turns the spec's shape from that of a quantised part, held as `dtype`, into its source's. */
static bool find_source_shape(struct spec *spec, const struct dtype *dtype, struct error *error)
{
    if (spec_has_word(spec, PARAM_PART, PART_SCALES) ||
        spec_has_word(spec, PARAM_PART, PART_SWIZZLED_SCALES))
        return fail_key(error, "shape",
                        "is required to fill scales: give the source's, as in shape=(N, K)");
    if (spec->rank == 0 || !can_hold_pairs(dtype))
        return true;
    uint64_t *last = &spec->shape[spec->rank - 1];
    if (*last > INT64_MAX / 2)
        return fail_key(error, "shape", "the whole tensor must be under 2^63 bytes");
    *last *= 2;
    return true;
}

static bool supply_shape(struct request *request, const struct shape *shape,
                         const struct dtype *dtype, struct error *error)
{
    struct spec *spec = &request->spec;
    /* With a slice, `out` is not the whole tensor, whose length a range's `stop` may give. */
    const bool is_slice_of_range = request_has(request, KEY_SLICE) && spec_stop_gives_shape(spec);
    if (request_has(request, KEY_SHAPE) || is_slice_of_range)
        return true;
    request->given |= KEY_BIT(KEY_SHAPE);
    spec->has_shape = true;
    spec->rank = shape->rank;
    memcpy(spec->shape, shape->extents, (size_t)shape->rank * sizeof spec->shape[0]);
    return !spec_is_quantised(spec) || find_source_shape(spec, dtype, error);
}

static void supply_dtype(struct request *request, const struct dtype *dtype)
{
    /* Values do not tell their source's dtype. If scales did, the same keys could give values and
     * scales of different sources. */
    if (request_has(request, KEY_DTYPE) || spec_is_quantised(&request->spec))
        return;
    request->given |= KEY_BIT(KEY_DTYPE);
    request->spec.dtype = dtype;
}

/* The destination's strides put each value in its place, so the plan may have either order. */
static bool plan_in_cheap_order(struct request *request, struct plan *plan, struct error *error)
{
    struct spec *spec = &request->spec;
    if (spec->generator && spec->generator->sequence)
        spec->column_major = false;
    if (!request_plan(request, plan, error))
        return false;
    if (!spec->column_major || plan_suits_columns(plan))
        return true;
    spec->column_major = false;
    return request_plan(request, plan, error);
}

static bool plan_for(struct request *request, const struct shape *shape, const struct dtype *dtype,
                     struct plan *plan, struct error *error)
{
    if (request_has(request, KEY_ORDER))
        return fail_key(error, "order",
                        "is not for fill or verify, which follow the array's strides");
    supply_dtype(request, dtype);
    return supply_shape(request, shape, dtype, error) && request_plan(request, plan, error) &&
           check_fit(plan, shape, dtype, error);
}

bool fit_array(struct request *request, const struct destination *destination, struct plan *plan,
               struct error *error)
{
    return plan_for(request, &destination->shape, destination->dtype, plan, error);
}

/* Cuts a canonical slice down to `count` of its positions, from its position `first`. */
static void narrow(struct slice *slice, uint64_t first, uint64_t count)
{
    if (count == 0) {
        slice->stop = slice->start;
        return;
    }
    slice->start += (int64_t)first * slice->step;
    slice->stop = slice->start + (int64_t)(count - 1) * slice->step + 1;
}

bool fit_box(struct request *request, const struct destination *destination,
             const struct shape *whole, const struct shape *corner, struct plan *whole_plan,
             struct plan *box_plan, struct error *error)
{
    const struct shape *box = &destination->shape;
    if (request->random_seed)
        return fail_key(error, "seed",
                        "cannot be random for a DTensor, since each rank would draw its own");
    if (box->rank != whole->rank || corner->rank != whole->rank)
        return fail_key(error, "out", "its local part has %d axes, and the whole %d", box->rank,
                        whole->rank);
    if (!plan_for(request, whole, destination->dtype, whole_plan, error))
        return false;

    struct request narrowed = *request;
    narrowed.spec.slice_count = whole_plan->spec.slice_count;
    int axis = 0; /* of the output, which lacks those that the spec's slice indexes */
    for (int at = 0; at < whole_plan->spec.slice_count; at++) {
        struct slice *slice = &narrowed.spec.slices[at];
        *slice = whole_plan->spec.slices[at];
        if (slice->kind == SLICE_RANGE) {
            narrow(slice, corner->extents[axis], box->extents[axis]);
            axis++;
        }
    }
    return request_plan(&narrowed, box_plan, error) &&
           check_fit(box_plan, box, destination->dtype, error);
}

bool fit_new_array(struct request *request, const struct destination *destination,
                   struct plan *plan, struct error *error)
{
    return plan_in_cheap_order(request, plan, error) &&
           check_fit(plan, &destination->shape, destination->dtype, error);
}
