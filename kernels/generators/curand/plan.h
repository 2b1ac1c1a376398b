/* The generators `curand-*`. They have no draws: cursor.c calls the library. */
#pragma once

#include "kernels/core/generator.h"

extern const struct generator curand_xorwow_generator;
extern const struct generator curand_philox_generator;
extern const struct generator curand_mrg32k3a_generator;
extern const struct generator curand_mtgp32_generator;
extern const struct generator curand_sobol32_generator;
