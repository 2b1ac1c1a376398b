/* What `get` shows on a terminal. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/origin.h"
#include "proto/formats/element.h"

#define EDGE 3 /* rows and columns shown at each end */
#define MAX_SAMPLE ((uint64_t)1 << 22)
#define SAMPLE_WORTH_BYTES ((uint64_t)1 << 30) /* a costly tensor has a smaller sample */
#define SAMPLE_RUNS 16
#define BINS 10
#define BAR_WIDTH 40

static bool append(void *context, const uint8_t *data, size_t length, struct error *error)
{
    (void)error;
    uint8_t **end = context;
    *end = mempcpy(*end, data, length);
    return true;
}

static bool read_elements(struct origin *origin, uint64_t first, uint64_t count, uint8_t *out,
                          struct error *error)
{
    const size_t size = origin->plan.dtype->size;
    return origin_read(origin, first * size, count * size, append, &out, error);
}

static void print_element(const struct dtype *dtype, const uint8_t *element)
{
    if (dtype_is_integer(dtype))
        printf(" %*s", dtype->size == 8 ? 20 : 11, element_text(dtype, element).text);
    else
        printf(" %11.5g", element_number(dtype, element, 0));
    if (dtype->kind == KIND_COMPLEX)
        printf("%+10.4gj", element_number(dtype, element, 1));
    if (dtype->is_pair)
        printf(" %4.2g", element_number(dtype, element, 1));
}

static bool print_run(struct origin *origin, uint64_t first, uint64_t count, struct error *error)
{
    const struct dtype *dtype = origin->plan.dtype;
    uint8_t elements[2 * EDGE * 16];
    if (!read_elements(origin, first, count, elements, error))
        return false;
    for (size_t k = 0; k < count; k++)
        print_element(dtype, elements + k * dtype->size);
    return true;
}

static bool print_row(struct origin *origin, uint64_t first, uint64_t columns, struct error *error)
{
    if (columns <= (uint64_t)2 * EDGE)
        return print_run(origin, first, columns, error);
    if (!print_run(origin, first, EDGE, error))
        return false;
    printf(" ...");
    return print_run(origin, first + columns - EDGE, EDGE, error);
}

/* All axes but the last count as rows. */
static bool print_corners(struct origin *origin, struct error *error)
{
    const struct plan *plan = &origin->plan;
    const uint64_t columns = plan->rank > 0 ? plan->shape[plan->rank - 1] : 1;
    const uint64_t rows = plan->count / columns;
    for (uint64_t row = 0; row < rows; row++) {
        if (row == EDGE && rows > (uint64_t)2 * EDGE) {
            printf(" %11s\n", "...");
            row = rows - EDGE;
        }
        if (!print_row(origin, row * columns, columns, error))
            return false;
        putchar('\n');
    }
    return true;
}

static void print_histogram(const double *values, size_t count, double min, double max)
{
    size_t bins[BINS] = {0}, tallest = 1;
    const double width = max / BINS - min / BINS;
    for (size_t k = 0; k < count; k++) {
        if (!isfinite(values[k]))
            continue;
        /* Halving first keeps the difference from overflowing. */
        size_t bin = (size_t)fmin((values[k] / 2 - min / 2) / width * 2, BINS - 1);
        if (++bins[bin] > tallest)
            tallest = bins[bin];
    }
    for (size_t bin = 0; bin < BINS; bin++) {
        char bar[BAR_WIDTH + 1] = "";
        memset(bar, '#', (bins[bin] * BAR_WIDTH + tallest - 1) / tallest);
        /* Not from `width`, whose rounding would show where an edge is 0. */
        const long double edge = (min * (long double)(BINS - bin) + max * (long double)bin) / BINS;
        printf(" %11.4Lg |%-*s %zu\n", edge, BAR_WIDTH, bar, bins[bin]);
    }
}

static void print_statistics(const double *values, size_t count)
{
    /* long double has the range for the square of any double. */
    long double mean = 0, squares = 0;
    double min = INFINITY, max = -INFINITY;
    size_t finite = 0;
    for (size_t k = 0; k < count; k++) {
        if (!isfinite(values[k]))
            continue;
        min = fmin(min, values[k]);
        max = fmax(max, values[k]);
        const long double step = values[k] - mean;
        mean += step / (long double)++finite;
        squares += step * (values[k] - mean);
    }
    if (finite < count)
        printf("%zu values are not finite\n", count - finite);
    if (finite > 0)
        printf("min %.6g  max %.6g  mean %.6Lg  stddev %.6Lg\n", min, max, mean,
               sqrtl(squares / (long double)finite));
    if (min < max)
        print_histogram(values, count, min, max);
}

/* A large tensor is sampled in evenly spaced runs, so that a preview takes no time. */
static bool summarize(struct origin *origin, struct error *error)
{
    const struct dtype *dtype = origin->plan.dtype;
    const size_t each = element_numbers(dtype);
    const uint64_t total = origin->plan.count,
                   affordable = plan_elements_worth(&origin->plan, SAMPLE_WORTH_BYTES);
    const uint64_t most = affordable < SAMPLE_RUNS ? SAMPLE_RUNS : affordable;
    const uint64_t count = min_u64(total, min_u64(most, MAX_SAMPLE));
    const uint64_t runs = count < total ? SAMPLE_RUNS : 1, run = count / runs;
    const size_t parts = count * each;
    uint8_t *elements = malloc(count * dtype->size);
    double *values = malloc(parts * sizeof *values);
    bool ok = elements && values;
    if (!ok)
        fail_memory(error);
    for (uint64_t k = 0; ok && k < runs; k++)
        ok = read_elements(origin, (total - run) / (SAMPLE_RUNS - 1) * k, run,
                           elements + k * run * dtype->size, error);
    for (size_t k = 0; ok && k < parts; k++)
        values[k] = element_number(dtype, elements + k / each * dtype->size, k % each);
    if (ok && count < total)
        printf("in a sample of %" PRIu64 " elements:\n", count);
    if (ok)
        print_statistics(values, parts);
    free(values);
    free(elements);
    return ok;
}

bool preview(struct origin *origin, struct error *error)
{
    const struct plan *plan = &origin->plan;
    printf("%s %s [%s], %" PRIu64 " bytes (to save them, add -o FILE)\n", plan->dtype->name,
           dists[plan->spec.dist].name, shape_text(plan->shape, plan->rank, ", ").text,
           plan->bytes);
    return plan->count == 0 || (print_corners(origin, error) && summarize(origin, error));
}
