/* Every generator. kernels/engine/generators.c lists them, and docs/generators.md describes them.
 */
#pragma once

#include "kernels/core/generator.h"

extern const struct generator philox_generator, tensorflow_generator,
    tensorflow_stateless_generator, torch_generator, torch_cpu_generator, jax_generator,
    curand_xorwow_generator, curand_philox_generator, curand_mrg32k3a_generator,
    curand_mtgp32_generator, curand_sobol32_generator;

/* In kernels/cpu/torch_cpu, since it runs the CPU's stages. */
extern const struct sequence torch_cpu_sequence;
