/* The constants of Poisson's law and the binomial law. */
#pragma once

#include "kernels/generators/philox/rejection/program.h"

/* Each returns the greatest count that can be drawn. Both take up to 2^53, and float64 holds every
 * count exactly if the result is no more than that. */
double set_poisson(struct law *law, double rate);
double set_binomial(struct law *law, double trials, double p);
