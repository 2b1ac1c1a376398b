/* The planners of `philox`'s random distributions, and the constants that they compute. */
#pragma once

#include "kernels/core/plan.h"

/* plan.c */
planner_fn plan_uniform, plan_normal, plan_exponential, plan_truncated_normal, plan_bernoulli;
/* Sets the program's key from the seed and a distribution's tag. */
void set_tag(struct plan *plan, uint64_t tag);
bool resolve_int_scale(struct plan *plan, struct error *error);

/* window.c: sets program->window for a standard normal cut to [a, b]. Either may be infinite. */
void set_normal_window(struct program *program, double a, double b);

/* storage/plan.c */
planner_fn plan_bits;

/* rejection/plan.c */
planner_fn plan_poisson, plan_binomial, plan_gamma, plan_beta, plan_student_t;

/* rejection/counts.c. Each takes up to 2^53, and returns the greatest count that can be drawn.
 * Float64 holds every count exactly if the result is at most 2^53. */
double set_poisson(struct rejection *rejection, double rate);
double set_binomial(struct rejection *rejection, double trials, double p);

/* indices/plan.c */
planner_fn plan_permutation, plan_categorical, plan_zipf;

/* indices/weights.c. The weights are as build_alias_table takes them; set_zipf writes them. */
void set_categorical(struct weighted *table, const double weights[ALIAS_SLOTS], bool is_distinct);
void set_zipf(struct weighted *table, uint64_t high, double exponent, double weights[ALIAS_SLOTS]);
/* Roughly the chance that a distinct row of this length ends in a race. Only costs depend on it. */
double chance_of_race(const struct weighted *table, const double weights[ALIAS_SLOTS],
                      uint64_t length);
