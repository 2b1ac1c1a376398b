/* A *value* here is a real number or an integer, so a complex element has two. */
#include "kernels/cpu/torch_cpu/elements.h"

#include <string.h>

#include "kernels/cpu/cpu.h"

#define SIXTEEN ((size_t)16) /* normals that PyTorch makes together */
#define TILES_PER_NOTE 64    /* to the watchdog */

/* A GPU gets its bytes from the host, and all instruction sets give the same. */
static const struct stages *stages_for(const struct device *device)
{
    if (device->kind == DEVICE_CPU)
        return cpu_stages(device);
    return isa_fastest()->stages;
}

void elements_open(struct elements *elements, const struct plan *plan, struct device *device)
{
    elements->plan = plan;
    elements->device = device;
    elements->stages = stages_for(device);
    elements->first = elements->end = elements->tiles_made = 0;
    twister_open(&elements->twister, elements->stages->torch_cpu, (uint32_t)plan->spec.seed);
}

void elements_close(struct elements *elements)
{
    twister_close(&elements->twister);
}

static size_t words_per_value(const struct plan *plan)
{
    if (dtype_is_integer(plan->spec.dtype))
        return plan->program.draw == DRAW_TORCH_MODULO64 ? 2 : 1;
    return dtype_working(plan->spec.dtype)->size / sizeof(uint32_t);
}

static size_t groups_of(size_t words)
{
    return whole_steps(words) * sizeof(uint32_t) / GROUP_BYTES;
}

/* STEP_WORDS is less than a batch, but fills two of the widest vectors. Two are enough for the
 * modulo stages, and for every store but float8's, which this generator lacks. */
static void store(struct elements *elements, size_t words)
{
    const struct program *p = &elements->plan->program;
    elements->tile = elements->values;
    if (p->store == STORE_NONE)
        return;
    elements->stages->stores[p->store](p, elements->values, groups_of(words), elements->stored);
    elements->tile = elements->stored;
}

static void transform(struct elements *elements, size_t words)
{
    const struct plan *plan = elements->plan;
    const struct program *p = &plan->program;
    const struct torch_cpu_operations *own = elements->stages->torch_cpu;
    const bool is_wide = words_per_value(plan) == 2;
    uint8_t *values = elements->values;
    if (dtype_is_integer(plan->spec.dtype))
        elements->stages->draws[p->draw].transform(p, values, groups_of(words), values);
    else if (plan->spec.dist == DIST_UNIFORM)
        (is_wide ? own->uniform64 : own->uniform32)(p, values, groups_of(words));
    else
        (is_wide ? own->normal64 : own->normal32)(p, values, groups_of(words));
}

/* Makes the tile from the words of `count` values, from value `first` of the stream. */
static bool make_values(struct elements *elements, uint64_t first, size_t count,
                        struct error *error)
{
    const size_t each = words_per_value(elements->plan);
    if (!twister_read(&elements->twister, first * each, count * each, elements->values, error))
        return false;
    transform(elements, count * each);
    store(elements, count * each);
    return true;
}

/* Fewer than 16 normals are made in float64 whatever the dtype, a pair at a time, with the angle
 * drawn first. Rearranged, that is one sixteen of float64. */
static bool make_few_normals(struct elements *elements, struct error *error)
{
    const size_t words = 2 * SIXTEEN, pairs = SIXTEEN / 2;
    uint64_t draws[SIXTEEN];
    double normals[SIXTEEN];
    if (!twister_read(&elements->twister, 0, words, (uint8_t *)draws, error))
        return false;
    for (size_t pair = 0; pair < pairs; pair++) {
        memcpy(&normals[pair], &draws[2 * pair + 1], sizeof(double));
        memcpy(&normals[pairs + pair], &draws[2 * pair], sizeof(double));
    }
    elements->stages->torch_cpu->normal64(&elements->plan->program, (uint8_t *)normals,
                                          groups_of(words));
    memset(elements->values, 0, sizeof normals);
    for (size_t k = 0; k < SIXTEEN; k++) {
        const double wide = normals[k % 2 * pairs + k / 2];
        const float narrow = (float)wide;
        if (words_per_value(elements->plan) == 2)
            memcpy(elements->values + k * sizeof wide, &wide, sizeof wide);
        else
            memcpy(elements->values + k * sizeof narrow, &narrow, sizeof narrow);
    }
    store(elements, words);
    return true;
}

/* Makes the tile that holds value *first, and sets *first and *end to what it holds. */
static bool make_tile(struct elements *elements, uint64_t total, uint64_t *first, uint64_t *end,
                      struct error *error)
{
    const struct plan *plan = elements->plan;
    const bool is_normal = plan->spec.dist == DIST_NORMAL;
    if (is_normal && total < SIXTEEN) {
        *first = 0;
        *end = total;
        return make_few_normals(elements, error);
    }
    /* If 16 does not divide the normals, one more sixteen replaces the last 16 of them. 32-bit and
     * 64-bit types have by then drawn for the whole tensor, but the others only for its sixteens.
     */
    const uint64_t regular = is_normal && total % SIXTEEN != 0 ? total - SIXTEEN : total;
    if (*first >= regular) {
        *first = regular;
        *end = total;
        const uint64_t drawn = plan->spec.dtype->size == 2 ? total - total % SIXTEEN : total;
        return make_values(elements, drawn, SIXTEEN, error);
    }
    *first -= *first % SIXTEEN;
    const uint64_t wanted = min_u64(*end, regular) - *first;
    const size_t count = min_u64((wanted + SIXTEEN - 1) / SIXTEEN * SIXTEEN,
                                 TWISTER_MAX_READ / words_per_value(plan));
    *end = min_u64(*first + count, regular);
    return make_values(elements, *first, count, error);
}

bool elements_load(struct elements *elements, uint64_t index, uint64_t wanted, struct error *error)
{
    const struct plan *plan = elements->plan;
    const unsigned complex_shift = plan->spec.dtype->kind == KIND_COMPLEX ? 1 : 0;
    uint64_t first = index << complex_shift, end = (index + wanted) << complex_shift;
    if (++elements->tiles_made % TILES_PER_NOTE == 0)
        device_note_progress(elements->device, 0);
    if (!job_poll(error) ||
        !make_tile(elements, plan->whole_count << complex_shift, &first, &end, error))
        return false;
    elements->first = first >> complex_shift;
    elements->end = end >> complex_shift;
    return true;
}
