/* What the generators' planners share: checking parameters, and writing the program. */
#pragma once

#include "kernels/core/plan.h"

#define BOUNDS (PARAM_BIT(LOW) | PARAM_BIT(HIGH))
#define MOMENTS (PARAM_BIT(MEAN) | PARAM_BIT(STDDEV))

static inline struct real real_of(double value)
{
    return (struct real){.f64 = value, .f32 = (float)value};
}

/* Sets the draw, and the store that leads from its values to the plan's dtype. The store saturates
 * at the dtype's finite range. */
void plan_draw(struct plan *plan, enum draw draw);
/* The same, with whichever draw computes in the dtype's W. */
void plan_real_draw(struct plan *plan, enum draw draw32, enum draw draw64);
/* Promises that no value lies outside [least, most], which may make the clamps needless. */
void plan_within(struct plan *plan, double least, double most);
/* Every element has these bits; in a complex element they are the real part. */
void plan_constant(struct plan *plan, uint64_t bits);
/* The bits of 1 in the dtype. */
uint64_t one_bits(const struct dtype *dtype);
void set_round_keys(uint32_t keys[20], uint64_t key); /* Philox's, for its ten rounds */
void set_philox_key(struct program *program, uint64_t key, uint64_t stream);
/* Resolves low and high of an integer uniform; *span is high - low, from 1 to 2^64. */
bool resolve_integer_bounds(struct spec *spec, int128 *low, int128 *span, struct error *error);
void set_integer_range(struct program *program, int128 low, int128 span); /* after plan_draw */
bool resolve_real_bounds(struct spec *spec, double *low, double *high, struct error *error);
/* Also makes them the program's shift and scale. */
bool resolve_moments(struct plan *plan, double *mean, double *stddev, struct error *error);
bool fail_outside(const struct dtype *dtype, const char *key, double value, struct error *error);
