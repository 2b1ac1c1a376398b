/* The table of generators, and what their planners share. */
#pragma once

#include "kernels/plan.h"

/* The dtypes and parameters that a distribution takes, as sets. No dtypes: no such distribution. */
struct support {
    unsigned dtypes, params;
};

struct generator {
    const char *name;
    bool has_seed, has_stream;
    bool is_library; /* cuRAND makes the values, and they depend on the device */
    struct support supports[DIST_COUNT];
    /* Checks and resolves the parameters, and writes the program. The shape is known, and the spec
     * is within `supports`. */
    bool (*plan)(struct plan *plan, struct error *error);
};

/* Ends with NULL. The first is the default. */
extern const struct generator *const generators[];
extern const struct generator philox_generator;

static inline struct real real_of(double value)
{
    return (struct real){value, (float)value};
}

/* Sets the draw, and the store that leads from its values to the plan's dtype. The store saturates
 * at the dtype's finite range. */
void plan_draw(struct plan *plan, enum draw draw);
/* The same, with whichever draw computes in the dtype's W. */
void plan_real_draw(struct plan *plan, enum draw draw32, enum draw draw64);
/* Promises that no value lies outside [least, most], which may make the store needless. */
void plan_within(struct plan *plan, double least, double most);
/* Every element has these bits; in a complex one they are the real part. */
void plan_constant(struct plan *plan, uint64_t bits);
/* The bits of 1 in the dtype. */
uint64_t one_bits(const struct dtype *dtype);
void set_philox_key(struct program *program, uint64_t key, uint64_t stream);
/* Resolves low and high of an integer uniform; *span is high - low, from 1 to 2^64. */
bool resolve_whole_bounds(struct spec *spec, int128 *low, int128 *span, struct error *error);

/* patterns.c */
bool plan_pattern(struct plan *plan, struct error *error);
bool range_length(struct spec *spec, uint64_t *length, struct error *error);

/* window.c: sets program->window for a standard normal cut to [a, b]. Either may be infinite. */
void set_normal_window(struct program *program, double a, double b);
