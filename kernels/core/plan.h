/* A plan is a checked spec, with every constant that filling needs. It owns nothing.
 *
 * Its output is made in up to three layers. The program makes *values*, the overlay changes some of
 * them, and the encoding turns whole blocks of them into something else. */
#pragma once

#include "kernels/core/overlay.h"
#include "kernels/core/program.h"
#include "kernels/core/quant.h"
#include "kernels/core/spec.h"
#include "kernels/core/view.h"

struct plan {
    /* Canonical: defaults are filled in, the `stop` of a range has become a shape, and each axis of
     * the output has a slice whose ends lie inside it. With `quant`, its shape and dtype are the
     * source's, and not the output's. */
    struct spec spec;

    /* The values: */
    uint64_t whole_count;
    /* Of the program's index: row-major unless the generator says so. Whatever it says, the axes
     * before the last two can be merged into one. */
    uint64_t strides[MAX_RANK];
    struct program program;
    struct overlay overlay;
    struct encoding encoding;

    /* The output, before slicing: */
    const struct dtype *dtype;
    int whole_rank;
    uint64_t whole_shape[MAX_RANK];

    /* And after: */
    int rank;
    uint64_t shape[MAX_RANK];
    uint64_t count, bytes;
    struct view view;           /* to the program's indices; with an encoding, as the next */
    struct view row_major_view; /* to row-major indices in `whole_shape` */

    /* Roughly how many times longer a byte of output takes than one of a plain normal: at least 1.
     * A planner gives it for long runs of consecutive elements, and `run_cost` for the bytes' worth
     * of work that starting each run adds. Slicing then folds the second into the first. */
    uint64_t cost, run_cost;
};

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t divide_up(uint64_t count, uint64_t by)
{
    return count / by + (count % by != 0);
}

static inline uint64_t common_divisor(uint64_t a, uint64_t b)
{
    while (b != 0) {
        const uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* The values that are the output of a plan without an encoding. */
static inline struct selection plan_selection(const struct plan *plan)
{
    return (struct selection){.program = &plan->view, .row_major = &plan->row_major_view};
}

bool plan_create(struct plan *plan, const struct spec *spec, struct error *error);

/* Whether the output is one run of consecutive indices. */
bool plan_is_contiguous(const struct plan *plan);
/* How many elements of the output take about as long as `bytes` of a plain tensor: a power of two
 * if `bytes` is, and at least 1. */
uint64_t plan_elements_worth(const struct plan *plan, uint64_t bytes);
